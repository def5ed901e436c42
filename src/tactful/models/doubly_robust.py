"""Doubly robust (AIPW) scores: for each decision, an unbiased guess at the reward that each action would have brought.

score(a) = m(x, a) + 1{A = a} (R − m(x, A)) / p(A), where m is a ridge regression fitted on the other folds of people
(Dudík, Langford and Li 2011). It is unbiased whatever m is, because the probabilities p are known.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc, expit

from tactful.core.arrays import Floats, Ints
from tactful.core.compiled import in_threads
from tactful.effects.regression import logistic
from tactful.models.regression.scales import Scales
from tactful.models.regression.terms import MOST_MODELLED_ACTIONS, Taken, Term, compile_basis, design, slots_in
from tactful.state.history import DECISIONS, LAST_REWARD, MEAN_REWARD
from tactful.state.points import Points

_FOLDS = 3
_MOST_FITTED_ROWS = 25_000
_MOST_TERMS = 400
_BATCH = 16_384
_WINSOR_QUANTILE = 0.9
_LOSS_LEVEL, _LEAST_KEPT = 0.01, 0.05


@dataclass(frozen=True)
class Scores:
    """One row for each usable decision."""

    doubly_robust: Floats
    """Decisions × actions, net of costs."""
    baseline: Floats
    """The reward that the context and the past predict, under the first action."""
    residual: Floats
    winsorised: Floats
    weight: Floats
    """How many decisions each stands for, where some lose their reward more often than others. Its mean is about 1."""
    propensity: Floats
    probabilities: Floats | None
    """Like `propensity`, among the decisions whose reward is known."""

    def at(self, places: Ints | slice) -> "Scores":
        return Scores(*(None if values is None else values[places] for values in vars(self).values()))  # type: ignore[arg-type]


def fold_edges(points: Points) -> Ints:
    """The unit at which each fold starts, and the end of the last."""
    return np.unique(np.round(np.linspace(0, len(points.clusters) - 1, _FOLDS + 1)).astype(np.int64))


def aipw_scores(predicted: Floats, action: Ints, reward: Floats, propensity: Floats) -> tuple[Floats, Floats]:
    """The scores, from m as decisions × actions; and the residuals R − m(x, A)."""
    everyone, scores = np.arange(len(action)), predicted.copy()
    residual = reward - predicted[everyone, action]
    scores[everyone, action] += residual / propensity
    return scores, residual


def make_scores(points: Points, scales: Scales) -> Scores:
    usable = points.usable_rows
    action, reward = points.action[usable], points.reward[usable]
    baseline, effects = _cross_fit(points, scales)
    weight, propensity, probabilities = _given_a_reward(points, scales)
    scores, residual = aipw_scores(baseline[:, None] + effects, action, reward, propensity)
    scores -= points.costs
    return Scores(scores, baseline, residual, winsorised(residual, reward, baseline), weight, propensity, probabilities)


def _nuisance_terms(points: Points, scales: Scales) -> list[Term]:
    slots = list(points.layout.context.values())
    if points.horizon > 1:
        # Only the past enters: a person's later rewards may depend on this action.
        slots += [DECISIONS, MEAN_REWARD, LAST_REWARD, *dict.fromkeys(points.counts_near(1) + points.counts_near(3))]
    terms = [term for slot in slots for term in scales.plain_terms(slot)]
    squares = [(ramp, ramp) for slot in points.layout.context.values() if (ramp := scales.ramp(slot))]
    return (terms + squares * (len(points.usable_rows) > 100 * len(squares)))[:_MOST_TERMS]


def _cross_fit(points: Points, scales: Scales) -> tuple[Floats, Floats]:
    """Each decision's predicted reward under the first action, and what each action adds to it."""
    usable, actions = points.usable_rows, len(points.actions)
    modelled = range(1, actions if actions <= MOST_MODELLED_ACTIONS else 1)
    plain: list[Term] = [(), *_nuisance_terms(points, scales)]
    basis = compile_basis(plain + [(Taken(action),) for action in modelled])
    edges = np.searchsorted(usable, points.clusters[fold_edges(points)])
    folds = [slice(first, last) for first, last in pairwise(edges)]
    level = points.reward[usable].mean() if len(usable) else 0.0

    def moments(fold: slice) -> Floats:
        chosen = usable[fold][:: 1 + (fold.stop - fold.start) // _MOST_FITTED_ROWS].copy()
        matrix = design(basis, points, chosen, points.reward[chosen] - level)
        return np.asarray(matrix.T @ matrix)

    grams = np.array(in_threads(moments, folds))
    baseline, effects = np.empty(len(usable)), np.zeros((len(usable), actions))
    for fold, gram in zip(folds, grams.sum(axis=0) - grams, strict=True):
        ridge = np.diag([1e-6] + [1.0 + len(plain)] * (len(plain) - 1) + [2.0] * len(modelled))
        weights = np.linalg.solve(gram[:-1, :-1] + ridge, gram[:-1, -1])
        effects[fold, 1 : 1 + len(modelled)] = weights[len(plain) :]
        weights[len(plain) :] = 0
        batches = [usable[start : min(start + _BATCH, fold.stop)] for start in range(fold.start, fold.stop, _BATCH)]
        parts = in_threads(lambda chosen: design(basis, points, chosen) @ weights, batches)  # noqa: B023
        baseline[fold] = level + np.concatenate([np.empty(0), *parts])
    return baseline, effects


def _given_a_reward(points: Points, scales: Scales) -> tuple[Floats, Floats, Floats | None]:
    """The weights, and the probabilities given a reward; these differ where an action or a context loses more."""
    usable = points.usable_rows
    action, actions = points.action[usable], len(points.actions)
    propensity = points.propensity[usable]
    probabilities = None if points.probabilities is None else points.probabilities[usable]
    if len(usable) == points.available.sum():
        return np.ones(len(usable)), propensity, probabilities
    overall, kept = len(usable) / points.available.sum(), _chances_of_a_reward(points, scales)
    own = kept[np.arange(len(usable)), action]
    if probabilities is None:
        return (
            overall / own,
            propensity
            * own
            / (kept @ (np.bincount(points.action[points.available], minlength=actions) / points.available.sum())),
            None,
        )
    share = np.einsum("ij,ij->i", probabilities, kept)
    return overall / share, propensity * own / share, probabilities * kept / share[:, None]


def _chances_of_a_reward(points: Points, scales: Scales) -> Floats:
    """Usable rows × actions: by the action and, where a likelihood ratio test shows that it matters, by the context."""
    actions, usable, offered = len(points.actions), points.usable_rows, np.flatnonzero(points.available)
    taken, seen = (np.bincount(points.action[rows], minlength=actions) for rows in (offered, usable))
    by_action = (seen + 2 * len(usable) / len(offered)) / (taken + 2)
    terms = [
        (),
        *(term for term in _nuisance_terms(points, scales) if {*slots_in(term)} <= {*points.layout.context.values()}),
    ]
    chosen = offered[:: 1 + len(offered) // _MOST_FITTED_ROWS].copy()
    action, known = points.action[chosen], ~np.isnan(points.reward[chosen])
    if len(terms) > 1 and actions <= MOST_MODELLED_ACTIONS and taken.all():
        matrix = design(terms, points, chosen)
        weights = np.column_stack([logistic(matrix, known, action == one, ridge=1.0) for one in range(actions)])
        fitted, usual = expit(np.einsum("ij,ji->i", matrix, weights[:, action])), by_action[action]
        deviance = 2 * np.log(np.where(known, fitted / usual, (1 - fitted) / np.maximum(1 - usual, 1e-12))).sum()
        if chdtrc(actions * (len(terms) - 1), deviance) < _LOSS_LEVEL:
            batches = np.array_split(usable, 1 + len(usable) // _BATCH)
            logits = np.vstack([design(terms, points, rows) @ weights for rows in batches])
            return np.asarray(np.maximum(expit(logits), _LEAST_KEPT))
    return np.broadcast_to(by_action, (len(usable), actions))


def commonest_value(values: Floats) -> float:
    """Of a sample of the values; zero, say, for rewards that are mostly or often zero."""
    distinct, counts = np.unique(values[:: 1 + len(values) // _MOST_FITTED_ROWS], return_counts=True)
    return float(distinct[counts.argmax()]) if len(values) else 0.0


def winsorised(residual: Floats, reward: Floats, baseline: Floats) -> Floats:
    """Evened in scale and with its heavy tails cut, for tests: they gain power, and stay valid."""
    size, level = np.abs(residual), baseline - baseline.mean()
    if size.any() and level.any():
        # Noise often grows with the level of the reward, as step counts' does.
        residual = residual / np.maximum(1 + level * (level @ size) / (level @ level) / size.mean(), 0.4)
    # Where rewards are rare events, those events are the signal and not outliers.
    sizes = np.abs(residual[reward != commonest_value(reward)])
    limit = np.quantile(sizes[:: 1 + len(sizes) // _MOST_FITTED_ROWS], _WINSOR_QUANTILE) if len(sizes) else 0.0
    return np.clip(residual, -limit, limit)
