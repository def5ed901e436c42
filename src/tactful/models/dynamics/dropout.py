"""The model of drop-out."""

import numpy as np

from tactful.core.arrays import Ints
from tactful.models.regression.fits import Fit, Logistic
from tactful.models.regression.terms import Term, has_action, product, slots_in, without_action
from tactful.models.stepwise.candidates import Candidates
from tactful.models.stepwise.selection import select
from tactful.models.tuning import DROPOUT_HALF_BELIEVED, DROPOUT_LUCK
from tactful.state.history import SINCE_NUDGE

_MOST_STAYING_ROWS = 2_500


def fit_hazard(
    candidates: Candidates, actions: list[Term], known: set[int], group: Ints | None
) -> tuple[Fit | None, dict[Term, float]]:
    """The log odds of leaving, and the margins of its terms; nothing where nobody left."""
    sample = candidates.sample
    ended = sample.ended
    if not ended.any() or sample.horizon == 1:
        return None, {}
    # Thinning the rows where nobody left changes only the intercept of a logistic regression.
    leaving, staying = np.flatnonzero(ended), np.flatnonzero(~ended)
    rng = np.random.default_rng(len(ended))
    few = np.sort(np.concatenate([rng.permutation(rows)[:_MOST_STAYING_ROWS] for rows in (leaving, staying)]))
    regression = Logistic(sample, few, 1.0 * ended[few])
    margins = select(regression, candidates, [(), *actions], (), known)
    if not candidates.spec.shrink_selected:
        terms, priors = _widened(list(margins), candidates, actions), dict[Term, float]()
    else:
        terms, priors = _believed(regression, list(margins), candidates, actions)
    fit = Logistic(sample, np.arange(len(ended)), 1.0 * ended).finish(candidates.controlled(terms), group, priors)
    return fit, {term: margin for term, margin in margins.items() if term in terms}


def _widened(terms: list[Term], candidates: Candidates, actions: list[Term]) -> list[Term]:
    """For judging: with a dose, and with each risk both alone and times the nudge."""
    doses = [(line,) for slot in candidates.sample.counts_near(3) if (line := candidates.line(slot))]
    unmoved = [term for term in terms if candidates.state.isdisjoint(slots_in(term))]
    # Few people leave, so the log seldom shows whether a risk belongs to the context or to nudging in it.
    risks = [without_action(term) for term in unmoved if len(slots_in(term)) == 1]
    shapes = [shape for risk in risks for shape in (risk, candidates.smoothed(risk))]
    dose = doses if unmoved == terms else []
    return [*terms, *dose, *(product(*action, *shape) for shape in shapes for action in ((), *actions[:1]))]


def _believed(
    regression: Logistic, terms: list[Term], candidates: Candidates, actions: list[Term]
) -> tuple[list[Term], dict[Term, float]]:
    """For choosing: the terms and their priors. A drop-out costs so much that noise here would swamp the rewards."""
    moved = {*candidates.state, SINCE_NUDGE}
    swayed = [index for index, term in enumerate(terms) if has_action(term) or moved & {*slots_in(term)}]
    model = list(range(len(terms)))
    regression.consider(terms)
    searched = sum(terms[index] not in actions for index in swayed)
    # Every term after the first adds 1 by chance alone.
    evidence = regression.strength_together(model, swayed) - (DROPOUT_LUCK - 1) * searched - (len(swayed) - 1)
    if evidence <= 0:
        return [term for index, term in enumerate(terms) if index not in swayed], {}
    errors = np.sqrt(regression.usual_covariance(model)[1].diagonal())
    return terms, {terms[index]: float(errors[index] * evidence / DROPOUT_HALF_BELIEVED) for index in swayed}
