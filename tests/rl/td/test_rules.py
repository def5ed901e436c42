"""Each rule against hand-worked steps, a naive version, and the rules that it reduces to."""

import numpy as np
import pytest

from tactful import InputError, rl

STATES, ACTIONS = 5, 3


def learner(rule, explore=None, states=STATES, **options):
    return rl.Learner(states, ACTIONS, rule, explore=explore, **options)


def random_episodes(seed, count=30):
    """Episodes of (state, action, reward, next state, next action), and whether each terminates or is cut."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        length = rng.integers(1, 25)
        states, actions = rng.integers(STATES, size=length + 1), rng.integers(ACTIONS, size=length + 1)
        moves = zip(states, actions, rng.normal(size=length), states[1:], actions[1:], strict=False)
        yield list(moves), rng.random() < 0.5


def taught(pupil, seed):
    for moves, terminates in random_episodes(seed):
        pupil.start(moves[0][0], action=moves[0][1])
        for time, (_, _, reward, following, next_action) in enumerate(moves, 1):
            last = time == len(moves)
            pupil.step(reward, following, last and terminates, last and not terminates, action=next_action)
    return pupil


def naive(rule, seed):
    """Dense traces, straight from the book's boxes."""
    values = np.zeros((STATES, 1 if rule.predicts else ACTIONS))
    for moves, terminates in random_episodes(seed):
        traces = np.zeros_like(values)
        for time, (state, action, reward, following, next_action) in enumerate(moves, 1):
            action, next_action, ahead = (
                action * (not rule.predicts),
                next_action * (not rule.predicts),
                values[following],
            )
            if getattr(rule, "cut_traces", False) and values[state, action] < values[state].max():
                traces[:] = 0
            worths = {rl.QLearning: ahead.max(), rl.ExpectedSarsa: 0.9 * ahead.max() + 0.1 * ahead.mean()}
            worth = 0 if terminates and time == len(moves) else worths.get(type(rule), ahead[next_action])
            traces[state, action] = 1 + traces[state, action] * (rule.traces == "accumulating")
            values += rule.step_size * (reward + rule.discount * worth - values[state, action]) * traces
            traces *= rule.discount * rule.trace_decay
            traces[traces < rule.trace_floor] = 0
    return values


@pytest.mark.parametrize(
    "rule",
    [
        rl.QLearning(0.3, 0.9),
        rl.Sarsa(0.3, 0.9),
        rl.ExpectedSarsa(0.3, 0.9),
        rl.TD(0.1, 0.9, 0.7),
        *(
            kind(0.1, 0.9, 0.6, traces, floor)
            for kind in (rl.Sarsa, rl.QLearning)
            for traces in ("replacing", "accumulating")
            for floor in (0, 1e-4, 0.1)
        ),
        rl.QLearning(0.1, 1, 1, cut_traces=False),
    ],
    ids=repr,
)
def test_a_rule_matches_its_naive_version(rule):
    for seed in range(3):
        np.testing.assert_allclose(taught(learner(rule), seed).weights, naive(rule, seed), atol=1e-12)


@pytest.mark.parametrize("kind", [rl.Sarsa, rl.QLearning])
def test_traces_that_fade_at_once_are_one_step_learning(kind):
    traced, one_step = taught(learner(kind(trace_decay=1e-300)), 0), taught(learner(kind(trace_decay=0)), 0)
    assert np.array_equal(traced.weights, one_step.weights)


def test_expected_sarsa_without_exploration_is_q_learning():
    expected = taught(learner(rl.ExpectedSarsa(), rl.EpsilonGreedy(0)), 0)
    np.testing.assert_allclose(expected.weights, taught(learner(rl.QLearning()), 0).weights, atol=1e-12)


def test_dyna_without_planning_is_q_learning():
    dyna = taught(learner(rl.DynaQ(planning_steps=0)), 0)
    assert np.array_equal(dyna.weights, taught(learner(rl.QLearning()), 0).weights)


@pytest.mark.parametrize(
    "values",
    [
        rl.Linear(lambda state: np.eye(STATES)[state]),
        rl.Linear(pair_features=lambda state, action: np.eye(STATES * ACTIONS)[state * ACTIONS + action]),
    ],
)
def test_one_hot_features_are_the_table(values):
    rule = rl.Sarsa(trace_decay=0.8)
    linear, table = taught(learner(rule, values=values), 1), taught(learner(rule), 1)
    np.testing.assert_allclose([linear.action_values(state) for state in range(STATES)], table.weights, atol=1e-12)


def test_one_td_step():
    pupil = learner(rl.TD(0.2, 1, 0.5))
    pupil.weights[:2, 0] = 0.4, 0.9
    pupil.start(0)
    pupil.step(0, 1)
    assert pupil.state_value(0) == pytest.approx(0.5)


@pytest.mark.parametrize(("cut_traces", "expected"), [(True, 0.5), (False, -4.5)])
def test_an_exploratory_action_cuts_watkins_traces(cut_traces, expected):
    pupil = learner(rl.QLearning(0.5, 1, 1, cut_traces=cut_traces))
    pupil.weights[1, 0] = 1
    pupil.start(0, action=0)
    pupil.step(0, 1, action=1)
    assert pupil.step(-10, 2, terminated=True) is None
    assert pupil.action_values(0)[0] == expected


@pytest.mark.parametrize("rule", [rl.QLearning(1, 0.9), rl.ExpectedSarsa(1, 0.9), rl.Sarsa(1, 0.9)])
def test_a_masked_action_is_neither_a_target_nor_explored(rule):
    pupil, mask = learner(rule, rl.EpsilonGreedy(1)), [1, 0, 0]
    pupil.weights[1] = 1, 100, 100
    pupil.start(0, action=0)
    assert pupil.step(0, 1, mask=mask) == 0
    assert pupil.action_values(0)[0] == pytest.approx(0.9)
    assert {pupil.start(1, mask=mask) for _ in range(100)} == {0}
    assert pupil.act(1) == 0
    assert pupil.action_values(1).tolist() == [1, -np.inf, -np.inf]


def test_termination_wins_when_both_flags_are_set():
    pupil = learner(rl.QLearning(1, 0.9), values=rl.Table(initial=5))
    pupil.start(0, action=0)
    pupil.step(1, 1, terminated=True, truncated=True)
    assert pupil.action_values(0)[0] == 1


@pytest.mark.parametrize("first_visit", [True, False])
def test_monte_carlo_averages_returns(first_visit):
    pupil, seen = learner(rl.MonteCarlo(discount=0.9, first_visit=first_visit)), {}
    for moves, _ in random_episodes(0):
        pupil.start(moves[0][0], action=moves[0][1])
        for time, (state, action, reward, following, next_action) in enumerate(moves):
            pupil.step(reward, following, time + 1 == len(moves), action=next_action)
            if not first_visit or (state, action) not in [move[:2] for move in moves[:time]]:
                gain = sum(0.9**lag * move[2] for lag, move in enumerate(moves[time:]))
                seen.setdefault((state, action), []).append(gain)
    assert len(seen) == STATES * ACTIONS
    for pair, gains in seen.items():
        assert pupil.weights[pair] == pytest.approx(np.mean(gains))


def test_three_tied_actions_get_a_third_each():
    pupil = learner(rl.QLearning(), rl.EpsilonGreedy(0))
    assert pupil.probabilities(0) == pytest.approx([1 / 3] * 3)
    assert np.bincount([pupil.start(0) for _ in range(6000)]) / 6000 == pytest.approx([1 / 3] * 3, abs=0.025)


@pytest.mark.parametrize(
    ("explore", "mask", "expected"),
    [
        (rl.EpsilonGreedy(0.3), None, [0.1, 0.45, 0.45]),
        (rl.EpsilonGreedy(0.3), [1, 0, 1], [0.15, 0, 0.85]),
        (rl.Softmax(1 / np.log(2)), None, [0.2, 0.4, 0.4]),
        (rl.Softmax(1 / np.log(2)), [1, 1, 0], [1 / 3, 2 / 3, 0]),
        (rl.Softmax(0), None, [0, 0.5, 0.5]),
    ],
)
def test_an_explorer_draws_with_the_probabilities_it_reports(explore, mask, expected):
    pupil = learner(rl.QLearning(), explore)
    pupil.weights[0] = 1e6, 1e6 + 1, 1e6 + 1
    assert pupil.probabilities(0, mask) == pytest.approx(expected)
    drawn = np.bincount([pupil.start(0, mask=mask) for _ in range(5000)], minlength=3)
    assert drawn / 5000 == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("actions", [ACTIONS, 10])
def test_a_greedy_pick_follows_every_change_of_values_and_mask(actions):
    rng, pupil = np.random.default_rng(0), rl.Learner(2, actions, explore=rl.EpsilonGreedy(0))
    for _ in range(60):
        pupil.weights[:], mask = rng.integers(3, size=(2, actions)), rng.permutation(actions) < rng.integers(1, 5)
        best = mask & (pupil.weights[1] == pupil.weights[1, mask].max())
        assert {pupil.start(1, mask=mask) for _ in range(80)} == set(np.flatnonzero(best))


def test_ucb_tries_each_action_and_then_follows_its_bound():
    pupil, payments, tries = learner(rl.QLearning(rl.InverseVisits()), rl.UCB(2)), np.array([0, 0.7, 1]), np.zeros(3)
    for time in range(1, 200):
        action = pupil.start(0)
        if time > 3:
            assert action == np.argmax(payments + 2 * np.sqrt(np.log(time) / tries))
            assert pupil.probabilities(0)[action] == 1
        tries[action] += 1
        pupil.step(payments[action], 0, terminated=True)
        assert time != 3 or tries.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (rl.LinearDecay(0.9, 0.3, steps=4), [0.9, 0.6, 0.3, 0.3]),
        (rl.LinearDecay(0.9, 0.3, episodes=2), [0.9, 0.6, 0.3, 0.3]),
        (rl.ExponentialDecay(0.9, 0.1, steps=4), [0.9, 0.3, 0.1, 0.1]),
    ],
)
def test_schedules(schedule, expected):
    pupil = learner(rl.QLearning(), rl.EpsilonGreedy(schedule))
    pupil.weights[2, 0] = 1
    for epsilon in expected:
        assert pupil.probabilities(2)[1] == pytest.approx(epsilon / 3)
        pupil.start(0)
        pupil.step(0, 0)
        pupil.step(0, 0, terminated=True)


def test_divergence_is_an_error_and_not_a_result():
    pupil = learner(rl.Sarsa(1, 1, 0.8), values=rl.Linear(lambda state: [100.0]))
    pupil.start(0)
    for _ in range(500):
        assert pupil.step(1, 0) in range(ACTIONS)
    with pytest.raises(InputError, match="diverged"):
        pupil.act(0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rl.QLearning(discount=1.5), "discount is 1.5"),
        (lambda: rl.Sarsa(step_size=float("nan")), "step_size"),
        (lambda: rl.Sarsa(traces="dutch"), "replacing"),
        (lambda: rl.EpsilonGreedy(rl.LinearDecay(2, 0, steps=5)), "schedule for epsilon"),
        (lambda: rl.LinearDecay(1, 0), "steps= or episodes="),
        (lambda: rl.FixedPolicy([0, 2, 1]), "sum to 1"),
        (lambda: learner(rl.QLearning), "Add brackets: QLearning"),
        (lambda: learner(rl.TD(), rl.EpsilonGreedy()), "FixedPolicy"),
        (lambda: learner(rl.TD(), rl.FixedPolicy([0.5, 0.5])), "shape"),
        (lambda: learner(rl.DynaQ(), values=rl.Tiles()), "rl.Table"),
        (lambda: learner(rl.QLearning(), states=10**9), "more than 200,000,000 weights"),
        (lambda: learner(rl.QLearning()).step(0, 0), "start"),
        (lambda: learner(rl.QLearning()).start(5), r"observation is 5, and the space Discrete\(5\).*outside"),
        (lambda: learner(rl.QLearning()).act(-1), "observation is -1"),
        (lambda: learner(rl.QLearning()).start(0.5), "outside"),
        (lambda: learner(rl.QLearning()).start([0, 1]), "does not fit"),
        (lambda: learner(rl.QLearning()).start(0, mask=[0, 0, 0]), "at least one"),
        (lambda: learner(rl.QLearning()).start(0, action=3), "from 0 to 2"),
        (lambda: learner(rl.QLearning()).start(0, mask=[1, 0, 0], action=1), "ruled out"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_the_default_traces_accumulate_for_features_that_are_not_binary():
    def weights(**traces):
        values = rl.Linear(lambda state: [0.2 + state / 10, -0.3])
        return taught(learner(rl.Sarsa(0.1, 0.9, **traces), values=values), 0).weights

    assert np.array_equal(weights(trace_decay=0.8), weights(trace_decay=0.8, traces="accumulating"))
    assert not np.allclose(weights(trace_decay=0.8), weights(trace_decay=1e-300))
