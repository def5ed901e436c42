"""Logs made under a cap or a gap, which close just those points that follow a nudge."""

import numpy as np
import polars as pl
import pytest

import tactful
from tactful.study.study import Study

LIMITS = {"one a day": {"per_day": 1}, "two a day": {"per_day": 2}, "a gap": {"min_gap_minutes": 200}}


def served_log(limits, course=0.0, days_differ=0.0, away=0.0, effect=0.0, fatigue=0.0, people=300):
    """A fifth of the points never come, so a point's number does not tell its hour."""
    rng, shape = np.random.default_rng(0), (people, 20, 5)
    day = days_differ * rng.standard_normal((people, 20, 1))
    free, there = rng.random(shape) < 0.75 + 0.24 * np.tanh(2 * day), rng.random(shape) < 0.8
    wanted = (rng.random(shape) < 0.2) & free & there
    available = free & (wanted.cumsum(axis=-1) - wanted < limits.get("per_day", 5))
    for point in range(1, 5) if "min_gap_minutes" in limits else ():
        available[..., point] &= ~(wanted & available)[..., point - 1]
    sent = wanted & available
    yesterday = np.pad(sent.sum(axis=-1, keepdims=True), ((0, 0), (1, 0), (0, 0)))[:, :-1]
    reward = course * np.linspace(0, 1, 5) + day - away * ~free + effect * sent - fatigue * yesterday
    hours = (24 * np.arange(20)[:, None] + np.arange(9, 24, 3)).astype("timedelta64[h]")
    columns = {
        "person": np.arange(people)[:, None, None],
        "time": np.datetime64("2027-01-04T00:00", "ms") + hours,
        "action": np.where(sent, "walk", "none"),
        "reward": reward + 0.5 * rng.standard_normal((people, 1, 1)) + rng.standard_normal(shape),
        "available": available,
        "ended": False,
        "p_none": 1 - 0.2 * available,
        "p_walk": 0.2 * available,
    }
    frame = pl.DataFrame({name: np.broadcast_to(values, shape)[there] for name, values in columns.items()})
    return tactful.read_log(frame, study=Study.model_validate({"actions": ["none", "walk"], "limits": limits}))


def gain(log, action):
    return tactful.evaluate(log, tactful.Policy.always(action)).verdict.long_run


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("nuisance", [{"course": 2.0}, {"days_differ": 1.0}, {"away": 1.0}], ids=str)
def test_a_placebo_gains_nothing_by_spending_or_sparing_the_limit(limit, nuisance):
    log = served_log(LIMITS[limit], **nuisance)
    for action in ("walk", "none"):
        found = gain(log, action)
        assert abs(found.estimate) < 3 * found.error < 0.5


def test_real_effects_and_their_carry_over_are_still_found_under_a_cap():
    log = served_log({"per_day": 1}, course=2.0, effect=1.0, fatigue=0.6)
    nudges, points = (log.action != log.rest).sum(), log.available.sum()
    truth = (-1.0 + 0.6 * 4 * 19 / 20) * nudges / points  # Each nudge takes 0.6 from tomorrow's four points.
    found = gain(log, "none")
    assert 0 < found.interval.low < truth < found.interval.high
