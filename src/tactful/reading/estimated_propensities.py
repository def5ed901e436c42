"""Probabilities for a log that was not randomised, by multinomial logistic regression with a ridge."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from tactful.core.arrays import Floats, Ints
from tactful.reading.propensities import of_taken
from tactful.study.log import Column, Log

_MOST_ROWS = 100_000
_MOST_BINS = 16
_ROWS_A_BIN = 30
_MOST_CODES = 64
_MOST_BENT = 12
"""Columns that get steps whatever the evidence. Steps in hundreds of idle ones would fit the actions' noise."""
_CLEAR_SCORE = 3.0
_RIDGE = 1.0
_STEP_RIDGE = 8.0
"""The steps that bend a number's straight line are shrunk harder than the line."""
_SMALLEST = 1e-4
_SETTLED = 1e-7
"""The search stops when a step lowers the loss by less than this share."""


def with_estimated_probabilities(log: Log) -> Log:
    """From the context, and the person's previous action and reward."""
    from scipy import sparse
    from scipy.optimize import minimize
    from scipy.special import log_softmax, softmax

    terms: list[tuple[Ints, Floats]] = [(np.zeros(len(log), np.int64), np.full(len(log), 10.0))]
    columns = (*log.context, *_previous(log))
    groups = [_groups(column.values, column.labels is not None) for column in columns]
    bent = _most_telling(groups, log)
    terms += [term for at, column in enumerate(columns) for term in _terms(column, groups[at], at in bent)]
    firsts = np.cumsum([0, *(int(places.max()) + 1 for places, _ in terms)])
    places = np.column_stack([places + first for (places, _), first in zip(terms, firsts, strict=False)])
    entries = np.column_stack([values for _, values in terms])
    design = sparse.csr_array((entries.ravel(), places.ravel(), np.arange(0, places.size + 1, len(terms))))
    fitted = np.flatnonzero(log.available)
    fitted = fitted[:: 1 + len(fitted) // _MOST_ROWS]
    known, taken = design[fitted], np.equal.outer(np.arange(len(log.actions)), log.action[fitted])
    # Each weight is measured in about its own standard error, or the search would take hundreds of steps.
    units = (known.power(2).sum(axis=0) / len(taken) + _RIDGE)[:, None] ** -0.5

    def weights(flat: Floats) -> Floats:
        return np.asarray(units * flat.reshape(len(units), -1))

    def loss(flat: Floats) -> tuple[float, Floats]:
        logs = log_softmax((known @ weights(flat)).T.copy(), axis=0)
        slope = known.T @ (np.exp(logs) - taken).T + _RIDGE * weights(flat)
        return float(_RIDGE * np.sum(weights(flat) ** 2) / 2 - np.sum(logs * taken)), (units * slope).ravel()

    start = np.zeros(len(units) * len(taken))
    with threadpool_limits(1):  # SciPy's BLAS may have been loaded after `serial_algebra` listed the libraries.
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 300, "ftol": _SETTLED}).x
    every = np.maximum(softmax(design @ weights(best), axis=1), _SMALLEST)
    every /= every.sum(axis=1, keepdims=True)
    own = of_taken(every, log.action, log.rest, log.available)
    return replace(log, propensity=own, probabilities=every, observational=True)


def _previous(log: Log) -> tuple[Column, Column]:
    action, reward = np.roll(log.action, 1).astype(float), np.roll(log.reward, 1)
    action[log.starts[:-1]] = reward[log.starts[:-1]] = np.nan
    return Column("", action, log.actions), Column("", reward)


def _groups(values: Floats, is_category: bool) -> Ints:
    """Each label or frequent value on its own, the rest in quantiles, and gaps in group 0."""
    gaps = np.isnan(values)
    if is_category:
        return np.where(gaps, 0, values + 1).astype(np.int64)
    ordered = np.sort(values[~gaps])
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered
    if len(distinct) <= min(_MOST_CODES, max(2, len(values) // 10)):
        return np.where(gaps, 0, np.searchsorted(distinct, values) + 1)
    bins = int(np.clip(len(ordered) // _ROWS_A_BIN, 2, _MOST_BINS))
    edges, repeats = np.unique(ordered[np.arange(1, bins) * len(ordered) // bins], return_counts=True)
    frequent = edges[(repeats > 1) | (np.searchsorted(ordered, edges, "right") - np.searchsorted(ordered, edges) > 1)]
    edges = np.sort(np.append(edges, np.nextafter(frequent, np.inf)))
    return np.where(gaps, 0, np.searchsorted(edges, values, "right") + 1)


def _most_telling(groups: list[Ints], log: Log) -> set[int]:
    """The columns whose groups are most tied to the action, by a standardised χ², and all that clearly are."""
    action, count, scores = log.action[log.available], len(log.actions), []
    for own in groups:
        table = np.bincount(own[log.available] * count + action, minlength=(own.max() + 1) * count).reshape(-1, count)
        table = table[table.any(axis=1)][:, table.any(axis=0)]
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        freedom = max(1, (table.shape[0] - 1) * (table.shape[1] - 1))
        scores.append((((table - expected) ** 2 / expected).sum() - freedom) / np.sqrt(2 * freedom))
    order = np.argsort(scores, kind="stable")[::-1].tolist()
    return {at for rank, at in enumerate(order) if rank < _MOST_BENT or scores[at] > _CLEAR_SCORE}


def _terms(column: Column, groups: Ints, bent: bool) -> list[tuple[Ints, Floats]]:
    """For each block of the design, the place and the value of every row's one entry."""
    gaps = groups == 0
    if column.labels is not None or gaps.all():
        return [(groups, np.ones(len(groups)))]
    known = column.values[~gaps]
    line = np.clip(np.nan_to_num((column.values - known.mean()) / (known.std() or 1.0)), -6, 6)
    if not bent:
        return [(gaps.astype(np.int64), np.where(gaps, 1.0, line))]
    return [(groups, np.where(gaps, 1.0, _STEP_RIDGE**-0.5)), (np.zeros_like(groups), line)]
