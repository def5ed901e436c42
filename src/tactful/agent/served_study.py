"""A study as it is served: checked to be complete, and compared with what a database already holds."""

import math
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from tactful.core.errors import InputError
from tactful.policy.components import joined, with_leaves
from tactful.policy.policy import Policy
from tactful.policy.spec import Leaf, Node, PolicySpec
from tactful.study.agent_settings import AgentSettings
from tactful.study.components import joint_labels, joint_study, own_study, worths
from tactful.study.labels import default_rest, find_label, label_key, rest_index
from tactful.study.limits import COMPONENT, Limits
from tactful.study.questions import ASKING_COLUMNS, StudyQuestion
from tactful.study.schema import Schema
from tactful.study.study import Study

LOG_COLUMNS = (
    *("id", "person", "time", "action", "propensity", "available", "reward", "ended"),
    *("reason", "excluded", "policy_version"),
)
_EXPLORED_SHARE = 0.2
"""What the default floors of all the actions add up to."""


class ServedStudy(Schema):
    """Everything but the data that an agent's decisions depend on."""

    actions: tuple[str, ...]
    rest: str | None
    context: dict[str, Literal["number", "category"]]
    limits: Limits
    agent: AgentSettings
    ended_reward: float | None
    floor: float
    seed: int = Field(ge=0)
    start: PolicySpec
    """The policy before anything is learned."""
    time_zone: str | None = None
    reward_range: tuple[float, float] | None = None
    questions: dict[str, StudyQuestion] = Field(default_factory=dict)
    reward_question: str | None = None
    components: dict[str, "ServedStudy"] = Field(default_factory=dict)
    """Each by itself. The other fields are then those of all the components as one study."""
    joint_actions: tuple[str, ...] = ()
    """In a component: what the whole study calls its actions."""
    worth: float | None = 1.0

    def own(self, context: Mapping[str, Any]) -> "ServedStudy":
        """The component that a decision with this context belongs to. A study without components is its own."""
        return self.components[context[COMPONENT]] if self.components else self

    def label(self, action: int, context: Mapping[str, Any]) -> str:
        """As the decision's own component calls it."""
        own, label = self.own(context), self.actions[action]
        return label if own is self else own.actions[own.joint_actions.index(label)]

    @property
    def asked(self) -> list[str]:
        """The questions that are context."""
        return [name for name in self.questions if name in self.context]

    @property
    def rest_index(self) -> int:
        return rest_index(self.actions, self.rest)

    @property
    def chance_columns(self) -> list[str]:
        return [f"p_{label}" for label in self.actions]


def first_seed(study: Study, given: int | None) -> int:
    """People on a schedule know their ids, and with a known seed could work out their coming actions."""
    return (secrets.randbits(53) if study.is_scheduled else 0) if given is None else given


def read_terms(source: Study | str | Path, seed: int, policy: Policy | None = None) -> ServedStudy:
    """`policy`, if given, stands in for the file that the study names."""
    study, path = (source, Path("study")) if isinstance(source, Study) else (Study.load(source), Path(source))
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"The seed is {seed!r}. Give a whole number, zero or more.")
    if policy is None and study.agent.policy is not None:
        policy = Policy.load(path.parent / study.agent.policy)
    try:
        study = study.with_questions()
        return _joint(study, seed, policy, path) if study.components else _checked(study, seed, policy)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _joint(study: Study, seed: int, policy: Policy | None, path: Path) -> ServedStudy:
    labels, whole = joint_labels(study), joint_study(study)
    parts, trees = {}, {}
    for name in study.components:
        try:
            parts[name], trees[name] = _component(study, name, labels[name], 0, path)
        except InputError as error:
            raise InputError(f"components.{name}: {error}") from None
    learns = any(own.agent.learns for own in parts.values())
    try:
        worth: Mapping[str, float | None] = worths(study)
    except InputError:
        if learns:
            raise
        worth = dict.fromkeys(parts)  # A plain trial can run, and be analysed by component, without them.
    parts = {name: own.model_copy(update={"worth": worth[name]}) for name, own in parts.items()}
    learner = "tree" if learns else "fixed" if study.agent.policy else "random"
    agent = study.agent.model_copy(update={"learner": learner, "probabilities": None})
    limits = whole.limits.model_copy(update={"min_probability": None, "questions_per_day": None})
    terms = _checked(whole.model_copy(update={"agent": agent, "limits": limits}), seed, policy)
    start = terms.start if policy else terms.start.model_copy(update={"tree": joined(trees)})
    floor = min(own.floor for own in parts.values())
    limits = terms.limits.model_copy(update={"questions_per_day": study.limits.questions_per_day})
    return terms.model_copy(update={"components": parts, "start": start, "floor": floor, "limits": limits})


def _component(study: Study, name: str, labels: dict[str, str], seed: int, path: Path) -> tuple[ServedStudy, Node]:
    """With its first tree, over the whole study's actions."""
    own = own_study(study, name)
    agent, nudges = own.agent, [label for label in labels if label != own.rest]
    if agent.learner not in ("tree", "random", "fixed") or agent.budget is not None:
        raise InputError('a component takes the learner "tree", "random" or "fixed", and per_day in place of a budget.')
    given = own.probabilities or dict.fromkeys(nudges * (own.nudge_probability is not None), own.nudge_probability)
    if given and not (agent.probabilities or agent.policy) and all(type(one) is float for one in given.values()):
        if not all(0 < float(chance or 0) < 1 for chance in given.values()):
            raise InputError("each probability must lie above 0 and below 1.")
        agent = agent.model_copy(update={"probabilities": given})
    policy = Policy.load(path.parent / agent.policy) if agent.policy else None
    if policy and any(feature.kind != "context" or feature.lag for feature in policy.features):
        raise InputError("its policy asks about history, which all components share. Give one for the whole study.")
    terms = _checked(own.model_copy(update={"agent": agent}), seed, policy)
    joint = tuple(labels.values())

    def renamed(chances: dict[str, float]) -> dict[str, float]:
        own_labels = {label: str(terms.rest) if label == terms.start.rest else label for label in chances}
        return {joint[_place(own_labels[label], terms.actions, "the policy")]: chances[label] for label in chances}

    return terms.model_copy(update={"joint_actions": joint}), with_leaves(terms.start.tree, renamed)


def _checked(study: Study, seed: int, policy: Policy | None) -> ServedStudy:
    actions = tuple(label.strip() for label in study.actions or ())
    if len(actions) < 2 or not all(actions):
        raise InputError('list two or more different actions, as in actions = ["none", "walk"].')
    place = default_rest(actions) if study.rest is None else _place(study.rest, actions, "rest")
    rest = None if place is None else actions[place]
    chances = _first_chances(actions, study.agent.probabilities or _within_budget(actions, rest, study.agent.budget))
    limits = study.limits
    if policy is not None:
        _check_policy(policy, study)
        limits = limits.and_those_of(Limits(quiet_hours=policy.spec.limits.quiet_hours))
    start = policy.spec if policy else PolicySpec(actions=actions, rest=rest, tree=Leaf(choose=chances))
    asked = [name for name in study.questions if name in study.context]
    if len(asked) > (limits.questions_per_day or len(asked)):
        raise InputError(f"some decision points put all {len(asked)} questions. Raise questions_per_day to that.")
    rating = study.questions.get(study.reward or "")
    return ServedStudy(
        questions=study.questions,
        reward_question=study.reward if rating else None,
        actions=actions,
        rest=rest,
        context=_context_kinds(study, actions),
        limits=limits,
        agent=study.agent,
        ended_reward=study.ended_reward,
        floor=_floor(study.limits, chances, study.agent.budget),
        seed=seed,
        start=start,
        time_zone=study.time_zone,
        reward_range=study.reward_range or (rating.scale if rating else None),
    )


def _place(label: str, actions: tuple[str, ...], key: str) -> int:
    if (place := find_label(label, actions)) is None:
        raise InputError(f'{key} names "{label}", which is not among the actions. Use one of: {", ".join(actions)}.')
    return place


def _context_kinds(study: Study, actions: tuple[str, ...]) -> dict[str, Literal["number", "category"]]:
    taken = {
        label_key(name)
        for name in (*LOG_COLUMNS, *ASKING_COLUMNS * bool(study.questions), *(f"p_{label}" for label in actions))
    }
    kinds = {}
    for name, kind in study.context.items():
        if kind is None:
            raise InputError(f'say what "{name}" holds: under [context], write {name} = "number" or "category".')
        if label_key(name) in taken or not name.strip():
            raise InputError(f'the context cannot have a column "{name}", since the log has one already. Rename it.')
        if name.startswith(tuple("=+-@^")):
            raise InputError(f'a spreadsheet would take the column name "{name}" for a formula. Rename it.')
        taken.add(label_key(name))
        kinds[name] = kind
    return kinds


def _within_budget(actions: tuple[str, ...], rest: str | None, budget: float | None) -> dict[str, float]:
    """The probability of rest, where equal probabilities would nudge too often."""
    if budget is not None and rest is None:
        raise InputError('a budget needs an action that means doing nothing. Set rest = "LABEL".')
    return {} if budget is None or budget >= 1 - 1 / len(actions) else {str(rest): 1 - budget}


def _first_chances(actions: tuple[str, ...], given: dict[str, float]) -> dict[str, float]:
    named = {actions[_place(label, actions, "agent.probabilities")]: chance for label, chance in given.items()}
    remainder, others = 1 - math.fsum(named.values()), len(actions) - len(named)
    if remainder < 1e-9 if others else abs(remainder) > 1e-9:
        raise InputError("agent.probabilities must sum to 1, or leave something for the actions that it does not name.")
    return {label: named.get(label) or round(remainder / others, 15) for label in actions}


def _floor(limits: Limits, chances: dict[str, float], budget: float | None) -> float:
    lowest, each = min(chances.values()), (budget or 1.0) / (len(chances) - 1)
    if limits.min_probability is None:
        return min(_EXPLORED_SHARE / len(chances), lowest, each / 2)  # Half of a budget is left for the tree to spend.
    if budget is not None and limits.min_probability > each + 1e-12:
        raise InputError(
            f"limits.min_probability would by itself overspend agent.budget. Lower it to {each:g} or less."
        )
    if limits.min_probability > lowest + 1e-12:
        raise InputError(
            f"limits.min_probability is {limits.min_probability:g}, but an action starts with a probability of "
            f"{lowest:g}. Lower it to that or less."
        )
    return limits.min_probability


def _check_policy(policy: Policy, study: Study) -> None:
    for feature in policy.features:
        if feature.kind == "context" and feature.name not in study.context:
            raise InputError(f'the policy asks about "{feature.name}". Add it under [context].')
    own = policy.spec.limits
    lost = [key for key in ("per_day", "min_gap_minutes", "quiet_hours") if getattr(own, key) is not None]
    lost = [key for key in lost if getattr(study.limits, key) is None]
    if lost := lost + ["forbid"] * any(rule not in study.limits.forbid for rule in own.forbid):
        raise InputError(f"the policy was learned under {lost[0]}, which the study lacks. Copy it under [limits].")


def check_change(old: ServedStudy, new: ServedStudy) -> None:
    """Refuses a change under which the stored decisions would mean something else."""
    if new.actions != old.actions:
        fault = f"its actions are {', '.join(old.actions)}, in that order"
    elif [(name, own.actions) for name, own in new.components.items()] != [
        (name, own.actions) for name, own in old.components.items()
    ]:
        fault = f"its components are {', '.join(old.components) or 'none'}, with the actions that they had"
    elif new.rest != old.rest:
        fault = f'its rest is "{old.rest}"'
    elif changed := [name for name, kind in old.context.items() if new.context.get(name) != kind]:
        fault = f'its context has {changed[0]} = "{old.context[changed[0]]}"'
    else:
        return
    raise InputError(
        f"The study file no longer fits the study in the database: {fault}. Restore that, or use a new database."
    )
