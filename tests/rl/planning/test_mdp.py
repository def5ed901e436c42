import subprocess
import sys
import tracemalloc

import gymnasium
import numpy as np
import pytest
from scipy import sparse

from tactful import InputError, rl

P = np.array([[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]])
R = np.array([[5.0, 10], [-1, 2]])


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize("as_transitions", [np.asarray, lambda p: [sparse.coo_matrix(m) for m in p], np.ndarray.tolist])
@pytest.mark.parametrize("as_rewards", [np.asarray, lambda r: [sparse.csr_array(m) for m in r]])
def test_every_form_of_input_gives_the_same_model(as_transitions, as_rewards):
    rng = np.random.default_rng(0)
    transitions = rng.random((3, 5, 5)) * (rng.random((3, 5, 5)) < 0.5) + np.eye(5)[::-1]
    transitions /= transitions.sum(axis=2, keepdims=True)
    rewards = rng.normal(size=(3, 5, 5))
    mdp = rl.MDP(as_transitions(transitions), as_rewards(rewards))
    expected = (transitions * rewards).sum(axis=2).T
    assert mdp.rewards == pytest.approx(expected)
    assert rl.solve(mdp, 0.9).values == pytest.approx(rl.solve(rl.MDP(transitions, expected), 0.9).values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": changed(P, (1, 0, 0), 0.8)}, "State 0, action 1: the probabilities sum to 1.8"),
        ({"transitions": [sparse.csr_array(m) for m in changed(P, (0, 1), 0)]}, "State 1, action 0: .* sum to 0"),
        ({"transitions": changed(P, (0, 1), (1.2, -0.2))}, "State 1, action 0: a probability is -0.2"),
        ({"transitions": changed(P, (1, 1, 1), np.nan)}, "State 1, action 1: a probability is nan"),
        ({"rewards": changed(R, (1, 0), -np.inf)}, "State 1, action 0: a reward is -inf.*available="),
        ({"available": [[True, True], [False, False]]}, "State 1 has no available action"),
        ({"available": [True, True]}, "available must be"),
        ({"transitions": P[0]}, "transitions has the shape"),
        ({"transitions": [sparse.eye(2), sparse.eye(3)]}, r"transitions\[1\] has the shape"),
        ({"transitions": [[[1], [0, 1]]]}, "rows of equal length"),
        ({"rewards": [1, 2, 3]}, "rewards has the shape"),
        ({"start": [0.5, 0.6]}, "start must be"),
        ({"start": 2}, "from 0 to 1"),
        ({"terminal": [-1]}, r"terminal\[0\] is -1"),
    ],
)
def test_a_bad_model_is_refused_by_place(arguments, message):
    with pytest.raises(InputError, match=message):
        rl.MDP(**{"transitions": P, "rewards": R} | arguments)


def test_what_unavailable_actions_and_terminal_states_hold_is_ignored():
    transitions, rewards = changed(changed(P, (1, 0), np.nan), (slice(None), 1), 0), changed(R, (0, 1), -np.inf)
    for terminal in ([1], 1, {1}, [False, True], [0, 1]):
        mdp = rl.MDP(transitions, rewards, available=[[1, 0], [0, 0]], terminal=terminal)
        assert rl.solve(mdp, discount=1).values == pytest.approx([10, 0])
        assert mdp.start.tolist() == [1, 0]


def test_a_state_that_is_never_left_is_terminal_only_if_it_pays_nothing():
    assert rl.MDP([np.eye(2)], [[0], [1]]).terminal.tolist() == [True, False]


def test_the_users_arrays_are_neither_changed_nor_shared():
    matrix, rewards, available = (
        sparse.csr_array(np.float32([[0.1, 0.9], [0.3, 0.7]])),
        R[:, :1].copy(),
        np.ones((2, 1), bool),
    )
    before = matrix.data.copy()
    mdp = rl.MDP([matrix], rewards, available=available)
    assert np.array_equal(matrix.data, before)
    values = rl.solve(mdp).values
    matrix.data[:], rewards[:], available[:] = 0, 0, False
    assert np.array_equal(rl.solve(mdp).values, values)


def test_a_sparse_model_takes_memory_in_proportion_to_its_outcomes():
    states = 25_000
    reached = np.random.default_rng(0).integers(states, size=(2, 4 * states))
    matrices = [
        sparse.csr_array((np.full(4 * states, 0.25), row, np.arange(states + 1) * 4), (states, states))
        for row in reached
    ]
    rl.solve(rl.MDP(P, R))
    tracemalloc.start()
    mdp = rl.MDP(matrices, [matrix.multiply(np.arange(states) % 7) for matrix in matrices])
    solution = rl.solve(mdp)
    followed = rl.evaluate(mdp, solution.policy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * reached.size
    assert followed.values == pytest.approx(solution.values, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [("Taxi-v4", {}), ("Taxi-v4", {"is_rainy": True}), ("CliffWalking-v1", {}), ("FrozenLake8x8-v1", {})],
)
def test_a_gymnasium_solution_satisfies_bellmans_equation_on_its_table(name, options):
    env = gymnasium.make(name, **options)
    values = rl.solve(rl.MDP.from_gymnasium(env), 0.95, 1e-9).values
    backed = [
        max(
            sum(p * (reward + 0.95 * values[to] * (not done)) for p, to, reward, done in row)
            for row in actions.values()
        )
        for actions in env.unwrapped.P.values()
    ]
    assert values == pytest.approx(backed, abs=1e-9)


def test_undiscounted_gymnasium_tasks_have_their_known_optima():
    assert rl.solve(rl.MDP.from_gymnasium("CliffWalking-v1"), 1).start_value == pytest.approx(-13)
    assert rl.solve(rl.MDP.from_gymnasium("Taxi-v4"), 1).start_value == pytest.approx(7.93)
    assert rl.solve(rl.MDP.from_gymnasium("FrozenLake-v1"), 1).start_value == pytest.approx(14 / 17)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), abs), "TransformReward"),
        (lambda: "CartPole-v1", "no table"),
        (lambda: "Nothing-v0", "cannot make"),
    ],
)
def test_a_table_that_would_mislead_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        rl.MDP.from_gymnasium(make())


def test_importing_tasks_loads_neither_scipy_nor_matplotlib():
    code = "import sys, tactful.rl.tasks; sys.exit(bool({'scipy', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
