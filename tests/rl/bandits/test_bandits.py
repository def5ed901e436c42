import numpy as np
import pytest

from tactful import InputError, rl
from tactful.rl import bandits
from tactful.rl.bandits import UCB, Bandit, BetaThompson, EpsilonGreedy, Gradient, Thompson


def shares(bandit, draws=6000):
    return np.bincount([bandit.choose() for _ in range(draws)], minlength=len(bandit.estimates)) / draws


def taught(method, arms, pulls):
    bandit = Bandit(method, arms)
    for arm, reward in pulls:
        bandit.learn(arm, reward)
    return bandit


def test_the_testbed_has_the_books_figures():
    greedy, exploring = bandits.testbed(EpsilonGreedy(0)), bandits.testbed(EpsilonGreedy(0.1))
    assert greedy.best_possible == exploring.best_possible == pytest.approx(1.54, abs=0.04)
    assert greedy.rewards[-200:].mean() == pytest.approx(1, abs=0.07)
    assert 0.76 < exploring.optimal[-200:].mean() < exploring.optimal.max() < 0.91
    assert exploring.regret[-1] / 1000 == pytest.approx(exploring.best_possible - exploring.rewards.mean(), abs=0.005)


def test_the_explorers_of_train_are_bandit_methods_too():
    shared, own = (bandits.testbed(kind(0.2), runs=20, steps=50) for kind in (rl.EpsilonGreedy, EpsilonGreedy))
    assert np.array_equal(shared.rewards, own.rewards) and UCB is rl.UCB


def test_with_clear_arms_epsilon_greedy_settles_at_91_percent():
    assert bandits.play(EpsilonGreedy(0.1), [0] * 9 + [9], runs=500).optimal[-100:].mean() == pytest.approx(
        0.91, abs=0.01
    )


def test_optimism_and_upper_bounds_spike_on_the_eleventh_step():
    for method in (EpsilonGreedy(0, initial=5, step_size=0.1), UCB(2)):
        optimal = bandits.testbed(method, steps=12).optimal
        assert optimal[:10].mean() == pytest.approx(0.1, abs=0.005) and optimal[10] > 0.35


def test_a_baseline_makes_the_gradient_method_blind_to_the_level_of_rewards():
    level, raised = (bandits.testbed(Gradient(0.4), centre=centre, runs=200, steps=300) for centre in (0, 4))
    assert raised.regret == pytest.approx(level.regret)
    assert (
        bandits.testbed(Gradient(0.4, baseline=False), centre=4, runs=200, steps=300).regret[-1] > 2 * level.regret[-1]
    )


def test_updates_follow_their_equations():
    assert taught(EpsilonGreedy(initial=9), 2, [(0, 1), (0, 4)]).estimates == pytest.approx([2.5, 9])
    assert taught(EpsilonGreedy(initial=5, step_size=0.1), 2, [(1, 1)]).estimates == pytest.approx([5, 4.6])
    assert taught(Gradient(0.1), 2, [(0, 1), (1, 3)]).estimates == pytest.approx([-0.1, 0.1])
    assert taught(Thompson(1, 2, 1), 2, [(0, 3)]).estimates == pytest.approx([(1 / 4 + 3) / (1 / 4 + 1), 1])


def test_choices_follow_their_probabilities():
    assert shares(Bandit(EpsilonGreedy(0), 3)) == pytest.approx([1 / 3] * 3, abs=0.025)
    # N(1, 1/2) exceeds N(0, 1) with probability Φ(1/√1.5), and Beta(2, 1) exceeds a uniform with probability 2/3.
    assert shares(taught(Thompson(), 2, [(0, 2)]))[0] == pytest.approx(0.7929, abs=0.02)
    assert shares(taught(BetaThompson(), 2, [(0, 1)]))[0] == pytest.approx(2 / 3, abs=0.02)
    assert shares(taught(Gradient(1, baseline=False), 2, [(0, 1)]))[0] == pytest.approx(1 / (1 + np.exp(-1)), abs=0.02)
    # At t = 6 the bonuses are c × √(ln 6) × (1/2, 1), so arm 1 takes over at c = 1.494.
    assert [taught(UCB(c), 2, [(0, 1)] * 4 + [(1, 0)]).choose() for c in (1.48, 1.51)] == [0, 1]


def test_thompson_sampling_has_less_regret_than_epsilon_greedy_on_binary_arms():
    sampled, greedy = (
        bandits.play(m, [0.3, 0.5, 0.7], binary=True, runs=200) for m in (BetaThompson(), EpsilonGreedy())
    )
    assert sampled.regret[-1] < 0.7 * greedy.regret[-1]
    assert sampled.rewards[-200:].mean() == pytest.approx(0.7, abs=0.015)


def test_the_thread_count_changes_nothing(monkeypatch):
    results = []
    for threads in "12":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        results.append(bandits.testbed(Thompson(), runs=600, steps=50).rewards)
    assert np.array_equal(*results)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EpsilonGreedy(1.5), "epsilon is 1.5"),
        (lambda: Thompson(noise=0), "noise is 0"),
        (lambda: bandits.testbed(UCB), "method is"),
        (lambda: bandits.testbed(UCB(), runs=10**9), "runs is"),
        (lambda: bandits.testbed(BetaThompson()), "rewards of 0 or 1"),
        (lambda: bandits.play(UCB(), [0.5, 2], binary=True), "from 0 to 1"),
        (lambda: Bandit(UCB(), 2).learn(2, 1), "arm is 2"),
        (lambda: Bandit(UCB(), 2).learn(0, np.nan), "reward is nan"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
