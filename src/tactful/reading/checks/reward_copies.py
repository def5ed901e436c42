"""Whether a context column is the reward over again."""

import math

import numpy as np

from tactful.core.arrays import Floats, Ints
from tactful.reading.checks.balance import Sign
from tactful.study.log import Column

_COPY_ROWS = 8_000
_COPY_NATS = 30.0
_COPY_CORRELATION = 0.9999
_CLOSE_CORRELATION = 0.995


def copies_reward(column: Column, reward: Floats, rows: Ints) -> Sign:
    """Whether the column is the reward again: rescaled, logged, ranked, rounded, capped or cut into classes."""
    rows = rows[:: 1 + len(rows) // _COPY_ROWS]
    values, reward = column.values[rows], reward[rows]
    both = ~np.isnan(values + reward)
    (ranks, levels), (reward_ranks, reward_levels) = _dense_ranks(values[both]), _dense_ranks(reward[both])
    if min(len(levels), len(reward_levels)) < 2:
        return Sign.NONE
    if column.labels is not None:
        ranks, levels = _dense_ranks((np.bincount(ranks, reward_ranks) / np.bincount(ranks))[ranks])
    elif len(levels) >= 8 and np.array_equal(values[both], reward[both]):
        return Sign.PLAIN
    if len(levels) < 2:
        return Sign.NONE
    # Labels were put in the order that suits the reward, which is luck that must be discounted.
    luck = math.lgamma(len(np.unique(values[both])) + 1) if column.labels is not None else 0.0
    if len(levels) <= len(reward_levels):
        stepped = _steps(reward_ranks, reward_levels, ranks, luck)
    else:
        stepped = _steps(ranks, levels, reward_ranks, luck)
    if stepped or column.labels is not None or min(len(levels), len(reward_levels)) < 100:
        return stepped
    closeness = abs(np.corrcoef(ranks, reward_ranks)[0, 1])
    return Sign.PLAIN if closeness > _COPY_CORRELATION else Sign(int(closeness > _CLOSE_CORRELATION))


def _dense_ranks(values: Floats) -> tuple[Ints, Floats]:
    levels, ranks = np.unique(values, return_inverse=True)
    return ranks, levels


def _steps(fine: Ints, levels: Floats, coarse: Ints, luck: float) -> Sign:
    """Whether `coarse` is a monotone function of `fine`, and one that looks made rather than found."""
    function = np.empty(len(levels), np.int64)
    function[fine] = coarse
    rises = np.diff(function)
    if not (np.all(rises >= 0) or np.all(rises <= 0)) or not np.array_equal(function[fine], coarse):
        return Sign.NONE
    orderings = math.lgamma(len(coarse) + 1) - sum(math.lgamma(count + 1) for count in np.bincount(coarse).tolist())
    if orderings - luck < _COPY_NATS:
        return Sign.NONE
    # A cut falls among close values. A strong honest cause, such as being asleep, leaves clusters with room between.
    spacing = np.diff(levels)
    is_cut = len(levels) >= 6 and np.median(spacing[rises != 0]) <= 5 * np.median(spacing)
    return Sign.PLAIN if is_cut or np.all(rises != 0) else Sign.SLIGHT
