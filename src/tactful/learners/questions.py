"""Which questions are worth putting: those whose answers change a nudge's effect beyond what is known without them."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from tactful.core.arrays import Flags, Floats, Ints
from tactful.models.sample import Sample, bins_for
from tactful.policy.tree import Tree, fork_at, forks, grafted, reaching
from tactful.study.answers import in_components_of
from tactful.study.log import Column, Log
from tactful.trees.binning import histogram
from tactful.trees.splitting import GAIN, best_splits
from tactful.trees.tree import on_side

CLEAR, HINT = 0.001, 0.02
"""For each question at each refit. A false hint costs only some asking, until the next one."""
_STRETCH, _STARTS = 200, 12
_ENOUGH_ANSWERS = 500
_ROWS_A_TERM = 5
_MOST_ROWS = 20_000
_MOST_LABELS = 12
_SAME = 0.95
"""A sensor does as well as a question if it sends this share of the decisions the same way."""


class QuestionChoice(NamedTuple):
    useful: list[str]
    """Those to learn with."""
    doubtful: list[str]
    """Those that need more answers: there is a hint of them, or they have only begun to matter."""
    rows: Flags
    """Those to learn from. They are chosen by their time and by the draw, and never by their context."""


def choose_questions(log: Log, kept: Collection[str] = ()) -> QuestionChoice:
    """Forward selection, from those that are `kept`. Each is tested on all its answers, and on the latest."""
    assert log.asking is not None
    unasked, columns = log.asking.unasked, {column.name: _terms(column) for column in log.context}
    answers_to = {column.name: column.values for column in log.context}
    in_time = np.argsort(np.arange(len(log)) if log.instant is None else log.instant, kind="stable")
    usable, useful, doubtful = in_time[log.usable[in_time]], [name for name in unasked if name in kept], list[str]()

    def chance(name: str, rows: Ints) -> float:
        known = [terms for other, terms in columns.items() if other not in unasked or name != other in useful]
        return _moderation(log, rows[~unasked[name][rows]][-_MOST_ROWS:], columns[name], known)

    windows = [usable[len(usable) - len(usable) // part :] for part in (1, 2, 4)]
    while others := [name for name in unasked if name not in useful]:
        found = sorted((len(windows) * min(chance(name, rows) for rows in windows), name) for name in others)
        if found[0][0] > CLEAR:
            doubtful = [name for p, name in found if p <= HINT]
            break
        useful.append(found[0][1])

    # A sudden change in the effect shows in all the rows, long before the random share can say what lies behind it.
    answers = min((~flags[windows[-1]]).sum() for flags in unasked.values())
    known = [terms for name, terms in columns.items() if name not in unasked or name in useful]
    if answers < _ENOUGH_ANSWERS and _sudden_change(log, usable[-_MOST_ROWS:], known) <= CLEAR:
        doubtful = [name for name in unasked if name not in useful]

    rows, unchosen = np.ones(len(log), bool), log.asking.drawn | log.asking.capped
    for name in useful:
        is_own = in_components_of(log, unasked[name] | ~np.isnan(answers_to[name]))
        # One that is clearest in the latest rows, and shows nothing before them, has begun to matter.
        p, start = min((chance(name, usable[at:]), at) for at in np.arange(_STARTS - 1) * len(usable) // _STARTS)
        if start and p <= CLEAR and chance(name, usable[:start]) > HINT:
            earlier = in_time[: in_time.tolist().index(usable[start])]
            rows[earlier] &= ~is_own[earlier]
            doubtful.append(name)
        # While the tree put a question on its own path only, the other answers can be filled in. While it did not put
        # it at all, that would water its effect down.
        for stretch in np.array_split(usable, max(1, len(usable) // _STRETCH)):
            led = stretch[~unchosen[stretch] & is_own[stretch]]
            rows[led] &= not unasked[name][led].all()
    return QuestionChoice(useful, doubtful, rows)


def _sudden_change(log: Log, rows: Ints, known: list[Floats]) -> float:
    """The p of a step in the effect late in these rows, which are in order of time, beyond a steady course."""
    time = np.zeros((len(log), 1))
    time[rows, 0] = np.linspace(0, 1, len(rows))
    return _moderation(log, rows, 1.0 * (time > [0.7, 0.8, 0.9]), [*known, time])


def _terms(column: Column) -> Floats:
    """Rows × terms: a line and a few steps, or the commonest labels; and whether there is a gap."""
    values, gaps = column.values, np.isnan(column.values)
    known = values[~gaps]
    if not len(known):
        return np.empty((len(values), 0))
    if column.labels is not None:
        terms = [values == code for code in np.argsort(-np.bincount(known.astype(np.int64)))[:_MOST_LABELS]]
    else:
        line = np.nan_to_num((values - known.mean()) / (known.std() or 1.0)).clip(-3, 3)
        terms = [line, *(values > edge for edge in np.unique(np.quantile(known, [0.2, 0.4, 0.6, 0.8], method="lower")))]
    return np.column_stack([*terms, gaps]).astype(np.float64)


def _moderation(log: Log, rows: Ints, terms: Floats, known: list[Floats]) -> float:
    """The Bonferroni p of the best of robust score tests, one for each nudge and term, with actions centred."""
    assert log.probabilities is not None
    chances = []
    for action in set(range(len(log.actions))) - {max(log.rest, 0)}:
        own = rows[(log.probabilities[rows, action] > 0) & (log.probabilities[rows, action] < 1)]
        given = np.column_stack([np.ones(len(own)), *(one[own] for one in known)])
        if len(own) < _ROWS_A_TERM * (2 * given.shape[1] + terms.shape[1]):
            continue
        centred = ((log.action[own] == action) - log.probabilities[own, action])[:, None]
        design, tested = np.hstack([given, terms[own], centred * given]), centred * terms[own]
        targets = np.column_stack([log.reward[own], tested])
        left = targets - design @ np.linalg.lstsq(design.T @ design, design.T @ targets, rcond=1e-10)[0]
        is_new = (left[:, 1:] ** 2).sum(axis=0) > 1e-6 * len(own)
        scores = left[:, 1:][:, is_new] * left[:, :1]
        chances += (2 * ndtr(-np.abs(scores.sum(axis=0)) / np.sqrt((scores**2).sum(axis=0) + 1e-300))).tolist()
    return float(min(chances) * len(chances)) if chances else 1.0


def prefer_sensors(sample: Sample, tree: Tree) -> Tree:
    """With a sensor's column in place of each question that it can stand in for."""
    assert sample.asking is not None
    context, rows = sample.layout.context, sample.rows[sample.usable_rows]
    sensors = [slot for name, slot in context.items() if name not in sample.asking.shares]
    for place, fork in forks(tree) if sensors else ():
        own = rows[reaching(tree, rows)[place]]
        if fork.split.feature in sensors or fork.split.feature not in context.values() or len(own) < 2:
            continue
        left, bins = on_side(fork.split, True, own), bins_for(sample, own, sensors)
        table = histogram(bins, np.arange(len(own)), np.column_stack([np.ones(len(own)), left, ~left]))
        merits, goes_left = best_splits(table, bins.offsets, bins.is_category, 1.0, GAIN)
        if merits.max() <= 0:
            continue
        split = bins.split(int(merits.argmax()), goes_left)
        sides = on_side(split, True, own)
        # On each side, so that a split that sets few apart is not matched by one that sets none apart.
        same = [float(np.mean(sides[left == side] == side)) for side in (True, False)]
        fork = fork_at(tree, place)
        if min(same) >= _SAME:
            tree = grafted(tree, place, replace(fork, split=split))
        elif max(same) <= 1 - _SAME:
            tree = grafted(tree, place, replace(fork, split=split, left=fork.right, right=fork.left))
    return tree
