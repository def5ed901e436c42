import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.study_guards import HONEST, drifted, faint_leaks, honest_log, refusal
from tactful import InputError, read_log
from tactful.reading.checks.tail_bounds import bennett, self_normalised, together, two_sided


def read(frame, context, **roles):
    roles = {"person": "person", "time": "time", "nudge_probability": "chance"} | roles
    return read_log(frame, action="action", reward="reward", context=context, **roles)


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_leak_that_would_look_better_is_refused_unless_trusted(seed):
    rng, rows = np.random.default_rng(seed), np.arange(200 * 60)
    hidden, action = rng.normal(size=len(rows)), rng.random(len(rows)) < 0.5
    frame = pl.DataFrame({"person": rows // 60, "time": rows % 60, "action": action}).with_columns(
        reward=2 * hidden + rng.normal(0, 0.5, len(rows)),
        moving=hidden + 0.45 * action + rng.normal(0, 0.6, len(rows)) > 0.2,
        chance=0.5,
    )
    with pytest.raises(InputError, match=r'"moving" predicts.*--trust moving'):
        read(frame, "moving")
    assert any(check.concern and "trust" in check.finding for check in read(frame, "moving", trust="moving").checks)


@pytest.mark.parametrize(("actions", "adaptive"), [(2, False), (2, True), (3, False), (6, False)])
def test_every_kind_of_faint_leak_is_refused_by_name(actions, adaptive):
    rng = np.random.default_rng(0)
    frame = honest_log(rng, 100, 120, actions, adaptive)
    for name, values in faint_leaks(frame, rng).items():
        assert '"leak"' in (refusal(frame.with_columns(leak=values), ["leak", "strong"], actions) or ""), name


def test_a_trusted_leak_does_not_implicate_other_columns():
    rng = np.random.default_rng(0)
    frame = honest_log(rng, 100, 120)
    for name, values in faint_leaks(frame, rng).items():
        assert refusal(frame.with_columns(x=values), [*HONEST, "x"], propensity="own", trust="x") is None, name


def test_with_only_the_propensity_a_leak_is_found_and_an_impossible_action_is_none():
    rng, size = np.random.default_rng(0), 20_000
    driving, lean = rng.random(size) < 0.3, rng.uniform(0.3, 0.5, size)
    every = np.column_stack([lean, np.full(size, 0.3) * ~driving, 0.7 - lean + 0.3 * driving])
    action = (rng.random(size)[:, None] > every.cumsum(axis=1)).sum(axis=1)
    frame = pl.DataFrame({"person": np.arange(size) // 50, "time": np.arange(size) % 50, "action": action})
    frame = frame.with_columns(own=every[np.arange(size), action], reward=rng.normal(size=size), driving=driving)
    frame = frame.with_columns(lean=lean, leak=rng.normal(size=size) + 0.25 * (action > 0))
    assert refusal(frame, ["driving", "lean"], 3) is None
    assert '"leak"' in refusal(frame, ["driving", "leak"], 3)


def test_a_long_log_is_searched_in_all_its_rows():
    """A shift of 0.025 is a z of 2.5 in 40,000 rows, and of 8 in all."""
    rng = np.random.default_rng(0)
    frame = honest_log(rng, 4000, 100)
    frame = frame.with_columns(leak=rng.normal(size=len(frame)) + 0.025 * frame["action"].to_numpy())
    assert '"leak"' in refusal(frame, [*HONEST, "leak"])


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("how", ["evenly", "later"])
def test_a_rate_that_drifts_is_no_leak_and_hides_none(how, adaptive):
    rng = np.random.default_rng(0)
    frame = honest_log(rng, 600, 100, adaptive=adaptive).with_columns(day=pl.col("time") // 5)
    frame = frame.with_columns(pl.col("chance").clip(0.2, 0.8))
    frame = drifted(frame.with_columns(action=(rng.random(len(frame)) < frame["chance"].to_numpy()) * 1), rng, how)
    context = ["noise", "day", "chance", "place", "strong"]
    concerns = {check.name for check in read(frame, context).checks if check.concern}
    assert concerns == {"Action shares", *["Leaks"] * (how == "later")}
    with pytest.raises(InputError, match='"leak"'):
        read(frame.with_columns(leak=rng.normal(size=len(frame)) + 0.1 * frame["action"]), [*context, "leak"])


def test_a_wide_honest_log_passes():
    rng = np.random.default_rng(0)
    frame = honest_log(rng, 30, 100, adaptive=True)
    wide = {f"x{index}": rng.standard_t(3, len(frame)) + index % 3 * frame["dose"].to_numpy() for index in range(150)}
    assert refusal(frame.with_columns(**wide), [*HONEST, *wide]) is None


@pytest.mark.parametrize(("draws", "chance"), [(30, 0.5), (200, 0.02), (5000, 0.3)])
def test_the_bounds_hold_for_the_binomial(draws, chance):
    taken = np.arange(int(draws * chance) + 1, int(stats.binom.isf(1e-9, draws, chance)) + 1)
    exact, excess = -stats.binom.logsf(taken - 1, draws, chance), taken - draws * chance
    assert np.all(bennett(excess, draws * chance * (1 - chance), 1 - chance) <= exact)
    assert np.all(self_normalised(excess / chance, taken * (1 / chance - 1) ** 2 + draws - taken) <= exact)


def test_large_samples_meet_the_normal_and_the_chi_square():
    assert two_sided(bennett(5e4, 1e8, 1)) == pytest.approx(-np.log(2 * stats.norm.sf(5)), abs=0.1)
    assert together(np.full(40, 1.3)) == pytest.approx(-stats.chi2.logsf(104, 40), abs=0.5)
