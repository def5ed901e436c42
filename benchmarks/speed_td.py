"""Steps a second of Q-learning and SARSA(λ), beside a jitted JAX scan and the loops that people write by hand.

Every contender is ε-greedy, keeps the time limit, and ignores Taxi's action mask. All but the lean scan break ties
fairly. Ours is timed through `rl.train`, setting up included.
"""

from importlib.util import find_spec

import gymnasium
import numpy as np

from benchmarks.measuring import print_table, seconds
from tactful import rl

DETERMINISTIC = ("Taxi-v4", "CliffWalking-v1")
TASKS = (*DETERMINISTIC, "FrozenLake8x8-v1")
STEP_SIZE, DISCOUNT, EPSILON, FLOOR = 0.1, 0.99, 0.1, 1e-4


def choose(scores, rng):
    if rng.random() < EPSILON:
        return int(rng.integers(len(scores)))
    best = np.flatnonzero(scores == scores.max())
    return int(best[0] if len(best) == 1 else best[rng.integers(len(best))])


def hand_loop(name, trace_decay, steps):
    env, rng = gymnasium.make(name), np.random.default_rng(0)
    values = np.zeros((env.observation_space.n, env.action_space.n))
    traces = np.zeros_like(values)
    state, _ = env.reset(seed=0)
    action = choose(values[state], rng)
    for _ in range(steps):
        following, reward, terminated, truncated, _ = env.step(action)
        upcoming = choose(values[following], rng)
        worth = values[following, upcoming] if trace_decay else values[following].max()
        error = reward + DISCOUNT * worth * (not terminated) - values[state, action]
        if trace_decay:
            traces[state, action] = 1
            values += STEP_SIZE * error * traces
            traces *= DISCOUNT * trace_decay
        else:
            values[state, action] += STEP_SIZE * error
        state, action = following, upcoming
        if terminated or truncated:
            state, _ = env.reset()
            action, traces[:] = choose(values[state], rng), 0


def padded_outcomes(env):
    """(S, A, outcomes) tables of cumulative probability, next state, reward and termination."""
    table = env.unwrapped.P
    most = max(len(outcomes) for row in table.values() for outcomes in row.values())
    padded = [
        [[*row[a], *[(0, 0, 0, 0)] * (most - len(row[a]))] for a in sorted(row)] for _, row in sorted(table.items())
    ]
    chances, following, rewards, ends = np.moveaxis(np.array(padded, float), -1, 0)
    return chances.cumsum(axis=-1), following.astype(np.int32), rewards, ends > 0


def jax_scan(name, trace_decay, steps):
    """Single precision, with every random number drawn beforehand in bulk, which is JAX's fastest way."""
    import jax
    import jax.numpy as jnp

    env = gymnasium.make(name)
    up_to, followers, rewards, ends = map(jnp.asarray, padded_outcomes(env))
    starts = jnp.asarray(np.flatnonzero(env.unwrapped.initial_state_distrib))
    limit, actions = env.spec.max_episode_steps or 2**30, int(env.action_space.n)

    def pick(scores, draws):
        ties = jnp.cumsum((scores == scores.max()) | (draws[0] < EPSILON))
        return jnp.argmax(ties > draws[1] * ties[-1])

    def step(carry, draws):
        values, traces, state, action, elapsed = carry
        action = action if trace_decay else pick(values[state], draws)
        outcome = state, action, jnp.argmax(up_to[state, action] > draws[2])
        following, terminated = followers[outcome], ends[outcome]
        over = terminated | (elapsed + 1 >= limit)
        onward = jnp.where(over, starts[(draws[3] * len(starts)).astype(int)], following)
        upcoming = pick(values[onward], draws) if trace_decay else action
        worth = values[following, upcoming] if trace_decay else values[following].max()
        error = rewards[outcome] + DISCOUNT * worth * ~terminated - values[state, action]
        if trace_decay:
            traces = traces.at[state, action].set(1)
            values += STEP_SIZE * error * traces
            traces = jnp.where(over | (traces < FLOOR), 0, traces * DISCOUNT * trace_decay)
        else:
            values = values.at[state, action].add(STEP_SIZE * error)
        return (values, traces, onward, upcoming, jnp.where(over, 0, elapsed + 1)), None

    @jax.jit
    def run(key):
        values = jnp.zeros((len(up_to), actions))
        start = values, values if trace_decay else 0.0, starts[0], jnp.int32(0), jnp.int32(0)
        return jax.lax.scan(step, start, jax.random.uniform(key, (steps, 4)))[0][0]

    return lambda: run(jax.random.key(0)).block_until_ready()


def lean_scan(name, steps):
    """The quickest Q-learning that we could write in JAX, which holds only for a deterministic task.

    It takes the first of tied actions, in single precision. One 32-bit number a step is drawn beforehand: half of it
    explores and half picks the next start. Unrolling, drawing in blocks and other generators were no quicker.
    """
    import jax
    import jax.numpy as jnp

    env = gymnasium.make(name)
    _, followers, rewards, ends = (jnp.asarray(table[..., 0]) for table in padded_outcomes(env))
    starts = jnp.asarray(np.flatnonzero(env.unwrapped.initial_state_distrib))
    limit, actions = env.spec.max_episode_steps or 2**30, int(env.action_space.n)

    def step(carry, draws):
        (values, state, elapsed), (random_action, start) = carry, draws
        action = jnp.where(random_action < actions, random_action, values[state].argmax())
        following, terminated, old = followers[state, action], ends[state, action], values[state, action]
        new = old + STEP_SIZE * (rewards[state, action] + DISCOUNT * values[following].max() * ~terminated - old)
        values = jax.lax.dynamic_update_slice(values, new[None, None], (state, action), allow_negative_indices=False)
        over = terminated | (elapsed + 1 >= limit)
        return (values, jnp.where(over, start, following), jnp.where(over, 0, elapsed + 1)), None

    @jax.jit
    def run(key):
        bits = jax.random.bits(key, (steps,))
        random_actions = ((bits >> 16) * (actions / EPSILON / 2**16)).astype(int)  # Mostly past the last action.
        draws = random_actions, starts[(bits & 0xFFFF) * len(starts) >> 16]
        return jax.lax.scan(step, (jnp.zeros(rewards.shape), starts[0], jnp.int32(0)), draws)[0][0]

    def work():
        return run(jax.random.key(0)).block_until_ready()

    best = rl.solve(rl.MDP.from_gymnasium(name), DISCOUNT).start_value
    assert abs(work()[starts].max(axis=1).mean() - best) < 0.01, "The scan must learn the task."
    return work


def numpy_tiles(steps, tilings=8, tiles=8):
    env, rng = gymnasium.make("MountainCar-v0"), np.random.default_rng(0)
    low, high, layers = env.observation_space.low, env.observation_space.high, np.arange(tilings)
    offsets = np.outer(layers, [1, 3]) % tilings / tilings
    weights, traces = np.zeros((2, tilings * (tiles + 1) ** 2, 3))

    def sense(observation):
        cells = ((observation - low) / (high - low) * tiles + offsets).astype(int)
        active = (layers * (tiles + 1) + cells[:, 0]) * (tiles + 1) + cells[:, 1]
        return active, choose(weights[active].sum(axis=0), rng)

    active, action = sense(env.reset(seed=0)[0])
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(action)
        following, upcoming = sense(observation)
        error = reward + weights[following, upcoming].sum() * (not terminated) - weights[active, action].sum()
        traces[active, action] = 1
        weights += 0.5 / tilings * error * traces
        traces *= 0.9
        active, action = following, upcoming
        if terminated or truncated:
            (active, action), traces[:] = sense(env.reset()[0]), 0


def mushroom_tiles(steps):
    """MushroomRL has only accumulating traces. Its own bridge needs the old `gym`, so this one steps Gymnasium."""
    from mushroom_rl.algorithms.value import SARSALambdaContinuous
    from mushroom_rl.approximators.parametric import LinearApproximator
    from mushroom_rl.core import Core, Environment, MDPInfo
    from mushroom_rl.features import Features
    from mushroom_rl.features.tiles import Tiles
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils import spaces
    from mushroom_rl.utils.parameters import Parameter

    env = gymnasium.make("MountainCar-v0").unwrapped

    class Car(Environment):
        def reset(self, state=None):
            return env.reset()[0]

        def step(self, action):
            return *env.step(int(action[0]))[:3], {}

    car = Car(MDPInfo(spaces.Box(env.low, env.high), spaces.Discrete(3), 1.0, 200))
    features = Features(tilings=Tiles.generate(8, [9, 9], env.low, env.high))
    shapes = {"input_shape": (features.size,), "output_shape": (3,), "n_actions": 3}
    explorer, step_size = EpsGreedy(Parameter(EPSILON)), Parameter(0.1 / 8)
    agent = SARSALambdaContinuous(car.info, explorer, LinearApproximator, step_size, 0.9, features, shapes)
    Core(agent, car).learn(n_steps=steps, n_steps_per_fit=1, quiet=True)


def comparison(work, ours, peer, theirs, goal):
    return (
        work,
        f"{ours / 1e6:.1f} M",
        peer,
        f"{theirs / 1e6:.3g} M",
        f"{ours / theirs:.1f}×",
        f"≥ {goal}×" if goal else "–",
    )


def pace(task, rule, steps, **options):
    return steps / seconds(lambda: rl.train(task, rule, steps=steps, masks=False, **options))


def rows():
    for title, rule, jax_steps, goal in (
        ("Q-learning", rl.QLearning(STEP_SIZE, DISCOUNT), 2_000_000, 300),
        ("SARSA(0.9)", rl.Sarsa(STEP_SIZE, DISCOUNT, 0.9), 200_000, 150),
    ):
        for name in TASKS:
            ours, work, decay = pace(name, rule, 20_000_000), f"{title}, {name}", rule.trace_decay
            yield comparison(work, ours, "JAX scan", jax_steps / seconds(jax_scan(name, decay, jax_steps)), 3)
            if not decay and name in DETERMINISTIC:
                yield comparison(work, ours, "lean JAX scan", jax_steps / seconds(lean_scan(name, jax_steps)), 3)
            by_hand = seconds(lambda name=name, decay=decay: hand_loop(name, decay, 30_000), warm_up=False)
            yield comparison(work, ours, "hand loop", 30_000 / by_hand, goal)
    ours = pace("MountainCar-v0", rl.Sarsa(0.5, 1, 0.9), 3_000_000, values=rl.Tiles())
    theirs = 20_000 / seconds(lambda: numpy_tiles(20_000), warm_up=False)
    yield comparison("Tile-coded SARSA(0.9), MountainCar-v0", ours, "NumPy loop", theirs, None)
    if find_spec("mushroom_rl"):  # It needs PyTorch, so it is not among the peers that are always installed.
        theirs = 2000 / seconds(lambda: mushroom_tiles(2000))
        yield comparison("Tile-coded SARSA(0.9), MountainCar-v0", ours, "MushroomRL", theirs, 300)


def main():
    print_table(("Work", "Our steps/s", "Peer", "Its steps/s", "Ratio", "Goal"), rows())
