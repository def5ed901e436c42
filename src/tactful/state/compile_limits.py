"""From a study's limits to the arrays that enforce them."""

import numpy as np

from tactful.core.arrays import Floats
from tactful.core.errors import InputError
from tactful.state.features import HOUR, Feature, Layout, Region, context_feature
from tactful.state.history import ANY_NUDGE
from tactful.state.limit_kernels import CLAUSE, DAILY_CAP, QUIET_HOURS, TOO_SOON, CompiledLimits
from tactful.study.labels import FLAG_WORDS, NO_REST, find_label, label_key
from tactful.study.limits import COMPONENT, Limits, Range, quiet_minutes
from tactful.trees.tree import NODE, Split, make_nodes


def forbidding_labels(limits: Limits) -> list[tuple[str, tuple[str, ...]]]:
    """The context columns that the rules name, each with the labels that they name."""
    tests = [(name, test) for rule in limits.forbid for name, test in rule.when.items()]
    tests += [(COMPONENT, tuple(limits.components))] * bool(limits.components)
    return [(name, () if isinstance(test, Range) else test) for name, test in tests]


ClockTest = tuple[Feature, float, bool]
"""It holds where the feature is below the number or, if the flag is false, at least that. A gap never holds."""


def own_limits(limits: Limits) -> list[tuple[str, int, list[ClockTest]]]:
    """Each component's limits on the clock: its name, the reason, and the tests that close it where all hold."""
    found: list[tuple[str, int, list[ClockTest]]] = []
    for name, own in limits.components.items():
        where = Region(column=COMPONENT, one_of=(name,))
        if own.per_day is not None:
            found.append((name, DAILY_CAP, [(Feature(kind="nudges_today", where=where), own.per_day, False)]))
        if own.min_gap_minutes is not None:
            found.append((name, TOO_SOON, [(Feature(kind="minutes_since", where=where), own.min_gap_minutes, True)]))
        for start, end in quiet_minutes(own.quiet_hours):
            ends = [(HOUR, start / 60, False), (HOUR, end / 60, True)]
            found += [(name, QUIET_HOURS, tests) for tests in ([ends] if start <= end else [ends[:1], ends[1:]])]
    return found


def limit_features(limits: Limits) -> list[Feature]:
    """What the components' limits read."""
    read = [feature for _, _, tests in own_limits(limits) for feature, _, _ in tests]
    return [context_feature(COMPONENT)] * bool(limits.components) + read


def compile_limits(limits: Limits, layout: Layout) -> CompiledLimits:
    if layout.rest == NO_REST and (limits.need_clock or limits.forbid):
        raise InputError('A limit makes the policy rest, but no action means doing nothing. Set rest = "LABEL".')
    quiet = [minute for period in quiet_minutes(limits.quiet_hours) for minute in period]
    tests, clauses = [], []
    for rule in limits.forbid:
        action = ANY_NUDGE if rule.action is None else layout.action_index(rule.action)
        if action == layout.rest:
            raise InputError(f'limits.forbid: "{rule.action}" is doing nothing, which is always allowed. Name a nudge.')
        splits = [split for name, test in rule.when.items() for split in _splits(layout, name, test)]
        tests += [make_nodes([split])[0] for split in splits]
        # A missing value goes to the side that forbids, so that side is also the one where the clause holds.
        clauses += [(action, split.missing_left, split is splits[-1]) for split in splits]
    for name, _, own in own_limits(limits):
        sides = [(_splits(layout, COMPONENT, (name,))[0], True)]
        for feature, bound, below in own:
            sides.append((Split(layout.slots[feature], float(np.nextafter(bound, -np.inf)), None, not below), below))
        tests += [make_nodes([split])[0] for split, _ in sides]
        clauses += [(ANY_NUDGE, left, split is sides[-1][0]) for split, left in sides]
    clock = np.array([limits.per_day, limits.min_gap_minutes, *quiet], np.float64)
    return CompiledLimits(clock, np.array(tests, NODE), np.array(clauses, CLAUSE))


def action_costs(limits: Limits, layout: Layout) -> Floats:
    costs = np.zeros(len(layout.actions))
    for label, cost in limits.costs.items():
        costs[layout.action_index(label)] = cost
    return costs


def _splits(layout: Layout, name: str, test: Range | tuple[str, ...]) -> list[Split]:
    if name not in layout.context:
        raise InputError(f'limits.forbid names "{name}", which is not in the context. Add it there.')
    slot = layout.context[name]
    labels = layout.labels_of(slot)
    if labels is not None:
        if isinstance(test, Range):
            raise InputError(f'limits.forbid: "{name}" is a category. List its labels, as in {name} = ["a", "b"].')
        codes = (find_label(label, labels) for label in test)
        return [Split(slot, members=tuple(code for code in codes if code is not None), missing_left=True)]
    bounds = test if isinstance(test, Range) else _exactly(name, test)
    return [
        Split(slot, float(np.nextafter(bound, -np.inf)) if shifted else bound, missing_left=holds_left)
        for bound, shifted, holds_left in (
            (bounds.above, False, False),
            (bounds.at_least, True, False),
            (bounds.below, True, True),
            (bounds.at_most, False, True),
        )
        if bound is not None
    ]


def _exactly(name: str, labels: tuple[str, ...]) -> Range:
    try:
        (label,) = labels
        value = float(FLAG_WORDS.get(label_key(label), label))
    except ValueError:
        raise InputError(
            f'limits.forbid: "{name}" is a number. Give one value, or a range such as {name} = {{above = 10}}.'
        ) from None
    return Range(at_least=value, at_most=value)
