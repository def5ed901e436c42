"""Features cut into a few bins, and the sums of any values over those bins."""

from typing import NamedTuple

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.core.compiled import in_place, in_threads
from tactful.trees.rounding import roundest
from tactful.trees.tree import CATEGORY_CODES, Split

_MOST_EDGES = 63
_SAMPLE = 20_000
_BATCH = 65_536


class Bins(NamedTuple):
    slots: Ints
    """Where each binned feature lies in a row."""
    is_category: Flags
    edges: Floats
    """Features × 64, padded with infinity. A number's bin is how many edges lie below it."""
    offsets: Ints
    """Feature f has the bins from offsets[f] up to offsets[f + 1]; the last of them holds its missing values."""
    codes: Ints
    """Rows × features."""

    def split(self, feature: int, goes_left: Flags) -> Split:
        """The split that sends left the flagged ones among all the features' bins."""
        flags = goes_left[self.offsets[feature] : self.offsets[feature + 1]]
        slot, known = int(self.slots[feature]), np.flatnonzero(flags[:-1])
        if self.is_category[feature]:
            return Split(slot, members=tuple(known.tolist()), missing_left=bool(flags[-1]))
        return Split(slot, float(self.edges[feature, known[-1]]), missing_left=bool(flags[-1]))


def make_bins(rows: Floats, slots: list[int], categories: list[int]) -> Bins:
    """`categories` gives each slot's number of labels, or 0 for a number."""
    sample = rows[:: 1 + len(rows) // _SAMPLE | 1]
    count = int(np.clip(np.sqrt(len(rows)), 32, _MOST_EDGES + 1) if len(rows) > _SAMPLE else 32)
    edges = np.full((len(slots), _MOST_EDGES + 1), np.inf)
    sizes = []
    for feature, (slot, labels) in enumerate(zip(slots, categories, strict=True)):
        values = sample[:, slot]
        found = [] if labels else _find_edges(np.sort(values[np.isfinite(values)]), count)
        edges[feature, : len(found)] = found
        sizes.append(min(labels, CATEGORY_CODES - 1) + 1 if labels else len(found) + 2)
    offsets = np.cumsum([0, *sizes])
    codes = np.empty((len(rows), len(slots)), np.uint8)
    bins = Bins(np.array(slots, np.int64), np.array(categories, np.int64) > 0, edges, offsets, codes)
    batches = [slice(start, start + _BATCH) for start in range(0, len(rows), _BATCH)]
    in_threads(lambda batch: _encode(rows[batch], *bins[:-1], codes[batch]), batches)
    return bins


def _find_edges(ordered: Floats, count: int) -> list[float]:
    """Round numbers near the quantiles; with few distinct values, one between each two."""
    lows = steps = np.flatnonzero(ordered[1:] != ordered[:-1])
    highs = lows + 1
    if len(steps) > _MOST_EDGES:
        places = np.arange(1, count)
        firsts = np.searchsorted(steps, (places - 0.45) / count * len(ordered))
        lows = steps[firsts[firsts < len(steps)]]
        highs = np.maximum(lows + 1, ((places[: len(lows)] + 0.45) / count * len(ordered)).astype(np.int64))
    edges: list[float] = []
    for edge in map(roundest, ordered[lows].tolist(), ordered[highs].tolist()):
        if not edges or edge > edges[-1]:
            edges.append(edge)
    return edges


@in_place
def _encode(rows: Floats, slots: Ints, is_category: Flags, edges: Floats, offsets: Ints, codes: Ints) -> None:
    for index in range(len(rows)):
        for feature in range(len(slots)):
            value, missing = rows[index, slots[feature]], offsets[feature + 1] - offsets[feature] - 1
            if np.isnan(value):
                code = missing
            elif is_category[feature]:
                code = min(int(value), missing)
            else:
                code = 0
                for level in range(5, -1, -1):
                    code += (edges[feature, np.uint64(code + (1 << level) - 1)] < value) << level
            codes[index, feature] = code


@in_place
def _add_up(sums: Floats, codes: Ints, offsets: Ints, chosen: Ints, values: Floats) -> None:
    for place in range(len(chosen)):
        row = np.uint64(chosen[place])
        for feature in range(codes.shape[1]):
            target = np.uint64(offsets[feature] + codes[row, feature])
            if values.shape[1] == 3:  # The commonest width; unrolled, it is twice as quick.
                sums[target, 0] += values[place, 0]
                sums[target, 1] += values[place, 1]
                sums[target, 2] += values[place, 2]
            else:
                for column in range(values.shape[1]):
                    sums[target, column] += values[place, column]


def histogram(bins: Bins, chosen: Ints, values: Floats) -> Floats:
    """Bins × columns: the sums of `values`, which has a row for each of the `chosen` row numbers."""
    values = np.ascontiguousarray(values, np.float64)

    def of_batch(start: int) -> Floats:
        sums, batch = np.zeros((bins.offsets[-1], values.shape[1])), slice(start, start + _BATCH)
        _add_up(sums, bins.codes, bins.offsets, chosen[batch], values[batch])
        return sums

    parts = in_threads(of_batch, range(0, max(1, len(chosen)), _BATCH))
    return sum(parts[1:], parts[0])
