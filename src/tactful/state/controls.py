"""What the logged probabilities say each action and dose was going to be, before the coin was tossed.

Where probabilities or availability follow a person's hidden state, so do their doses. With these beside them in a
regression, the doses keep only what the randomisation gave them.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.core.compiled import in_place
from tactful.state.ageing import decayed, missed_before
from tactful.state.features import Feature, Layout
from tactful.state.history import ANY_NUDGE
from tactful.study.labels import NO_REST
from tactful.study.log import Log

_MOST_ACTIONS = 8
_FEEDBACK_DECAYS = (0.0, 0.5, 0.8, 0.93)
_FEEDBACK = 10.83
"""The chi-square, at p = 0.001, from which a probability is taken to follow the draw before it."""


def _taken(log: Log, action: int) -> Flags:
    return np.asarray(log.action != log.rest if action == ANY_NUDGE else log.action == action)


def _chance(log: Log, action: int) -> Floats:
    if log.probabilities is None:
        # All that is known is that someone unavailable gets no nudge.
        return np.asarray(log.available * _taken(log, action)[log.available].mean())
    return 1 - log.probabilities[:, log.rest] if action == ANY_NUDGE else log.probabilities[:, action]


def _controlled_actions(log: Log) -> list[int]:
    actions = [ANY_NUDGE] * (log.rest != NO_REST)
    if len(log.actions) <= _MOST_ACTIONS and (log.rest == NO_REST or len(log.actions) > 2):
        actions += [action for action in range(len(log.actions)) if action != log.rest]
    return actions


def _earlier_draws(log: Log, missed: Ints) -> Floats:
    """Instruments × rows: decayed sums of each action less its chance. None of them, unless a chance follows those."""
    draws, is_followed = [], False
    for action in _controlled_actions(log):
        chance = _chance(log, action)
        draws.append(_taken(log, action) - chance)
        scores = decayed_sums(draws[-1], log.starts, 0.0, 0, missed) * (chance - chance.mean())
        is_followed |= bool(np.ptp(chance) > 1e-9 and scores.sum() ** 2 > _FEEDBACK * (scores @ scores))
    decays = _FEEDBACK_DECAYS * is_followed
    sums = [decayed_sums(draw, log.starts, decay, 0, missed) for decay in decays for draw in draws]
    return np.array(sums).reshape(-1, len(log))


def _exogenous(values: Floats, draws: Floats) -> Floats:
    """Less what they owe to the earlier draws, as a probability does under a cap.

    To adjust for that part would be to condition on a consequence of the dose, and a spent cap would pass the evening's
    rewards off as its work. Without it, the regression is that of instrumental variables.
    """
    if not len(draws):
        return values
    slopes = np.linalg.lstsq(draws @ draws.T, draws @ (values - values.mean()), rcond=1e-10)[0]
    return np.asarray(values - slopes @ draws)


def reserve_controls(log: Log, layout: Layout) -> None:
    """Gives the layout a slot for each control that varies in this log."""
    for action in _controlled_actions(log):
        chance = _chance(log, action)
        if np.ptp(chance[log.available | log.limits.depend_on_nudges]) > 1e-9:
            layout.chance_slots[action] = layout.reserve()
        if np.ptp(chance) > 1e-9:
            name = None if action == ANY_NUDGE else log.actions[action]
            for feature, slot in layout.slots.items():
                if feature.is_dose and not (feature.lag or feature.where) and feature.name == name:
                    layout.expected_slots[slot] = layout.reserve()
                    if name is None and log.limits.depend_on_nudges:
                        layout.nudged_dose_slots[slot] = layout.reserve()


def reserve_screened_controls(layout: Layout, features: Iterable[Feature]) -> None:
    """A delayed or regional dose follows the clock or the context too, so it always has a control."""
    for feature in features:
        slot = layout.slots[feature]
        if feature.kind == "recent_nudges" and (feature.where or feature.lag) and slot not in layout.expected_slots:
            layout.expected_slots[slot] = layout.reserve()


def fill_controls(log: Log, layout: Layout, rows: Floats, first_slot: int = 0) -> None:
    missed = missed_before(log, layout.pace)
    draws = cache(lambda: _earlier_draws(log, missed))
    chance_of = cache(lambda action: _exogenous(_chance(log, action), draws()))
    for action, slot in layout.chance_slots.items():
        if slot >= first_slot:
            rows[:, slot] = chance_of(action)
    for dose_slot, slot in layout.expected_slots.items():
        if slot < first_slot:
            continue
        dose = layout.features[dose_slot]
        chance = chance_of(ANY_NUDGE if dose.name is None else layout.action_index(dose.name))
        if dose.where:
            chance = chance * layout.within(dose.where, rows)
        elif not dose.lag:
            # Less its mean, so that the rise of every dose from zero can still tell of its effect.
            chance = chance - chance.mean()
        rows[:, slot] = decayed_sums(np.ascontiguousarray(chance), log.starts, dose.decay, dose.lag, missed)
        if dose_slot in layout.nudged_dose_slots:
            given, counts = _chance(log, ANY_NUDGE), rows[:, dose_slot]
            together = _exogenous((given - given.mean()) * (counts - counts.mean()), draws())
            rows[:, layout.nudged_dose_slots[dose_slot]] = together + given.mean() * rows[:, slot]


def decayed_sums(values: Floats, starts: Ints, decay: float, lag: int, missed: Ints) -> Floats:
    """In each person's row t: Σ decayᵏ values[t − 1 − lag − k], over k from 0, aged by the points `missed`."""
    totals = np.zeros(len(values))
    _accumulate(totals, values, starts, decay, lag, missed)
    return totals


@in_place
def _accumulate(totals: Floats, values: Floats, starts: Ints, decay: float, lag: int, missed: Ints) -> None:
    for person in range(len(starts) - 1):
        for index in range(starts[person] + 1 + lag, starts[person + 1]):
            totals[index] = decay * totals[index - 1] + values[index - 1 - lag]
            totals[index] *= decayed(decay, missed[index])
