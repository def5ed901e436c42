"""The Python side of an agent: putting it together, feeding it observations, and its upkeep between compiled bursts."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tactful.core.arrays import Flags, Floats
from tactful.core.errors import InputError
from tactful.rl.envs.spaces import ActionSpace, Observations
from tactful.rl.jit.parts import call, packed, specialised
from tactful.rl.settings import checked_count, checked_kind
from tactful.rl.td.explorers import EpsilonGreedy, Explorer, FixedPolicy
from tactful.rl.td.linear import Tiles
from tactful.rl.td.loop import NO_ACTION, Greedy, TDAgent, advance, fill_probabilities, look_up
from tactful.rl.td.rules import QLearning, Rule
from tactful.rl.td.values import MOST_WEIGHTS, Representation, Table

_STEPS_IN_MEMORY = 8192  # A burst's length, where each step must be remembered until its episode ends.
_DIVERGED = 1e100


def check_convergence(values: Floats) -> None:
    if not (values.min() > -_DIVERGED and values.max() < _DIVERGED):
        raise InputError("The values have diverged. Lower step_size or trace_decay, or scale the features down.")


class Engine:
    def __init__(self, observation_space: Any, action_space: Any, rule: Any, explore: Any, values: Any, seed: int):
        self.observations, self.actions = Observations(observation_space), ActionSpace.of(action_space)
        self.seed, count = checked_count("seed", seed, 0, 2**128), self.actions.count
        rule = QLearning() if rule is None else checked_kind("rule", rule, Rule, "rl.QLearning()")
        if explore is None:
            explore = FixedPolicy(np.full(count, 1 / count)) if rule.predicts else EpsilonGreedy()
        if values is None:
            values = Table() if self.observations.discrete else Tiles()
        self.representation = checked_kind("values", values, Representation, "rl.Table()")
        self.representation.check_rule(rule)
        self._check_explorer(checked_kind("explore", explore, Explorer, "rl.EpsilonGreedy(0.1)"), rule)
        columns = 1 if rule.predicts else count
        self.agent = TDAgent.of(rule, explore, values.build(self.observations, columns), count, self.seed)
        self.reader = self.representation.reader(self.observations, columns)
        self.row: Callable[[Any], Floats] = self.reader or self.observations.row
        self.all_actions = np.ones(count, np.bool_)
        # The last mask that came with each state. None until one is seen; no rows if states cannot be listed.
        self.masks: Flags | None = None

    def _check_explorer(self, explorer: Explorer, rule: Rule) -> None:
        if not isinstance(explorer, FixedPolicy):
            if rule.predicts:
                raise InputError(f"{type(rule).__name__} learns no action values. Use explore=rl.FixedPolicy(...).")
            return
        rows, actions = explorer.probabilities.shape
        states = math.prod(self.observations.sizes) if self.observations.discrete else 1
        if actions != self.actions.count or rows not in (1, states):
            raise InputError(f"The policy's shape is {rows, actions}; this task needs {states, self.actions.count}.")
        if rows > 1 and not self.representation.keeps_states(self.observations, 1 if rule.predicts else actions):
            raise InputError("A policy with a row for each state needs rl.Table(), or rl.Linear() on a Discrete space.")

    @property
    def spare(self) -> int:
        return int(self.agent.now[0]["elapsed"]) + 1

    def prepare(self, steps: int) -> int:
        """Readies the agent for up to so many steps, and says how many it can take before `review`."""
        self.review()  # Due only if the last one was interrupted.
        agent = self.agent
        if agent.update.make_room(agent.values, self.spare + min(steps, _STEPS_IN_MEMORY)):
            steps = min(steps, _STEPS_IN_MEMORY)
        return int(min(steps, self.representation.steps_to_review(agent.values)))

    def review(self) -> None:
        if self.representation.steps_to_review(self.agent.values) == 0:
            self.representation.review(self.agent)

    def greedy(self) -> Greedy:
        return Greedy(self.agent.values, self.spare, np.full(1, NO_ACTION))

    @cached_property
    def _look_up(self) -> Any:
        return specialised(look_up, self.agent.values, 0, np.zeros(1))

    def look_up(self, observation: Any) -> tuple[int, Floats]:
        """An observation's state and its values."""
        row = self.row(observation)
        try:
            state = self._look_up(packed(self.agent.values), self.spare, row)
        except InputError as error:
            raise self.naming(observation, error) from None
        check_convergence(self.agent.values.scratch)
        return state, self.agent.values.scratch.copy()

    def naming(self, observation: Any, error: InputError) -> InputError:
        """Compiled code cannot say which observation it refused."""
        return InputError(f"The observation is {observation!r}, and the space {self.observations.space}. {error}")

    def probabilities(self, observation: Any, allowed: Flags) -> Floats:
        call(fill_probabilities, self.agent, self.look_up(observation)[0], allowed)
        return self.agent.chances.copy()

    def remember_mask(self, observation: Any, allowed: Flags) -> None:
        if self.masks is None:
            states = math.prod(self.observations.sizes) if self.observations.discrete else 0
            self.masks = np.ones((states if states * len(allowed) <= MOST_WEIGHTS else 0, len(allowed)), np.bool_)
        if len(self.masks):
            self.masks[self.observations.number(observation)] = allowed

    def allowed(self, observation: Any, mask: Any) -> Flags:
        """The actions to choose among. Those that were always ruled out still have their first values."""
        if mask is not None:
            return self.actions.allowed(mask)
        if self.masks is None:
            return self.all_actions
        if not len(self.masks):
            raise InputError('This task rules some actions out. Pass mask=info["action_mask"] with the observation.')
        return self.masks[self.observations.number(observation)]  # type: ignore[no-any-return]


class Stepper:
    """An agent's part in the loop, one compiled call at a time. Make a new one after `prepare` or `review`."""

    def __init__(self, engine: Engine, agent: TDAgent | Greedy) -> None:
        self._engine, self._packed, self.pending = engine, packed(agent), agent.pending
        self._unread = np.zeros(1)
        self._advance = specialised(advance, agent, True, 0.0, self._unread, engine.all_actions, True, True, 0)

    def begin(self, observation: Any, allowed: Flags | None, action: int) -> int:
        return self._move(True, 0.0, observation, allowed, False, False, action)

    def observe(
        self, reward: float, observation: Any, allowed: Flags | None, terminated: bool, cut: bool, action: int
    ) -> int:
        if not math.isfinite(reward):
            raise InputError(f"A reward is {reward}; rewards must be finite numbers.")
        return self._move(False, reward, observation, allowed, terminated, cut, action)

    def _move(
        self, first: bool, reward: float, seen: Any, allowed: Flags | None, terminated: bool, cut: bool, action: int
    ) -> int:
        engine = self._engine
        row = self._unread if terminated else engine.row(seen)
        if allowed is None:
            allowed = engine.all_actions
        elif engine.masks is not None or not allowed.all():
            engine.remember_mask(seen, allowed)
        try:
            return self._advance(self._packed, first, reward, row, allowed, terminated, cut, action)  # type: ignore[no-any-return]
        except InputError as error:
            raise engine.naming(seen, error) from None
