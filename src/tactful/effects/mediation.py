"""Natural direct and indirect excursion effects on a distal outcome (Qian 2025), as in `mcee` of R's MRTAnalysis.

Let θ(a, b) be the mean outcome if a decision took action a, but its mediator M was as under action b. The direct effect
is θ(1, 0) − θ(0, 0), and the indirect one θ(1, 1) − θ(1, 0). With the controls H, each row's scores are

    φ(a, a) = 1{A = a} / p(a) × (Y − η_a) + η_a
    φ(1, 0) = 1{A = 1} q(0) / (p(0) q(1)) × (Y − μ) + 1{A = 0} / p(0) × (μ − ν) + ν

where η_a = E[Y | H, a], μ = E[Y | H, M, 1] and ν = E[μ | H, 0] are linear fits, and q(a) = P(a | H, M) is logistic.
Where nothing was randomised, both actions mean what was done, and both effects are 0.
"""

import numpy as np
from scipy.special import expit

from tactful.core.arrays import Flags, Floats
from tactful.effects.regression import least_squares, logistic

_LEAST_CHANCE = 1e-6


def mediation_scores(
    controls: Floats,
    mediator: Floats,
    nudged: Flags,
    randomised: Flags,
    nudge_chance: Floats,
    outcome: Floats,
    training: Flags,
) -> Floats:
    """Rows × 2: for the direct effect, and the indirect. The fits see the `training` rows."""
    as_nudge, as_rest = nudged | ~randomised, ~nudged | ~randomised
    both = np.hstack([controls, mediator])
    after_nudge, after_rest = (
        controls @ least_squares(controls, outcome, training & own) for own in (as_nudge, as_rest)
    )
    given_mediator = both @ least_squares(both, outcome, training & as_nudge)
    across_worlds = controls @ least_squares(controls, given_mediator, training & as_rest)
    posterior = np.maximum(expit(both @ logistic(both, nudged, training & randomised)), _LEAST_CHANCE)
    chance = np.where(randomised, nudge_chance, 0.5)

    under_nudge = as_nudge / chance * (outcome - after_nudge) + after_nudge
    under_rest = as_rest / (1 - chance) * (outcome - after_rest) + after_rest
    shifted = as_nudge * (1 - posterior) / posterior * (outcome - given_mediator)
    crossed = (shifted + as_rest * (given_mediator - across_worlds)) / (1 - chance) + across_worlds
    return np.asarray(np.column_stack([crossed - under_rest, under_nudge - crossed]) * randomised[:, None])
