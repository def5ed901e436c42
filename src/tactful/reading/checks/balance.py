"""Whether a context column predicts this row's action beyond chance: a randomisation test of covariate balance.

If x was known before the action A was drawn with probability p, then Σ f(x) (1{A = a} − p) is a martingale for any f.
The rows are put in cells by x, and f is in turn a shift, a spread, a gap, one cell, all cells, a shift within each
person, and a shift times another column's. An association counts only if the same test finds it both by the logged
probabilities and by the rates that were really drawn, so that a drift from the design is no association.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from statistics import NormalDist

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.reading.checks.draws import Coin, Draws
from tactful.reading.checks.randomisation_test import DECISIVE, Tally, is_overdrawn, tally
from tactful.reading.checks.tail_bounds import bennett, divergence, self_normalised, together, two_sided
from tactful.study.log import Column

_SHIFT_THRESHOLD, _OTHER_THRESHOLD = -np.log(0.4e-6), -np.log(0.1e-6)
"""Nats. The seven tests share one chance in a million, and the likeliest association has the most of it."""
_FREE_COLUMNS = 10
"""Past this many the thresholds rise, so that a log's chance of a false refusal stays about 1 in 100,000."""
_QUANTILES = np.array([NormalDist().cdf(z / 2) for z in range(-6, 7)])
_MOST_CODES = 64
_BLOCK = 1 << 15
"""Rows that fit the cache, where comparing with each edge is several times faster than a search."""
_MOST_PAIRED_CELLS = 2_000_000
_REVEALING = 0.05
"""The share of the action's uncertainty that a column must remove to be refused, drift or no drift."""
_DETERMINING = 0.9
"""The same where nothing was randomised, and the context may well have steered the action."""


class Sign(IntEnum):
    NONE = 0
    SLIGHT = 1
    PLAIN = 2


def reveals_action(column: Column, draws: Draws, columns: int, randomised: bool = True) -> Sign:
    """`columns` is how many are tested. A slight sign is one that a change of rate over the study explains."""
    sample = draws.of(column.values)
    edges = None if column.labels is not None else _edges(sample, _MOST_CODES)
    cells = _cells(sample, edges)
    if not randomised:
        return Sign.PLAIN if _determines(cells, draws, columns) else Sign.NONE
    sign = _sign(cells, draws, columns, is_sample=True)
    if sign != Sign.PLAIN and (whole := draws.whole):
        # The more rows there are, the fainter the association that can sway a verdict.
        cells = _cells(whole.of(column.values), None if edges is None else _edges(sample, 0))
        sign = max(sign, _sign(cells, whole, columns, is_sample=False))
    return sign


def _edges(values: Floats, most_codes: int) -> Floats:
    """Each of a few values on its own; otherwise quantiles that are finer in the tails, and the commonest value."""
    ordered = np.sort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(ordered):
        return ordered
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if len(firsts) <= max(min(most_codes, len(values) // 10), 2):
        return ordered[firsts[:-1]]
    edges, repeats = ordered[(_QUANTILES * len(ordered)).astype(np.int64)], np.diff(firsts, append=len(ordered))
    if repeats.max() > 2:
        commonest = firsts[repeats.argmax()]
        edges = np.append(edges, ordered[[max(commonest - 1, 0), commonest]])
    return np.unique(edges)


def _cells(values: Floats, edges: Floats | None) -> Ints:
    """Gaps are cell 0. Without edges, the values are a category's codes."""
    if edges is None:
        return np.fmax(values + 1, 0).astype(np.int64)
    cells: Ints = (values == values).view(np.uint8)
    for start in range(0, len(values), _BLOCK):
        block, count = values[start : start + _BLOCK], cells[start : start + _BLOCK]
        for edge in edges:
            count += (block > edge).view(np.uint8)
    return cells


def _scores(size: Floats) -> Floats:
    """For each cell, about the normal score of its middle rank; 0 for gaps."""
    known = size[1:]
    rank = (np.cumsum(known) - known / 2 + 0.5) / (known.sum() + 1)
    return np.append(0.0, np.clip(np.log(rank / (1 - rank)) / 1.7, -2.5, 2.5))


def _centred_scores(cells: Ints) -> Floats:
    """For each row, how far its value is above or below the usual, from −1 to 1."""
    size = np.bincount(cells).astype(float)
    scores = np.clip(_scores(size), -1, 1)
    scores[1:] -= scores @ size / max(size[1:].sum(), 1)
    return np.asarray(scores / max(np.abs(scores[size > 0]).max(), 1e-9))[cells]


def _looks(columns: int, coins: int) -> float:
    return float(np.log(max(columns / _FREE_COLUMNS, 1) * coins))


def _sign(cells: Ints, draws: Draws, columns: int, is_sample: bool) -> Sign:
    if not draws.knows_probabilities:
        return (
            Sign.PLAIN
            if is_overdrawn(cells.astype(np.int64), draws, columns) or _outweighs(cells, draws, columns)
            else Sign.NONE
        )
    coins, sign = draws.coins if is_sample else draws.main_coins, Sign.NONE
    looks = _looks(columns, len(coins))
    for action, coin in coins.items():
        found = _beyond_drift(partial(_overall, cells, looks), coin, draws).max()
        if found == Sign.SLIGHT and _is_gross(tally(cells, coin.taken, coin.chance), coin, columns * len(coins)):
            return Sign.PLAIN
        if is_sample and draws.log.people > 1 and action in draws.main_coins:
            found = max(found, _between_people(_centred_scores(cells), coin, draws, looks))
        sign = max(sign, Sign(found))
    return sign


def _beyond_drift(tests: Callable[[Coin], Flags], coin: Coin, draws: Draws) -> Ints:
    """The sign from each of the tests."""
    found = tests(coin)
    if found.any():
        found &= tests(coin.recalibrated())
    if not found.any():
        return found.astype(np.int64)
    return np.asarray(found * np.where(tests(coin.recalibrated(draws.period)), Sign.PLAIN, Sign.SLIGHT))


def _overall(cells: Ints, looks: float, coin: Coin) -> Flags:
    """Whether there is an association in the shift, the spread, the gaps, one cell, or all cells (by two bounds)."""
    keys, length = (cells + cells + coin.taken.view(np.uint8)).astype(np.intp, copy=False), 2 * int(cells.max()) + 2

    def sums(weights: Floats | None) -> Floats:
        return np.bincount(keys, weights, length).reshape(-1, 2).astype(float)

    counts, (low, high) = sums(None), coin.extremes
    size, taken = counts.sum(axis=1), counts[:, 1]
    expected = size * low if low == high else sums(coin.chance).sum(axis=1)
    variance = expected * (1 - low) if low == high else sums(coin.variance).sum(axis=1)
    excess, filled = taken - expected, size > 0

    scores, gaps = _scores(size), np.arange(len(size)) == 0
    shapes = np.stack([scores, scores**2, gaps])
    over = np.stack([~gaps, ~gaps, filled]) & filled
    shapes = over * (shapes - ((shapes * over) @ variance / np.maximum(over @ variance, 1e-12))[:, None])
    totals = shapes @ excess
    towards = shapes * np.sign(totals)[:, None]
    steps = np.maximum(towards * (1 - low), -towards * high).max(axis=1)
    shift, spread, gap = two_sided(bennett(totals, shapes**2 @ variance, steps)) - looks

    each = bennett(excess, variance, np.where(excess > 0, 1 - low, high))[filled]
    counted = Tally(size[filled], taken[filled] / size[filled], expected[filled] / size[filled])
    surprise = counted.surprise
    one = np.maximum(each, surprise).max() - np.log(len(each))
    others = np.array([spread, gap, one - looks, together(each) - looks])
    few_rows = surprise.sum() > DECISIVE + looks + 1.5 * len(each)  # Where Bennett's bound is loose.
    return np.array([shift > _SHIFT_THRESHOLD, *(others > _OTHER_THRESHOLD), few_rows])


def _between_people(score: Floats, coin: Coin, draws: Draws, looks: float) -> Sign:
    """An association that goes one way in some people and the other way in the rest."""
    person = draws.person

    def tests(score: Floats, coin: Coin) -> Flags:
        excess = np.bincount(person, score * (coin.taken - coin.chance))
        variance = np.bincount(person, score**2 * coin.variance)
        each = bennett(excess, variance, coin.step * np.abs(score).max())[variance > 0]
        return np.array([together(each) - looks > _OTHER_THRESHOLD])

    if not (sign := Sign(_beyond_drift(partial(tests, score), coin, draws)[0])):
        return sign
    # People whose own rates are off would seem so in any column that tells them apart.
    within = score - (np.bincount(person, score) / np.maximum(np.bincount(person), 1))[person]
    return sign if tests(within, coin.recalibrated())[0] else Sign.NONE


def _is_gross(counted: Tally, coin: Coin, tests: int) -> bool:
    return _share_removed(counted, coin) > _REVEALING or counted.is_stark(tests)


def _share_removed(counted: Tally, coin: Coin) -> float:
    """Of the uncertainty about the action, less what chance and the overall rate account for."""
    chance = coin.chance
    drift = len(chance) * float(divergence(np.full(1, coin.taken.mean()), np.full(1, chance.mean()))[0])
    uncertainty = np.sum(chance * divergence(np.ones(1), chance) + (1 - chance) * divergence(np.zeros(1), chance))
    return float((counted.surprise.sum() - drift - len(counted.size) / 2) / max(uncertainty, 1e-9))


def _determines(cells: Ints, draws: Draws, columns: int) -> bool:
    for action in range(int(draws.action_count == 2), draws.action_count):
        taken = draws.action == action
        coin = Coin(taken, np.full(len(taken), taken.mean()))
        counted = tally(cells, taken, coin.chance)
        decisive = counted.is_decisive(counted.size > 0, columns * (draws.action_count - 1))
        if decisive and _share_removed(counted, coin) > _DETERMINING:
            return True
    return False


def _outweighs(cells: Ints, draws: Draws, columns: int) -> bool:
    """With only the propensity known, 1{A = a} / p averages 1 at most, in any cell or range of cells.

    A shortfall proves nothing, since the action may have been impossible there.
    """
    width, size = draws.action_count, np.bincount(cells).astype(float)
    weights = np.minimum(1 / draws.propensity, 4.0 * width)  # A cap can only lower the average.
    weights /= np.maximum(np.bincount(draws.action, weights) / len(weights), 1)[draws.action]
    keys, others = cells.astype(np.int64) * width + draws.action, np.arange(width) != draws.commonest
    sums, squares = (np.bincount(keys, weights**power, len(size) * width).reshape(-1, width) for power in (1, 2))
    # A last column pools all but the commonest action, which shows a column that tells of any nudge.
    sums = np.column_stack([sums, sums @ others / (width - 1)])
    squares = np.column_stack([squares, squares @ others / (width - 1) ** 2])
    table = np.stack([sums - size[:, None], squares - 2 * sums + size[:, None]], axis=1)
    below = np.cumsum(table[1:], axis=0)
    above = below[-1:] - below
    half = len(below) // 2
    middles = below[::-1][:half] - below[:half]
    ranges = np.concatenate([table, below, above, middles, below[-1:] - middles])
    nats = self_normalised(ranges[:, 0], ranges[:, 1])
    # The ranges overlap so much that each cell is about one look.
    return bool(two_sided(nats.max()) > DECISIVE + _looks(columns, width + 1) + np.log(len(size)))


def imbalanced_pair(columns: Sequence[Column], draws: Draws) -> tuple[Column, Column | None] | None:
    """Two columns whose product is associated with the action, as where one's association changes sign with the other.

    The second is None where it changes sign over the study.
    """
    if not columns or not draws.knows_probabilities:
        return None
    stride = 1 + len(draws.rows) * len(columns) // _MOST_PAIRED_CELLS
    draws = draws if stride == 1 else Draws(draws.log, draws.rows[::stride])
    centred = np.empty((len(columns) + 1, len(draws.rows)), np.float32)
    for score, column in zip(centred, columns, strict=False):
        values = draws.of(column.values)
        score[:] = _centred_scores(_cells(values, None if column.labels is not None else _edges(values[::8], 0)))
    centred[-1] = _centred_scores(draws.period + 1)
    squares = centred**2
    threshold = _OTHER_THRESHOLD + _looks(len(columns), len(draws.main_coins)) + np.log(len(columns))

    def tests(coin: Coin) -> Flags:
        totals = (centred * (coin.taken - coin.chance).astype(np.float32)) @ centred.T
        variances = (squares * coin.variance.astype(np.float32)) @ squares.T
        nats: Floats = two_sided(bennett(totals.astype(float), variances.astype(float), coin.step))
        return np.asarray(np.triu(nats > threshold, 1))

    for coin in draws.main_coins.values():
        for first, second in np.argwhere(_beyond_drift(tests, coin, draws) == Sign.PLAIN):
            return columns[first], columns[second] if second < len(columns) else None
    return None
