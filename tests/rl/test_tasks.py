import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tactful import InputError, rl
from tactful.rl.tasks import GYMNASIUM_IDS, load


def solved(name):
    return rl.solve(load(name).mdp, load(name).discount)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", GYMNASIUM_IDS)
def test_each_task_is_registered_and_passes_gymnasiums_checks(name):
    env = gymnasium.make(name)
    check_env(env.unwrapped)
    assert rl.MDP.from_gymnasium(env) is load(name).mdp


def test_the_environment_samples_its_mdp():
    env, wins = gymnasium.make("tactful/Gambler-v0"), 0
    env.reset(seed=0)
    solution = solved("gambler")
    for _ in range(2000):
        (state, info), ended = env.reset(), False
        while not ended:
            assert info["action_mask"].sum() == min(state, 100 - state)
            state, reward, ended, _, info = env.step(solution.policy[state])
            wins += reward
    assert wins / 2000 == pytest.approx(solution.start_value, abs=0.035)


def test_the_gridworlds_have_the_books_values():
    assert rl.evaluate(load("gridworld").mdp, discount=0.9).values[:5].round(1).tolist() == [3.3, 8.8, 4.4, 5.3, 1.5]
    assert solved("gridworld").values[:5].round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]
    assert rl.evaluate(load("small-gridworld").mdp, discount=1).values[:4] == pytest.approx([0, -14, -20, -22])


@pytest.mark.parametrize("solver", [rl.solve, rl.value_iteration, rl.policy_iteration])
def test_the_gambler_has_the_books_values_and_ties(solver):
    solution = solver(load("gambler").mdp, 1)
    assert solution.values[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])
    assert [np.flatnonzero(solution.best_actions[capital]).tolist() for capital in (51, 64)] == [[1, 49], [11, 14, 36]]


def test_the_walks_have_the_books_optima():
    assert solved("random-walk").values[1:6] == pytest.approx(np.arange(1, 6) / 6)
    assert solved("windy").start_value == pytest.approx(-15)
    assert solved("cliff").start_value == pytest.approx(-13)
    assert solved("dyna-maze").start_value == pytest.approx(0.95**13)  # The shortest path has 14 steps.


def test_going_left_is_a_mistake_with_noisy_rewards():
    outcomes = load("maximisation-bias").mdp.outcomes
    assert solved("maximisation-bias").action_values[0, :2] == pytest.approx([-0.1, 0])
    assert outcomes.rewards[2:].std() == pytest.approx(1)


def test_the_charging_station_has_a_low_reward_and_the_highest_value():
    task, solution = load("delivery-robot"), solved("delivery-robot")
    station, charge = task.board.states[3, 1], task.action_names.index("charge")
    assert solution.policy[station] == charge and task.mdp.rewards[station, charge] == -1
    assert solution.values[station] == solution.values[task.board.states].max() > 20
    assert set(task.mdp.outcomes.rewards) == {-1, 9, -101}
    assert rl.solve(task.mdp, 0.5).values[station] < 0  # A short-sighted robot sees nothing in it.


def test_an_unknown_task_lists_the_known_ones():
    with pytest.raises(InputError, match="gambler"):
        load("gamblr")


@pytest.mark.parametrize("name", ["cliff", "small-gridworld", "random-walk", "delivery-robot"])
def test_a_board_does_not_take_a_policy_for_a_route(name):
    board, solution = load(name).board, solved(name)
    for policy in (solution.policy, solution.best_actions):
        with pytest.raises(InputError, match="not a route"):
            board.draw(policy)


def test_a_route_may_be_a_list_or_an_array():
    board, route = load("cliff").board, [36, *range(24, 36), 47]
    assert board.draw(route) == board.draw(np.array(route))
    assert board.draw(route).splitlines()[2] == " ".join("*" * 12)
