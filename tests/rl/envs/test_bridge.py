"""Compiled worlds against Gymnasium's own, and the environments that must not be compiled."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from tactful import InputError, rl
from tactful.rl.envs.bridge import open_task
from tactful.rl.jit.parts import call


def one_step(world, action, rng):
    return world.act(action, rng), world.observation()


def opening(world, rng):
    world.reset(rng)
    return world.observation()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CartPole-v1", {}),
        ("MountainCar-v0", {}),
        ("Blackjack-v1", {}),
        ("Blackjack-v1", {"sab": False}),
        ("Blackjack-v1", {"sab": False, "natural": True}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
        ("FrozenLake8x8-v1", {}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
    ],
)
def test_a_compiled_world_matches_gymnasium_step_for_step(name, options):
    env, chooser = gymnasium.make(name, **options), np.random.default_rng(0)
    world, rng, ended = open_task(env, None, True).world, np.random.default_rng(), True
    env.reset(seed=0)
    for _ in range(2000):
        rng.bit_generator.state = env.np_random.bit_generator.state
        if ended:
            (expected, info), seen, ended = env.reset(), call(opening, world, rng), False
        else:
            # Pushing the way it rolls takes the car to the wall and to the goal.
            action = 2 * int(seen[1] > 0) if name == "MountainCar-v0" else int(chooser.integers(env.action_space.n))
            expected, reward, terminated, truncated, info = env.step(action)
            outcome, seen = call(one_step, world, action, rng)
            assert outcome == (reward, terminated, False)
            ended = terminated or truncated
        np.testing.assert_allclose(seen, np.ravel(expected), rtol=1e-6, atol=1e-9)
        if "action_mask" in info:
            assert np.array_equal(world.permitted(), info["action_mask"])


@pytest.mark.parametrize(("name", "rule"), [("FrozenLake-v1", None), ("MountainCar-v0", rl.Sarsa(0.2, 1, 0.9))])
def test_the_same_run_results_through_the_environments_own_step(name, rule):
    compiled, stepped = (rl.train(name, rule, steps=3000, compiled=choice) for choice in (True, False))
    assert (compiled.compiled, stepped.compiled) == (True, False)
    assert np.array_equal(compiled.lengths, stepped.lengths)
    np.testing.assert_allclose(compiled.weights, stepped.weights)


def test_a_compiled_mdp_draws_what_its_environment_does_from_any_number_of_outcomes():
    rng = np.random.default_rng(0)
    chances = rng.random((4, 40, 40)) * np.tri(40, k=1)  # From 2 to 40 outcomes.
    mdp = rl.MDP(chances / chances.sum(axis=2, keepdims=True), rng.normal(size=chances.shape))
    runs = [rl.train(mdp, steps=3000, max_episode_steps=2, compiled=choice) for choice in (True, False)]
    assert np.array_equal(runs[0].returns, runs[1].returns)


def changed(name, **attributes):
    env = gymnasium.make(name)
    vars(env.unwrapped).update(attributes)
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.make("Taxi-v4", fickle_passenger=True),
        lambda: gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda reward: -reward),
        lambda: gymnasium.make("CartPole-v1", sutton_barto_reward=True),
        lambda: gymnasium.make("MountainCar-v0", goal_velocity=0.01),
        lambda: changed("CartPole-v1", gravity=1.6),
        lambda: type("Mine", (type(gymnasium.make("CliffWalking-v1").unwrapped),), {})(),
    ],
)
def test_an_altered_environment_is_not_compiled(make):
    assert open_task(make(), None, True).world is None


def test_time_limits():
    assert rl.train("Taxi-v4", explore=rl.EpsilonGreedy(1), steps=20_000, max_episode_steps=300).lengths.max() == 300
    assert rl.train(gymnasium.make("Taxi-v4", max_episode_steps=3), steps=30).lengths.tolist() == [3] * 10


def test_taxi_is_solved_and_act_needs_no_mask():
    run, env = rl.train("Taxi-v4", steps=1_000_000), gymnasium.make("Taxi-v4")
    best = rl.solve(rl.MDP.from_gymnasium(env), 0.99)
    assert run.evaluate(2000).mean() == pytest.approx(7.93, abs=0.25)
    assert all(
        best.best_actions[state, run.act(state)] for state in np.flatnonzero(env.unwrapped.initial_state_distrib)
    )


class Quiz(gymnasium.Env):
    """Pays 1 for the action -1, 0 or 1 that is the observation's sum modulo 3, less 1."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(10**6)))
        self.question = self.observation_space.sample()
        return self.question, {}

    def step(self, action):
        return self.question, float(action == self.answer(self.question)), True, False, {}

    @staticmethod
    def answer(question):
        return (
            int(np.hstack(list(question.values()) if isinstance(question, dict) else [*np.atleast_1d(question)]).sum())
            % 3
            - 1
        )


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([2, 3], start=[5, -1]),
        spaces.Tuple([spaces.Discrete(2, start=1), spaces.Discrete(3)]),
        spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiBinary(2)),
    ],
)
def test_discrete_spaces_that_start_anywhere(space):
    run = rl.train(Quiz(space), explore=rl.EpsilonGreedy(1), steps=600)
    assert all(run.act(question) == Quiz.answer(question) for question in (space.sample() for _ in range(30)))
    assert run.evaluate(20).tolist() == [1] * 20


def test_own_features_on_continuous_observations():
    def make():
        env = Quiz(spaces.Box(-1, 1, (2,)))
        env.step = lambda action: (env.question, float(action * env.question[0] * env.question[1]), True, False, {})
        return env

    product = rl.Linear(lambda seen: [seen[0] * seen[1]])
    run = rl.train(make, rl.QLearning(0.9), explore=rl.EpsilonGreedy(1), values=product, steps=1500)
    assert run.action_values([0.5, -0.8]) == pytest.approx([0.4, 0, -0.4], abs=1e-3)


@pytest.mark.parametrize("axes", [2, 12])
def test_tiles_generalise_nearby_and_not_far_even_when_hashed(axes):
    pupil, here = rl.Learner(spaces.Box(-np.inf, np.inf, (axes,)), 3, rl.Sarsa(1, 1, 0.9)), np.full(axes, 0.01)
    pupil.start(here, action=0)
    pupil.step(8, here, terminated=True)
    near, far = (pupil.action_values(here + np.eye(axes)[0] * distance)[0] for distance in (0.1, 5))
    assert pupil.action_values(here).tolist() == [8, 0, 0]
    assert (4 <= near < 8, far) == (True, 0)
    with pytest.raises(InputError, match="NaN"):
        pupil.act(here * np.nan)


def start_anywhere(state, rng):
    state[0] = rng.integers(0, len(np.empty(4)))  # A user's code may make arrays.


def walk(state, action, rng):
    state[0] += 1 if action == 1 else -1
    state[1] += 1
    return -1, state[0] == 5


def not_off_the_edge(state, allowed):
    allowed[0] = state[0] > 0


@pytest.fixture(scope="module")
def corridor():
    return rl.CompiledEnv(start_anywhere, walk, 6, 2, mask=not_off_the_edge, hidden=1, max_episode_steps=50)


def test_a_users_compiled_environment(corridor):
    check_env(corridor, skip_render_check=True)
    compiled, stepped = (rl.train(corridor, rl.QLearning(0.5, 1), steps=3000, compiled=on) for on in (True, False))
    assert compiled.compiled
    assert np.array_equal(compiled.weights, stepped.weights)
    assert [compiled.state_value(state, [state > 0, 1]) for state in range(5)] == pytest.approx([-5, -4, -3, -2, -1])
    with pytest.raises(InputError, match="mask="):
        compiled.act(0)


def test_compiled_code_keeps_no_reference_to_what_it_was_given(corridor):
    run = rl.train(corridor, rl.QLearning(0.5, 1), explore=rl.EpsilonGreedy(0), steps=1000)
    given = run.weights, run._interaction.rng, run._interaction.rng.bit_generator, run._interaction.world.state
    before = [sys.getrefcount(thing) for thing in given]
    assert set(run.resume(1000).returns[-100:]) == {-5, -4, -3, -2}
    assert [sys.getrefcount(thing) for thing in given] == before


def test_a_users_mistakes_in_a_compiled_environment_are_caught():
    with pytest.raises(InputError, match="reward, terminated"):
        rl.CompiledEnv(start_anywhere, lambda state, action, rng: 1.0, 6, 2)
    env = rl.CompiledEnv(start_anywhere, walk, 6, 2)
    env.reset(seed=0)
    with pytest.raises(IndexError):
        env.step(0)
