"""Keeping what everyone shares over time from passing for a dose.

Every dose rises from zero as a study goes on, so any course in the reward looks like its work. Fixed effects for the
decision points leave the doses only what the coin says about them, at some cost in precision. These tests say when
that is needed.
"""

from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from tactful.models.regression.fits import LeastSquares
from tactful.models.regression.terms import Ramp, Term, has_action, slots_in
from tactful.models.sample import Sample
from tactful.models.stepwise.candidates import Candidates
from tactful.models.tuning import FLAT_LEVEL, SLOW_HALF_LIFE, TREND_LEVEL
from tactful.state.features import HOUR
from tactful.state.history import DECISIONS
from tactful.state.points import Points


def slow_doses(points: Points) -> set[int]:
    """They rise through much of a study."""
    return {slot for slot in points.dose_slots if points.layout.features[slot].half_life >= SLOW_HALF_LIFE}


def time_shapes(sample: Sample, *knots: float) -> list[Ramp]:
    """Lines that stop at each knot; by default early, midway and at the end."""
    clock = sample.scales.ramp(DECISIONS)
    if clock is None:
        return []
    knots = knots or (sample.horizon / 10, sample.horizon / 3, clock.high)
    return [clock._replace(high=knot, centre=knot) for knot in knots if clock.low < knot <= clock.high]


def daily_course(sample: Sample) -> list[Term]:
    """A piecewise line in the hour. Under a cap or a gap, doses tell the time of day."""
    if HOUR not in sample.layout.slots or (hour := sample.scales.ramp(sample.layout.slots[HOUR])) is None:
        return []
    knots = np.unique(np.quantile(sample.scales.known(hour.slot), [0, 0.3, 0.5, 0.7, 1], method="lower")).tolist()
    return [(hour._replace(low=low, high=high, centre=low),) for low, high in pairwise(knots)]


def time_matters(
    regression: LeastSquares, candidates: Candidates, terms: list[Term], course: list[Term], acting: bool
) -> bool:
    """For the reward or, if `acting`, for an action's effect: whether time adds to `terms` along the `course`.

    A model that distrusts time lets it testify that a slow dose does nothing, but never that it does something.
    """
    alike = [term for term in terms if has_action(term) == acting]
    if any(candidates.clocks & {*slots_in(term)} for term in alike):
        return True
    others, slow = candidates.controlled(terms), slow_doses(candidates.sample)
    course = [term for term in course if term not in others]
    regression.consider([*others, *course])
    every = list(range(len(others) + len(course)))
    if _wald_p(regression, every, every[len(others) :]) < TREND_LEVEL:
        return True
    doses = [index for index, term in enumerate(others) if term in alike and slow & {*slots_in(term)}]
    return candidates.spec.distrust_time and _wald_p(regression, every[: len(others)], doses) < FLAT_LEVEL


def needs_time_effects(regression: LeastSquares, candidates: Candidates, terms: list[Term]) -> bool:
    sample = candidates.sample
    regression.refit(terms)
    step = sample.rows[regression.chosen, DECISIONS].astype(np.int64)
    sums, squares = (np.bincount(step, regression.residual**power) for power in (1, 2))
    if chdtrc(np.count_nonzero(squares), (sums[squares > 0] ** 2 / squares[squares > 0]).sum()) < TREND_LEVEL:
        return True
    doubted = [
        (line,) for slot in sample.dose_slots if candidates.spec.distrust_time and (line := candidates.line(slot))
    ]
    course: list[Term] = [(shape,) for shape in time_shapes(sample)]
    return time_matters(regression, candidates, [*terms, *doubted], course, acting=False)


def _wald_p(regression: LeastSquares, model: list[int], tested: list[int]) -> float:
    if not tested:
        return 1.0
    coefficients, *covariances = regression.covariance(model)
    slopes, block = coefficients[tested], np.ix_(tested, tested)
    return float(chdtrc(len(tested), min(slopes @ np.linalg.pinv(both[block]) @ slopes for both in covariances)))
