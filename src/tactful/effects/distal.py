"""The distal causal excursion effect of Qian (2025): what one nudge does to an outcome at the end of the study.

With I for availability, p for the chance of the nudge, and m₁ and m₀ for linear fits of the outcome Y on all the rows
with that action, each row has the score

    I (2A − 1) / p(A) × (Y − (1 − p) m₁ − p m₀).

The effect is the regression of the scores on the moderators, over all rows, with a plain sandwich by person. The fits
only lessen the noise: the score has the right mean whatever they are, unless they have seen the row's own outcome.

That is R's analysis, and its intervals are too short with few people, or with controls that tell people apart, such as
baseline measures. Three corrections then apply.

- k such controls among N people repeat the outcome, and shrink the effect and its error by about k / N. So each person
  is scored by fits to other people.
- The outcome holds the effects of the person's other nudges, so their total score is skewed like a χ², and a low
  estimate comes with a low error. So the outcome is adjusted for the sum of their other centred actions, A − p. Each
  has mean 0 given all before it, so the effect is unchanged.
- The sandwich has Mancl and DeRouen's correction, and includes the error of that adjustment.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.effects.regression import least_squares

FOLDS = 10
_MOST_SHRINKAGE = 0.02
_MANY_PEOPLE = 50
"""With fewer, the intercept alone shrinks the effect by more than that."""

Scorer = Callable[[Floats, Flags], Floats]
"""From each row's outcome, and the rows that the working models may see, to every row's scores."""


class Projection(NamedTuple):
    coefficients: Floats
    """For each moderator in turn, one for each column of scores."""
    influence: Floats
    """People × coefficients. Its cross-product is the covariance."""


def distal_scores(
    controls: Floats,
    nudged: Flags,
    rested: Flags,
    randomised: Flags,
    propensity: Floats,
    nudge_chance: Floats | float,
    outcome: Floats,
    training: Flags,
) -> Floats:
    """`nudge_chance` is that of the nudge, given that it or rest is taken. The fits see the `training` rows."""
    after_nudge, after_rest = (controls @ least_squares(controls, outcome, training & own) for own in (nudged, rested))
    expected = (1 - nudge_chance) * after_nudge + nudge_chance * after_rest
    return np.asarray(randomised * (1.0 * nudged - rested) / propensity * (outcome - expected))


def is_small_sample(controls: Floats, starts: Ints) -> bool:
    """Whether a person's own rows have much leverage on their fitted outcome, through the intercept or the rest."""
    centred = controls - controls.mean(axis=0)
    totals = np.add.reduceat(centred, starts[:-1])
    leverage = np.trace(np.linalg.lstsq(centred.T @ centred, totals.T @ totals, rcond=1e-12)[0])
    return len(totals) < _MANY_PEOPLE or bool(leverage > _MOST_SHRINKAGE * len(controls))


def small_sample_projection(
    score: Scorer,
    project: Callable[[Floats], Projection],
    outcome: Floats,
    controls: Floats,
    centred: Floats,
    starts: Ints,
) -> Projection:
    """`centred` holds A − p for each row and nudge. `project` regresses scores on the moderators."""
    lengths, first, everyone = np.diff(starts), controls.shape[1], np.ones(len(outcome), np.bool_)
    fold = np.repeat(np.arange(len(lengths)) % FOLDS, lengths)
    others = np.repeat(np.add.reduceat(centred, starts[:-1]), lengths, axis=0) - centred
    design = np.hstack([controls, others])

    def without(held_out: int) -> Floats:
        slopes = least_squares(design, outcome, fold != held_out)[first:]
        return score(outcome - others @ slopes, fold != held_out)

    scores = without(0)
    for held_out in range(1, fold.max() + 1):
        scores[fold == held_out] = without(held_out)[fold == held_out]
    coefficients, influence = project(scores)
    # A person also moves the slopes, and through them everyone's scores, which are linear in the outcome.
    residuals = outcome - design @ least_squares(design, outcome, everyone)
    on_slopes = np.add.reduceat(design * residuals[:, None], starts[:-1]) @ np.linalg.pinv(design.T @ design)[:, first:]
    per_slope = np.array([project(score(column, everyone)).coefficients for column in others.T])
    return Projection(coefficients, influence - on_slopes @ per_slope)


def project(scores: Floats, moderators: Floats, weight: Floats, starts: Ints, corrected: bool) -> Projection:
    """Regresses each column of `scores` on the moderators. `corrected` leaves each person out of their own bread."""
    weighted = moderators * weight[:, None]
    gram = weighted.T @ moderators
    coefficients = np.linalg.solve(gram, weighted.T @ scores)

    def by_person(values: Floats) -> Floats:
        return np.stack([np.add.reduceat(column[:, None] * values, starts[:-1]) for column in weighted.T], axis=1)

    bread = np.linalg.pinv(gram - by_person(moderators), hermitian=True) if corrected else np.linalg.inv(gram)
    influence = bread @ by_person(scores - moderators @ coefficients)
    return Projection(coefficients.ravel(), influence.reshape(len(influence), -1))
