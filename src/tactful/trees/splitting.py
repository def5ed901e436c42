"""The best split of each feature, found in a histogram of scores with one column an action."""

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.core.compiled import in_place, inlined

CONTRAST, GAIN, SWITCH = range(3)
"""How a split is valued: by the chi-square of the difference between the sides' mean scores; by what choosing
an action for each side adds to one choice for both; or by the largest total of one action on one side."""

_FEWEST_IN_A_CATEGORY = 5.0


@inlined
def _merit(criterion: int, left: Floats, whole: Floats) -> float:
    """Each vector holds a count, then the sums of the scores, then for CONTRAST their variances."""
    lefts, rights = left[0], whole[0] - left[0]
    if criterion == CONTRAST:
        actions, total = len(whole) // 2, 0.0
        for column in range(1, actions + 1):
            difference = left[column] * rights - (whole[column] - left[column]) * lefts
            spread = left[column + actions]
            variance = spread * rights**2 + (whole[column + actions] - spread) * lefts**2
            total += difference**2 / variance if variance > 0 else 0.0
        return total
    best_left = best_right = best_whole = -np.inf
    for column in range(1, len(whole)):
        best_left = max(best_left, left[column])
        best_right = max(best_right, whole[column] - left[column])
        best_whole = max(best_whole, whole[column])
    return best_left + best_right - best_whole if criterion == GAIN else max(best_left, best_right)


def best_splits(
    table: Floats, offsets: Ints, is_category: Flags, fewest: float, criterion: int
) -> tuple[Floats, Flags]:
    """Each feature's best merit, and which of its bins then go left. Each side must count `fewest` or more.

    `table` is bins × columns, laid out as `_merit` says. Categories are tried in order of each action's mean score.
    A stack of tables gives a stack of each result.
    """
    tables = np.ascontiguousarray(table if table.ndim == 3 else table[None])
    count, bins, columns = tables.shape
    merits, goes_left = np.zeros((count, len(is_category))), np.zeros((count, bins), np.bool_)
    wholes = tables[:, : offsets[min(1, len(is_category))]].sum(axis=1)
    scratch = np.empty(columns), np.empty(bins, np.int64), np.empty(bins)
    for parts in zip(merits, goes_left, tables, wholes, strict=True):
        _search(*parts, offsets, is_category, float(fewest), criterion, *scratch)
    return (merits, goes_left) if table.ndim == 3 else (merits[0], goes_left[0])


@in_place
def _search(
    merits: Floats,
    goes_left: Flags,
    table: Floats,
    whole: Floats,
    offsets: Ints,
    is_category: Flags,
    fewest: float,
    criterion: int,
    left: Floats,
    order: Ints,
    keys: Floats,
) -> None:
    actions = len(whole) // 2 if criterion == CONTRAST else len(whole) - 1
    for feature in range(len(is_category)):
        first, missing = offsets[feature], offsets[feature + 1] - 1
        for attempt in range(actions if is_category[feature] else 1 + (table[missing, 0] > 0)):
            if is_category[feature]:
                size = _order_categories(table, first, missing, attempt + 1, whole, order, keys)
            else:
                size = _order_numbers(first, missing, attempt == 1, order)
            for column in range(len(left)):
                left[column] = 0.0
            best_cut, best_lefts = -1, 0.0
            for cut in range(size - 1):
                for column in range(len(left)):
                    left[column] += table[order[cut], column]
                only_missing = order[0] == missing and cut == 0 and not is_category[feature]
                if fewest <= left[0] <= whole[0] - fewest and not only_missing:
                    merit = _merit(criterion, left, whole)
                    if merit > merits[feature] * (1 + 1e-12):
                        merits[feature], best_cut, best_lefts = merit, cut, left[0]
            if best_cut >= 0:
                # A question names the rarer categories, so that a label never seen goes with the majority.
                flipped = is_category[feature] and 2 * best_lefts > whole[0]
                for place in range(first, missing + 1):
                    goes_left[place] = False
                for cut in range(size):
                    goes_left[order[cut]] = (cut <= best_cut) != flipped
                if table[missing, 0] == 0 and not is_category[feature]:
                    goes_left[missing] = 2 * best_lefts > whole[0]


@inlined
def _order_numbers(first: int, missing: int, missing_first: bool, order: Ints) -> int:
    for place in range(missing - first):
        order[place + missing_first] = first + place
    order[0 if missing_first else missing - first] = missing
    return missing - first + 1


@inlined
def _order_categories(
    table: Floats, first: int, last: int, column: int, whole: Floats, order: Ints, keys: Floats
) -> int:
    """Insertion sort of the bins that hold rows, by a mean that is drawn towards the overall one."""
    size = 0
    for place in range(first, last + 1):
        if table[place, 0] > 0:
            key = (table[place, column] - table[place, 0] * whole[column] / whole[0]) / (
                table[place, 0] + _FEWEST_IN_A_CATEGORY
            )
            hole = size
            while hole > 0 and keys[hole - 1] > key:
                order[hole], keys[hole] = order[hole - 1], keys[hole - 1]
                hole -= 1
            order[hole], keys[hole] = place, key
            size += 1
    return size
