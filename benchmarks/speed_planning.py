"""Planning at discount 0.99, beside QuantEcon.

`rl.solve` meets its quickest method and setting, to an error of 1e-6, and `rl.policy_iteration` its policy iteration.
"""

from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.measuring import print_table, seconds
from tactful import rl

DISCOUNT, TOLERANCE = 0.99, 1e-6


def random_model(states=100_000, actions=4, successors=10):
    rng = np.random.default_rng(0)
    offsets = np.arange(states + 1) * successors
    transitions = [
        sparse.csr_array(
            (rng.dirichlet(np.ones(successors), states).ravel(), rng.integers(states, size=offsets[-1]), offsets),
            shape=(states, states),
        )
        for _ in range(actions)
    ]
    return transitions, rng.random((states, actions))


def slippery_grid(side=300, slip=0.1):
    """Each move costs 1 until the far corner, and veers to either side with probability `slip`."""
    states = np.arange(side * side)
    row, column = np.divmod(states, side)
    reached = [
        np.where(
            states == states[-1], states, (row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1)
        )
        for down, right in ((-1, 0), (0, 1), (1, 0), (0, -1))
    ]
    chances = np.repeat([slip, 1 - 2 * slip, slip], len(states))
    transitions = [
        sparse.csr_array(
            (chances, (np.tile(states, 3), np.concatenate([reached[(move + veer) % 4] for veer in (-1, 0, 1)]))),
            shape=(len(states), len(states)),
        )
        for move in range(4)
    ]
    return transitions, np.repeat(np.where(states == states[-1], 0.0, -1.0)[:, None], 4, axis=1)


def peer_model(transitions, rewards):
    from quantecon.markov import DiscreteDP

    states, actions = np.divmod(np.arange(rewards.size), rewards.shape[1])
    rows = sparse.csr_matrix(sparse.vstack(transitions, format="csr")[actions * len(rewards) + states])
    # Given 64-bit indices SciPy keeps them, which would slow the peer.
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return DiscreteDP(rewards.ravel(), rows, DISCOUNT, states, actions)


def compare(name, transitions, rewards, sweeps):
    mdp, peer = rl.MDP(transitions, rewards), peer_model(transitions, rewards)
    ours = partial(rl.solve, mdp, DISCOUNT, TOLERANCE)
    # QuantEcon's values are within half of its epsilon. Its plain value and policy iteration are far slower here.
    theirs = {k: partial(peer.solve, "mpi", epsilon=2 * TOLERANCE, max_iter=100_000, k=k) for k in sweeps}
    best = min(theirs, key=lambda k: seconds(theirs[k], repeats=1, warm_up=k == sweeps[0]))
    assert np.abs(ours().values - theirs[best]().v).max() <= 2 * TOLERANCE
    our_time, their_time = seconds(ours, repeats=5), seconds(theirs[best], warm_up=False)
    return name, f"{our_time:.3f} s", f"{their_time:.3f} s (k = {best})", f"{their_time / our_time:.1f}×", "≥ 2×"


def compare_policy_iteration(name, transitions, rewards):
    mdp, peer = rl.MDP(transitions, rewards), peer_model(transitions, rewards)
    ours = partial(rl.policy_iteration, mdp, DISCOUNT)
    # Rounding makes QuantEcon switch between tied actions until max_iter, so it is stopped once it is right.
    optimum, values, needed = ours().values, None, 0
    while values is None or np.abs(values - optimum).max() > 1e-9:
        values, needed = peer.solve("pi", v_init=values, max_iter=1).v, needed + 1
    theirs = partial(peer.solve, "pi", max_iter=needed)
    our_time, their_time = seconds(ours), seconds(theirs, warm_up=False)
    return name, f"{our_time:.3f} s", f"{their_time:.3f} s ({needed} policies)", f"{their_time / our_time:.1f}×", "≥ 2×"


def main():
    print_table(
        ("Model", "Tactful", "QuantEcon", "Ratio", "Goal"),
        [
            compare("Random, 100,000 states × 4 actions × 10 successors", *random_model(), (2, 3, 4, 5, 6, 8, 12, 20)),
            compare("300 × 300 slippery grid", *slippery_grid(), (5, 10, 20, 50, 100)),
            compare_policy_iteration("100 × 100 slippery grid, by policy iteration", *slippery_grid(100)),
        ],
    )
