"""A binary tree as one flat array of nodes. Node 0 is the root, and children follow their parents.

A row is a vector of floats: a category is its code, and a missing value is NaN.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints, Records
from tactful.core.compiled import in_place, inlined

LEAF = -1
CATEGORY_CODES = 256
NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("feature", np.int32),
        ("left", np.int32),
        ("right", np.int32),
        ("missing_left", np.bool_),
        ("is_category", np.bool_),
        ("members", np.uint8, (CATEGORY_CODES // 8,)),
    ],
    align=True,
)


@dataclass(frozen=True)
class Split:
    """Sends left the numbers up to and including `threshold` or, given `members`, those category codes."""

    feature: int
    threshold: float = 0.0
    members: tuple[int, ...] | None = None
    missing_left: bool = False


@lru_cache(maxsize=1024)
def _bits(members: tuple[int, ...]) -> Ints:
    flags = np.zeros(CATEGORY_CODES, np.bool_)
    flags[list(members)] = True
    return np.packbits(flags, bitorder="little")


def make_nodes(splits: Iterable[Split | None], first_child: int = 1) -> Records:
    """A node for each split, and a leaf for each None. Each split has the next two free places for its children."""
    children, fields = count(first_child), []
    for split in splits:
        if split is None:
            fields.append((0.0, LEAF, 0, 0, False, False, _bits(())))
        else:
            kind = (split.missing_left, split.members is not None, _bits(split.members or ()))
            fields.append((split.threshold, split.feature, next(children), next(children), *kind))
    return np.array(fields, NODE)


def single_leaf() -> Records:
    return make_nodes([None])


def split_leaf(nodes: Records, leaf: int, split: Split) -> Records:
    """A copy of the tree in which `leaf` has two children: the last two nodes, left then right."""
    added = make_nodes([split, None, None], len(nodes))
    grown = np.empty(len(nodes) + 2, NODE)
    grown[:-2], grown[-2:], grown[leaf] = nodes, added[1:], added[0]
    return grown


def split_at(nodes: Records, index: int) -> Split:
    node = nodes[index]
    members = tuple(np.flatnonzero(np.unpackbits(node["members"], bitorder="little")).tolist())
    return Split(
        int(node["feature"]),
        float(node["threshold"]),
        members if node["is_category"] else None,
        bool(node["missing_left"]),
    )


def paths(nodes: Records, index: int = 0) -> Iterator[tuple[int, list[tuple[int, bool]]]]:
    """Each leaf, left to right, with the (node, went left) steps that lead to it."""
    if nodes[index]["feature"] == LEAF:
        yield index, []
        return
    for side in ("left", "right"):
        for leaf, steps in paths(nodes, int(nodes[index][side])):
            yield leaf, [(index, side == "left"), *steps]


@inlined
def goes_left(nodes: Records, index: int, value: float) -> bool:
    node = nodes[index]
    if np.isnan(value):
        return bool(node["missing_left"])
    if node["is_category"]:
        code = int(value)
        return 0 <= code < CATEGORY_CODES and (node["members"][code >> 3] >> (code & 7)) & 1 == 1
    return bool(value <= node["threshold"])


@inlined
def leaf_of(nodes: Records, row: Floats, root: int = 0) -> int:
    """The index of the leaf that `row` reaches."""
    index: Any = np.int64(root)  # One type throughout, or `goes_left` would be compiled for each.
    while nodes[index]["feature"] != LEAF:
        node = nodes[index]
        index = node["left"] if goes_left(nodes, index, row[node["feature"]]) else node["right"]
    return int(index)


@in_place
def _find_leaves(leaves: Ints, nodes: Records, rows: Floats) -> None:
    for index in range(len(rows)):
        leaves[index] = leaf_of(nodes, rows[index], 0)


def leaves_of(nodes: Records, rows: Floats) -> Ints:
    leaves = np.empty(len(rows), np.int32)
    _find_leaves(leaves, nodes, rows)
    return leaves


def on_side(split: Split, left: bool, rows: Floats) -> Flags:
    return np.asarray((leaves_of(make_nodes([split, None, None]), rows) == 1) == left)


@in_place
def _deal(left: Ints, right: Ints, nodes: Records, index: int, rows: Floats, chosen: Ints) -> int:
    feature, lefts = nodes[index]["feature"], 0
    for seen in range(len(chosen)):
        left[lefts] = right[seen - lefts] = chosen[seen]
        lefts += goes_left(nodes, index, rows[chosen[seen], feature])
    return lefts


def partition(nodes: Records, index: int, rows: Floats, chosen: Ints) -> tuple[Ints, Ints]:
    """The `chosen` row numbers that go left at a node, and those that go right."""
    left, right = np.empty_like(chosen), np.empty_like(chosen)
    lefts = _deal(left, right, nodes, index, rows, chosen)
    return left[:lefts], right[: len(chosen) - lefts]
