"""Values and optimal policies of a finite MDP.

    v_π(s) = Σ_a π(a | s) q_π(s, a)        v*(s) = max_a q*(s, a)        q(s, a) = r(s, a) + γ Σ_s′ p(s′ | s, a) v(s′)

With a horizon H, every array gains a first axis for the step: `values[t]` is what is still to come after t steps.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.core.errors import InputError
from tactful.rl.planning.backups import back_up
from tactful.rl.planning.mdp import MDP
from tactful.rl.planning.outcomes import SUM_SLACK, as_indices, as_numbers
from tactful.rl.planning.value_iteration import ROUNDING, Found, rows_of, sweep_policies, sweep_values
from tactful.rl.settings import checked_count, checked_number

_LOOK_AHEAD = 100
_MOST_STEPS, _MOST_STAGED_VALUES = 1_000_000, 200_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The values of a policy."""

    mdp: MDP
    discount: float
    values: Floats

    @cached_property
    def action_values(self) -> Floats:
        """q, as (S, A), or (H, S, A) with a horizon; −∞ where an action is unavailable."""
        rows = rows_of(self.mdp, self.discount)
        if self.values.ndim == 1:
            return back_up(rows, self.values)
        return np.array([back_up(rows, later) for later in self.values[1:]])

    @property
    def start_value(self) -> float:
        """The expected return from the MDP's start."""
        return float(self.mdp.start @ np.atleast_2d(self.values)[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mdp}, discount={self.discount}, start_value={self.start_value:.6g})"


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Evaluation):
    """The optimal values, to within `error`, and a policy that attains them."""

    policy: Ints
    error: float
    iterations: int

    @property
    def best_actions(self) -> Flags:
        """Marks every action that ties for the best, as far as `error` can tell."""
        return np.asarray(self.action_values >= self.action_values.max(axis=-1, keepdims=True) - 2 * self.error)


def solve(mdp: MDP, discount: float = 0.99, tolerance: float = 1e-6, *, horizon: int | None = None) -> Solution:
    """v*, q* and an optimal policy, by the quickest method for the model.

    The values, and those of the policy, are within `tolerance` of the optimum unless floating point cannot hold them
    so closely; `error` gives the bound that was reached.
    """
    _check(mdp, discount, tolerance)
    if horizon is not None:
        return _solution(mdp, discount, _backward_induction(mdp, discount, _steps(mdp, horizon)))
    found = sweep_policies(mdp, discount, tolerance) if discount < 1 else None
    if found is None or not found.converged:
        found = _exactly(mdp, discount, found.policy if found else None, _LOOK_AHEAD)
    return _solution(mdp, discount, found)


def value_iteration(
    mdp: MDP, discount: float = 0.99, tolerance: float = 1e-6, *, max_sweeps: int = 1_000_000
) -> Solution:
    """Sweeps v ← max_a q until the error is below `tolerance`.

    At discount 1 a small change proves nothing, so the policy that the sweeps find is checked by evaluating it exactly.
    """
    _check(mdp, discount, tolerance)
    if discount == 1:
        return _solution(mdp, discount, _exactly(mdp, discount, None, _LOOK_AHEAD))
    found = sweep_values(mdp, discount, tolerance, checked_count("max_sweeps", max_sweeps))
    if not found.converged:
        raise InputError(
            f"After {found.iterations:,} sweeps the values may still be {found.error:.2g} out. "
            "Raise max_sweeps, or use solve."
        )
    return _solution(mdp, discount, found)


def policy_iteration(mdp: MDP, discount: float = 0.99, *, policy: Any = None) -> Solution:
    """Evaluates exactly and improves greedily until nothing changes, starting from `policy` if one is given."""
    _check(mdp, discount)
    first = None if policy is None else _probabilities(mdp, policy).argmax(axis=1)
    return _solution(mdp, discount, _exactly(mdp, discount, first, 0))


def evaluate(mdp: MDP, policy: Any = None, discount: float = 0.99, *, horizon: int | None = None) -> Evaluation:
    """v and q of a policy: an action for each state, or (S, A) probabilities. The default picks evenly at random."""
    from tactful.rl.planning.chains import Chain

    _check(mdp, discount)
    chain = Chain(mdp, _probabilities(mdp, policy))
    if horizon is None:
        return Evaluation(mdp, discount, chain.values(discount)[0])
    values = np.zeros((_steps(mdp, horizon) + 1, mdp.states))
    for step in reversed(range(len(values) - 1)):
        values[step] = chain.rewards + discount * (chain.moves @ values[step + 1])
    return Evaluation(mdp, discount, values)


def _exactly(mdp: MDP, discount: float, policy: Ints | None, sweeps: int) -> Found:
    from tactful.rl.planning.policy_iteration import iterate_policies  # Only this needs SciPy.

    return iterate_policies(mdp, discount, policy, sweeps)


def _backward_induction(mdp: MDP, discount: float, horizon: int) -> Found:
    rows, states = rows_of(mdp, discount), np.arange(mdp.states)
    values, policy = np.zeros((horizon + 1, mdp.states)), np.zeros((horizon, mdp.states), dtype=np.int64)
    for step in reversed(range(horizon)):
        action_values = back_up(rows, values[step + 1])
        policy[step] = action_values.argmax(axis=1)
        values[step] = action_values[states, policy[step]]
    return Found(values, policy, ROUNDING * horizon * float(max(values.max(), -values.min())), horizon)


def _solution(mdp: MDP, discount: float, found: Found) -> Solution:
    return Solution(mdp, discount, found.values, found.policy, found.error, found.iterations)


def _check(mdp: Any, discount: Any, tolerance: Any = 1.0) -> None:
    if not isinstance(mdp, MDP):
        raise InputError(
            f"Planning needs an MDP, not a {type(mdp).__name__}. "
            "Use rl.tasks.load(name).mdp, rl.MDP.from_gymnasium(env) or rl.MDP(transitions, rewards)."
        )
    checked_number("discount", discount, 0, 1)
    checked_number("tolerance", tolerance, 0)


def _steps(mdp: MDP, horizon: Any) -> int:
    return checked_count("horizon", horizon, 1, min(_MOST_STEPS, _MOST_STAGED_VALUES // mdp.states))


def _probabilities(mdp: MDP, policy: Any) -> Floats:
    uniform = mdp.available / mdp.available.sum(axis=1, keepdims=True)
    shares = uniform if policy is None else as_numbers(policy, "policy")
    if shares.shape == (mdp.states,):
        shares = (as_indices(shares, "policy", mdp.actions)[:, None] == np.arange(mdp.actions)).astype(float)
    if shares.shape != uniform.shape:
        raise InputError(
            f"The policy has the shape {shares.shape}. Give {mdp.states} actions, or {uniform.shape} probabilities."
        )
    shares = np.where(mdp.terminal[:, None], uniform, shares)
    totals = shares.sum(axis=1, keepdims=True)
    if (wrong := np.argwhere(~((shares >= 0) & (np.abs(totals - 1) <= SUM_SLACK)))).size:
        raise InputError(f"In state {wrong[0, 0]} the policy's probabilities must be at least 0 and sum to 1.")
    if (wrong := np.argwhere((shares > 0) & ~mdp.available)).size:
        raise InputError("In state {} the policy takes action {}, which is not available there.".format(*wrong[0]))
    return np.asarray(shares / totals)
