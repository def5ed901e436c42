"""Policy iteration with exact evaluation (Sutton and Barto, section 4.3), for any discount up to and including 1.

At discount 1 it starts from a policy whose rewards stop, and changes an action only for a strictly better one. Such a
change can close an endless loop only if the loop pays, and then there is no optimum.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tactful.core.arrays import Flags, Floats, Ints
from tactful.core.errors import InputError
from tactful.rl.planning.backups import (
    Rows,
    back_up,
    drop_exposed,
    evaluate_in_place,
    fold,
    improve_in_place,
    pack,
    room_for_policy,
)
from tactful.rl.planning.chains import Chain, continuing, ending, steps_to
from tactful.rl.planning.mdp import MDP
from tactful.rl.planning.value_iteration import ROUNDING, Found, rows_of

_SWEEPS_A_ROUND = 8


class _Valued(NamedTuple):
    policy: Ints
    values: Floats
    horizon: float
    scale: float  # The size of the numbers, and so of their rounding errors.


def iterate_policies(mdp: MDP, discount: float, policy: Ints | None, sweeps: int) -> Found:
    """Improves greedily if `sweeps` is 0, and otherwise by that many sweeps of value iteration, which sees further."""
    rows = rows_of(mdp, discount)
    if discount == 1:
        current, iterations = _valued(mdp, _finite_policy(mdp, policy), discount), 1
    elif policy is not None:
        current, iterations = _valued(mdp, policy, discount), 1
    else:
        # The random policy, as in Figure 4.1, meets every reward. From a fixed action, news travels a step a policy.
        values, _ = Chain(mdp, mdp.available / mdp.available.sum(axis=1, keepdims=True)).values(discount)
        policy = back_up(rows, values).argmax(axis=1)
        current, iterations = _swept(rows, policy, values) or _valued(mdp, policy, discount), 2
    # Rounding can hide a gain from the sweeps, so the last word goes to a greedy step.
    while better := (sweeps and _better(mdp, rows, current, sweeps)) or _better(mdp, rows, current, 0):
        current, iterations = better, iterations + 1
    error = max(_advantages(rows, current.values).max(), ROUNDING * current.scale) * current.horizon
    return Found(current.values, current.policy, float(error), iterations)


def _valued(mdp: MDP, policy: Ints, discount: float) -> _Valued:
    chain = Chain(mdp, policy)
    values, horizon = chain.values(discount)
    return _Valued(policy, values, horizon, np.abs(values).max() + np.abs(chain.rewards).max())


def _swept(rows: Rows, policy: Ints, guess: Floats) -> _Valued | None:
    """Gauss–Seidel sweeps from the last policy's values, until they change only by rounding; None if they are slow.

    One improvement seldom changes much, so this mostly costs a tenth as much as solving the equations afresh.
    """
    chain, values, last = room_for_policy(rows, len(policy)), guess.copy(), np.inf
    pack(rows, policy, chain)
    largest_reward, chain = np.abs(chain.rewards).max(), fold(chain, len(policy))
    while True:
        for _ in range(_SWEEPS_A_ROUND):
            before = values.copy()
            evaluate_in_place(chain, values)
        change, size = np.abs(values - before).max(), np.abs(values).max()
        if change <= np.finfo(float).eps * size:
            return _Valued(policy, values, 1 / (1 - rows.discount), size + largest_reward)
        if not change < last / 2:
            return None
        last = change


def _better(mdp: MDP, rows: Rows, current: _Valued, sweeps: int) -> _Valued | None:
    improved, ahead = _improved(rows, current.values, current.policy, ROUNDING * current.scale, sweeps)
    if rows.discount == 1:
        gaining = _advantages(rows, ahead) > 1e-11 * max(current.scale, np.abs(ahead).max())
        improved = _without_new_loops(mdp, improved, current.policy, gaining)
    if np.array_equal(improved, current.policy):
        return None
    swept = _swept(rows, improved, current.values) if rows.discount < 1 and not sweeps else None
    candidate = swept or _valued(mdp, improved, rows.discount)
    # Otherwise only rounding told the two apart, and they might take turns for ever.
    return candidate if (candidate.values - current.values).sum() > 0 else None


def _advantages(rows: Rows, values: Floats) -> Floats:
    return back_up(rows, values) - values[:, None]


def _improved(rows: Rows, values: Floats, policy: Ints, margin: float, sweeps: int) -> tuple[Ints, Floats]:
    """A policy that is no worse, and the values on which it was chosen."""
    if not sweeps:
        advantages = _advantages(rows, values)
        gains = advantages.max(axis=1) - advantages[np.arange(len(policy)), policy]
        return np.where(gains > margin, advantages.argmax(axis=1), policy), values
    rows, values, policy = fold(rows, len(values)), values.copy(), policy.copy()
    for sweep in range(sweeps):
        if not improve_in_place(rows, values, policy, margin, sweep % 2 == 1):
            break
    return policy, values


def _without_new_loops(mdp: MDP, improved: Ints, policy: Ints, gaining: Flags) -> Ints:
    """Undoes changes that rounding let close a loop. `gaining` marks the (S, A) actions whose advantage is real."""
    chain = Chain(mdp, improved)
    loops = chain.loops()
    paying = np.flatnonzero(loops & gaining[np.arange(mdp.states), improved])
    if paying.size and (chain.rewards[loops] > 0).any():
        raise InputError(
            f"From state {paying[0]} reward can be collected for ever, so at discount 1 its value is infinite. "
            "Use a discount below 1, or a horizon."
        )
    while (undone := loops & (improved != policy)).any():
        improved = np.where(undone, policy, improved)
        loops = Chain(mdp, improved).loops()
    return improved


def _idle_actions(mdp: MDP) -> Flags:
    """The (S, A) actions after which it is possible never to gain or lose anything again."""
    entering = continuing(mdp).tocsc()
    idle = (mdp.available & (mdp.rewards == 0)).astype(np.int64)
    drop_exposed(entering.indptr.astype(np.int64), entering.indices.astype(np.int64), idle, idle.sum(axis=1))
    return np.asarray(idle, dtype=bool)


def _finite_policy(mdp: MDP, wanted: Ints | None) -> Ints:
    """A policy whose rewards stop, which follows `wanted` wherever that is safe.

    It idles where it can. Values only rise from there, so no state settles for less than the 0 that idling is worth.
    """
    idle, ends, moves = _idle_actions(mdp), ending(mdp), continuing(mdp)
    owners = np.repeat(np.arange(mdp.states), np.diff(moves.indptr[:: mdp.actions]))
    links = sparse.csr_array((moves.data, (owners, moves.indices)), shape=(mdp.states, mdp.states))
    steps = 1 + steps_to(links, np.asarray((idle | ends).any(axis=1)))
    if np.isinf(steps).any():
        raise InputError(
            f"From state {steps.argmax()} no policy ever ends and the rewards never stop, so at discount 1 it has no "
            "value. Use a discount below 1, a horizon, or mark the states that end an episode with terminal=."
        )
    # Any action that may get nearer the end would do in theory, but one that mostly slips back takes for ever.
    nearing = ends.flatten()
    nearing[np.repeat(np.arange(ends.size), np.diff(moves.indptr))[steps[moves.indices] < steps[owners]]] = True
    policy = np.where(nearing, moves @ steps, np.inf).reshape(ends.shape).argmin(axis=1)
    if wanted is not None:
        chain = Chain(mdp, wanted)
        policy = np.where(np.isfinite(steps_to(chain.moves, chain.loops())), policy, wanted)
    return np.asarray(np.where(idle.any(axis=1), idle.argmax(axis=1), policy))
