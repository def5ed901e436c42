"""A policy tree in a form that is easy to edit while it is being learned."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tactful.core.arrays import Floats, Ints, Records
from tactful.policy.compiled_tree import CompiledTree
from tactful.trees.tree import LEAF, Split, make_nodes, partition, split_at

Chances = tuple[float, ...]
Place = tuple[bool, ...]
"""The turns from the root to a node; True is left."""


@dataclass(frozen=True)
class Fork:
    split: Split
    left: "Tree"
    right: "Tree"


Tree = Fork | Chances


def certain(action: int, actions: int) -> Chances:
    return tuple(float(index == action) for index in range(actions))


def places(tree: Tree) -> Iterator[tuple[Place, Tree]]:
    """Every node, parents first."""
    pending: list[tuple[Place, Tree]] = [((), tree)]
    while pending:
        place, node = pending.pop()
        yield place, node
        if isinstance(node, Fork):
            pending += [((*place, False), node.right), ((*place, True), node.left)]


def forks(tree: Tree) -> list[tuple[Place, Fork]]:
    return [(place, node) for place, node in places(tree) if isinstance(node, Fork)]


def leaves(tree: Tree) -> list[tuple[Place, Chances]]:
    return [(place, node) for place, node in places(tree) if not isinstance(node, Fork)]


def route(tree: Tree, place: Place) -> list[tuple[Split, bool]]:
    """The splits on the way to a place, each with the side taken."""
    if not place or not isinstance(tree, Fork):
        return []
    return [(tree.split, place[0]), *route(tree.left if place[0] else tree.right, place[1:])]


def grafted(tree: Tree, place: Place, node: Tree) -> Tree:
    """The tree with `node` at `place`."""
    if not place or not isinstance(tree, Fork):
        return node
    if place[0]:
        return Fork(tree.split, grafted(tree.left, place[1:], node), tree.right)
    return Fork(tree.split, tree.left, grafted(tree.right, place[1:], node))


def fork_at(tree: Tree, place: Place) -> Fork:
    assert isinstance(tree, Fork)
    return fork_at(tree.left if place[0] else tree.right, place[1:]) if place else tree


def with_threshold(tree: Tree, place: Place, threshold: float) -> Tree:
    fork = fork_at(tree, place)
    return grafted(tree, place, Fork(replace(fork.split, threshold=float(threshold)), fork.left, fork.right))


def relabelled(tree: Tree, change: Callable[[Chances], Chances] = lambda chances: chances) -> Tree:
    """The tree with each leaf changed, and without the splits that then change nothing."""
    if not isinstance(tree, Fork):
        return change(tree)
    left, right = relabelled(tree.left, change), relabelled(tree.right, change)
    return left if left == right else Fork(tree.split, left, right)


def renumbered(tree: Tree, slots: Mapping[int, int]) -> Tree:
    """The tree over another layout."""
    if not isinstance(tree, Fork):
        return tree
    split = replace(tree.split, feature=slots[tree.split.feature])
    return Fork(split, renumbered(tree.left, slots), renumbered(tree.right, slots))


def prunings(tree: Tree) -> list[Tree]:
    """Each tree that has one fork replaced by one of its own sides."""
    return [relabelled(grafted(tree, place, side)) for place, fork in forks(tree) for side in (fork.left, fork.right)]


def compile_tree(tree: Tree) -> CompiledTree:
    pending = [tree]
    for node in pending:
        if isinstance(node, Fork):
            pending += [node.left, node.right]
    nodes = make_nodes(node.split if isinstance(node, Fork) else None for node in pending)
    blank = (0.0,) * len(next(node for node in pending if not isinstance(node, Fork)))
    return CompiledTree(nodes, np.array([blank if isinstance(node, Fork) else node for node in pending]))


def from_nodes(nodes: Records, chances: Mapping[int, Chances], index: int = 0) -> Tree:
    """`chances` has an entry for each leaf."""
    if nodes[index]["feature"] == LEAF:
        return chances[index]
    left, right = (from_nodes(nodes, chances, int(nodes[index][side])) for side in ("left", "right"))
    return Fork(split_at(nodes, index), left, right)


def from_compiled(compiled_tree: CompiledTree) -> Tree:
    return from_nodes(compiled_tree.nodes, dict(enumerate(map(tuple, compiled_tree.chances.tolist()))))


def slots_read(tree: Tree) -> set[int]:
    return {fork.split.feature for _, fork in forks(tree)}


def reaching(tree: Tree, rows: Floats) -> dict[Place, Ints]:
    """The numbers of the rows that reach each node."""
    members: dict[Place, Ints] = {(): np.arange(len(rows))}
    for place, fork in forks(tree):
        node = make_nodes([fork.split])
        members[(*place, True)], members[(*place, False)] = partition(node, 0, rows, members[place])
    return members
