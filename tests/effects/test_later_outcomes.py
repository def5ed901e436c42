from dataclasses import replace

import numpy as np
import pytest

import tactful
from benchmarks import effect_worlds
from benchmarks.made_up_logs import two_action_log
from tactful.effects import outcomes

STARTS = np.array([0, 1, 4, 30, 31, 80])


def records(seed):
    rng = np.random.default_rng(seed)
    reward = np.where(rng.random(80) < 0.1, np.nan, rng.random(80) < 0.3)
    ends = np.repeat(STARTS[1:], np.diff(STARTS))
    return reward, ends, rng.random(80) < 0.6, np.where(rng.random(80) < 0.1, 1.0, rng.uniform(0.2, 0.8, 80))


@pytest.mark.parametrize("points", [1, 2, 5, 200])
def test_lags_and_windows_equal_plain_loops_and_stay_within_a_person(points):
    reward, ends, rested, propensity = records(points)
    later = [reward[row + points] if row + points < end else np.nan for row, end in enumerate(ends)]
    totals = [reward[row : row + points].sum() if row + points <= end else np.nan for row, end in enumerate(ends)]
    assert outcomes.lagged(reward, STARTS, points).values == pytest.approx(later, nan_ok=True)
    assert outcomes.window_total(reward, STARTS, points).values == pytest.approx(totals, nan_ok=True)
    found = outcomes.window_any(reward, STARTS, points, rested, propensity)
    for row in np.flatnonzero(~np.isnan(totals)):
        drawn = [j for j in range(row + 1, row + points) if not reward[row:j].any() and propensity[j] < 1]
        assert found.weight[row] == pytest.approx(np.prod(rested[drawn] / propensity[drawn]))
        assert found.values[row] == reward[row : row + points].max()


@pytest.mark.parametrize("name", [name for name in effect_worlds.WORLDS if "curve" not in name])
def test_each_estimator_finds_its_truth_in_a_large_trial(name):
    case = effect_worlds.WORLDS[name](np.random.default_rng(0), 300 if name == "Flexible" else 1500)
    summary = tactful.effect(case.log, **case.options).summary()
    for term, truth in zip(summary["at"] or summary["terms"], case.truth, strict=True):
        assert abs(term["estimate"] - truth) < 3.5 * term["se"] < abs(truth)


def test_a_reward_that_is_one_value_a_person_is_never_proximal():
    log = effect_worlds.distal(np.random.default_rng(0), 40).log
    asked = tactful.effect(log, distal=True)
    last_only = replace(log, reward=np.where(np.arange(len(log)) % 30 == 29, log.reward, np.nan))
    rows = np.arange(len(log))
    near_the_end = replace(log, reward=np.where(rows % 30 == 29 - rows // 30 % 3, log.reward, np.nan))
    for same in (log, last_only, near_the_end):
        assert tactful.effect(same).terms == asked.terms
        assert "one value a person" in str(tactful.effect(same))
    with pytest.raises(tactful.InputError, match="not one value a person"):
        tactful.effect(log, lag=1)


def test_rare_clicks_that_happen_not_to_change_within_anyone_are_proximal():
    clicks = np.arange(2000) % 100 == 50
    assert not outcomes.is_distal(1.0 * clicks, np.delete(np.arange(2001), [1, 3, 5]))


def test_a_reward_that_changes_is_not_distal():
    with pytest.raises(tactful.InputError, match="changes within a person"):
        tactful.effect(effect_worlds.lag(np.random.default_rng(0), 20).log, distal=True)


def test_direct_and_indirect_effects_add_up_to_the_distal_one():
    log = effect_worlds.mediated(np.random.default_rng(0), 60).log
    direct, indirect = tactful.effect(log, "x", mediator="m").terms
    assert direct.estimate + indirect.estimate == pytest.approx(tactful.effect(log, "x").terms[0].estimate)


def test_the_outcome_of_someone_who_dropped_out_is_missing_and_not_merely_late():
    rng = np.random.default_rng(0)
    log = two_action_log(rng.random((20, 10)) < 0.5, rng.normal(size=(20, 10)), 0.5)
    log = replace(log, ended=np.isin(np.arange(200), [9, 19]))
    assert tactful.effect(log, lag=2).summary()["left_out"] == {"too near the end": 36, "no reward": 4}


@pytest.mark.parametrize("options", [{"distal": True}, {"mediator": "m"}], ids=str)
def test_baseline_measures_do_not_shrink_a_distal_effect(options):
    baseline, totals = [f"b{number}" for number in range(12)], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        nudged = rng.random((40, 10)) < 0.5
        outcome = np.broadcast_to(nudged.sum(axis=1, keepdims=True) + rng.normal(size=(40, 1)), nudged.shape)
        context = {name: rng.normal(size=(40, 1)) for name in baseline} | {"m": rng.normal(size=nudged.shape)}
        result = tactful.effect(two_action_log(nudged, outcome, 0.5, **context), adjust=baseline, **options)
        totals.append(sum(term.estimate for term in result.terms))
    assert np.mean(totals) == pytest.approx(1, abs=0.15)  # Fitted to everyone, it is about 1 − 13 / 40.


def test_a_mediator_that_only_repeats_the_action_is_refused():
    nudged = np.random.default_rng(0).random((40, 10)) < 0.5
    log = two_action_log(nudged, np.broadcast_to(nudged.sum(axis=1, keepdims=True), nudged.shape), 0.5, m=nudged)
    with pytest.raises(tactful.InputError, match='"m" is always the same after "1"'):
        tactful.effect(log, mediator="m")


def test_the_reward_of_each_persons_only_decision_is_proximal():
    rng, available = np.random.default_rng(0), np.arange(5) == np.arange(60)[:, None] % 5
    reward = np.where(available, rng.normal(size=(60, 5)), np.nan)
    assert not tactful.effect(two_action_log(rng.random((60, 5)) < 0.5, reward, 0.5, available)).summary()["distal"]


def test_a_distal_interval_covers_the_truth_when_the_nudges_make_most_of_the_outcome():
    cases = (effect_worlds.distal_with_baseline(np.random.default_rng(seed), 25) for seed in range(200))
    terms = [tactful.effect(case.log, **case.options).terms[0] for case in cases]
    assert np.mean([term.low <= 0.7 <= term.high for term in terms]) >= 0.925
    # The noise alone gives 1 / √(25 × 15 × 0.24) = 0.105. The other nudges' effects would add 0.7 × √(2 / 25) = 0.2.
    assert np.std([term.estimate for term in terms]) < 0.15
