"""A policy's gain in the next reward, in the contexts that were logged: off-policy evaluation by AIPW.

    gain = mean of Σ_a (π(a | x) − p(a | x)) score(a)

For a learned tree, π is corrected for the optimism of judging it on its own rows, by bias-corrected cross-validation
(Burman 1989): π = the final tree + the tree that did not see this person − the mean of the folds' trees.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from tactful.core.arrays import Floats
from tactful.evaluation.gains import Gain, mean_by_unit
from tactful.evaluation.positivity import FEW_EVENTS, unsupported_share
from tactful.models.doubly_robust import commonest_value
from tactful.models.sample import Sample
from tactful.policy.tree import Tree, compile_tree

_UNEVEN_LOSS = 0.001


class HeldOutFold(NamedTuple):
    """A tree, and the stretch of rows that it did not learn from."""

    tree: Tree
    rows: slice


@dataclass(frozen=True)
class Immediate:
    gain: Gain | None
    differences: Floats
    """In each usable row, the policy's score less the logged policy's."""
    excess_weights: Floats
    """In every row, the importance weight less 1."""
    held_out: float
    """The plain cross-validated gain of the folds' trees; without folds, the gain."""
    unsupported: float
    """The share of the policy's actions that the log had no chance, or almost none, of taking."""
    events: float
    """The effective number of rewards, other than the commonest value, that followed the policy's own actions."""
    unseen: float
    """The standard deviation allowed for rewards which some actions lose more often."""


def score_differences(chances: Floats, scores: Floats, logged: Floats | None, reward: Floats, weight: Floats) -> Floats:
    """`logged` holds every action's probability. Without those, the logged policy is worth its `reward`."""
    if logged is not None:
        return np.asarray(weight * np.einsum("ij,ij->i", chances - logged, scores))
    level = np.average(reward, weights=weight)
    return np.asarray(np.einsum("ij,ij->i", chances, scores) - level - weight * (reward - level))


def immediate_gain(sample: Sample, tree: Tree, folds: Sequence[HeldOutFold] = ()) -> Immediate:
    usable, scores = sample.usable_rows, sample.scores
    action, reward = sample.action[usable], sample.reward[usable]
    logged = None if sample.probabilities is None else sample.probabilities[usable]
    net, weight = reward - sample.costs[action], scores.weight / scores.weight.mean()

    def differences_of(chances: Floats) -> Floats:
        return score_differences(chances[usable], scores.doubly_robust, logged, net, weight)

    own, held_out, corrected = _chances(sample, tree, folds)
    differences = differences_of(corrected)
    chances = own[usable]
    weights = chances[np.arange(len(usable)), action] / scores.propensity
    events = weights.sum() ** 2 / max(weights @ weights, 1e-300) * float(np.mean(reward != commonest_value(reward)))
    unsupported = unsupported_share(sample, chances, weights)
    unseen = _unseen(sample, chances.mean(axis=0)) * float(scores.residual.std())
    cross_validated = float((differences if held_out is own else differences_of(held_out)).mean())
    gain = mean_by_unit(differences, sample.cluster[usable])
    if gain and events < FEW_EVENTS:
        # So few may all be alike by luck, which the jackknife would take for certainty.
        expected = np.mean(scores.residual**2) * ((weights - 1) ** 2).sum() / len(usable) ** 2
        gain = gain.widened(np.sqrt(max(0.0, expected - gain.error**2)))
    if gain and folds:
        # Folds that all chose the same lucky action show no optimism. That can up to double the variance.
        gain = gain.widened(gain.error * np.sqrt(1 - 1 / sample.action_count))
    # Where an action is unsupported the scores hold only the regression's guess, and the truth could be anything.
    gain = gain and gain.widened(unsupported * reward.std(), unseen)
    excess = (corrected[np.arange(len(sample)), sample.action] / sample.propensity - 1) * sample.available
    return Immediate(gain, differences, excess, cross_validated, unsupported, float(events), unseen)


def _chances(sample: Sample, tree: Tree, folds: Sequence[HeldOutFold]) -> tuple[Floats, Floats, Floats]:
    """Rows × actions: of the tree, of the tree that did not see each row, and of the bias-corrected mix."""
    own = sample.chances(compile_tree(tree))
    if all(fold.tree == tree for fold in folds):
        return own, own, own
    held_out, mean = np.empty_like(own), np.zeros_like(own)
    for fold in folds:
        chances = own if fold.tree == tree else sample.chances(compile_tree(fold.tree))
        held_out[fold.rows] = chances[fold.rows]
        mean += chances * (fold.rows.stop - fold.rows.start) / len(own)
    return own, held_out, own + held_out - mean


def _unseen(sample: Sample, shares: Floats) -> float:
    """How many more, or fewer, of its rewards a policy with these shares of the actions would lose than the log did.

    Zero unless actions clearly differ in that. Where they do, the lost rewards may well be unlike the rest.
    """
    if len(sample.usable_rows) == sample.available.sum():
        return 0.0
    # Weighted, so that a context that loses rewards is not taken for the action that it favours.
    action, weight = sample.action[sample.available], 1 / sample.propensity[sample.available]
    missing = np.isnan(sample.reward[sample.available])
    totals, squares, lost = (np.bincount(action, weight * part, sample.action_count) for part in (1, weight, missing))
    taken = totals > 0
    # Each action is held against the points at which it was possible, since components may lose rewards unequally.
    usual = missing.mean()
    if sample.probabilities is not None:
        possible = sample.probabilities[sample.available][:, taken] > 0
        usual = possible[missing].sum(axis=0) / possible.sum(axis=0)
    excess = lost[taken] / totals[taken] - usual
    statistic = (excess**2 / np.maximum(usual * (1 - usual), 1e-12)) @ (totals[taken] ** 2 / squares[taken])
    if chdtrc(max(1, taken.sum() - 1), statistic) > _UNEVEN_LOSS:
        return 0.0
    return abs(float((shares - np.bincount(action, minlength=sample.action_count) / len(action))[taken] @ excess))
