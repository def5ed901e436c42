"""Does earlier history predict the next state or reward, given the present state and action?

Each outcome y (the reward; each column of the next context) is modelled as a level of the person's own, plus curves in
the present x, plus an error. A lag z is scored against those errors. Taking out a person's mean would mix later errors
into z, and find dependence in any short record (Nickell 1981). So z and x are measured from their means so far, and y
from its mean from now on (Arellano and Bover 1995): the score then has mean zero however short the records.
The p-value is Šidák's for the largest of all the scores.
"""

import math
from typing import NamedTuple

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.evaluation.markov_design import MarkovDesign, make_design
from tactful.state.features import Feature
from tactful.state.points import Points

LEVEL = 0.05
_MOST_LAGS = 4
_FEWEST_SPARE_ROWS = 20
_MISFIT = 0.012
"""The partial correlation that fitted curves leave by their own error, however long the log."""
_RIDGE = 1e-4
_LEAST_VARIANCE = 1e-4
"""What varies less than this, on scales of about 1, is fixed by the present."""


class Markov(NamedTuple):
    p: float | None
    """None where the log is too short to test."""
    lags: tuple[Feature, ...] = ()
    """What would mend a failure, the most useful first. Empty unless p is under `LEVEL`."""
    mended: bool = True
    """Whether the test passes once those lags are part of the present."""
    people: int = 0
    decisions: int = 0
    """How much of the log was tested."""


def markov_test(points: Points) -> Markov:
    design = make_design(points)
    panels = [panel for panel in _panels(design) if panel.spare >= _FEWEST_SPARE_ROWS] if design else []
    if not panels:
        return Markov(None)
    lags: list[Feature] = []
    p_values = first = _p_values(panels, lags)
    while (failing := [lag for lag in p_values if p_values[lag][0] < LEVEL]) and len(lags) < _MOST_LAGS:
        # A past reward often only echoes a past context or nudge, and an app need not record rewards.
        lags.append(max(failing, key=lambda lag: p_values[lag][1] / (1.5 if lag.needs_rewards else 1)))
        p_values = _p_values(panels, lags)
    largest = max(panels, key=lambda panel: panel.rows)
    p = min((p for p, _ in first.values()), default=None)
    return Markov(p, tuple(lags), not failing, largest.people, largest.rows)


def _p_values(panels: list["_Panel"], known: list[Feature]) -> dict[Feature, tuple[float, float]]:
    """For each further lag, the chance that any score is as large as its largest, and that score."""
    largest: dict[Feature, float] = {}
    tests = 0
    for panel in panels:
        for feature, scores in panel.scores(known):
            tests += int(np.count_nonzero(scores))
            largest[feature] = max(largest.get(feature, 0.0), float(scores.max()))
    return {
        feature: (-math.expm1(tests * math.log1p(-min(math.erfc(score / math.sqrt(2)), 1 - 1e-16))), score)
        for feature, score in largest.items()
        if score
    }


def _panels(design: MarkovDesign) -> list["_Panel"]:
    rewarded, continued = design.follows & ~np.isnan(design.reward), design.follows & design.has_next
    both = rewarded & continued
    groups = [(rewarded, [design.reward]), (continued, design.next_context)]
    if both.sum() >= 0.9 * max(rewarded.sum(), continued.sum()):
        groups = [(both, [design.reward, *design.next_context])]
    return [_Panel(design, kept, outcomes) for kept, outcomes in groups if outcomes and kept.any()]


class _Panel:
    """The rows at which some outcomes are known. Matrices are variables × rows."""

    def __init__(self, design: MarkovDesign, kept: Flags, outcomes: list[Floats]) -> None:
        records = _RunningSums(design.person[kept])
        self.people, self.rows = len(records.starts), int(kept.sum())
        self._present = len(design.timing) + len(design.present) + len(design.moderators) * len(design.actions)
        self.spare = self.rows - 2 * self.people - self._present

        def stacked(variables: list[Floats]) -> Floats:
            return np.array(variables, np.float32).reshape(-1, len(kept)).compress(kept, axis=1)

        def with_actions(variables: list[Floats]) -> list[Floats]:
            # Measured from the person's own mean, or they would stand in for how much that person responds.
            changes = records.from_past(stacked(variables))
            return [changes * taken for taken in stacked(design.actions)]

        moderating = [lag for lag in design.lags if lag.moderates]
        self._features = [lag.feature for lag in [*design.lags, *moderating * len(design.actions)]]
        present = [stacked([*design.timing, *design.present]), *with_actions(design.moderators)]
        lags = [stacked([lag.values for lag in design.lags]), *with_actions([lag.values for lag in moderating])]
        self._variables = records.centred(np.vstack([*present, *lags]))
        self._outcomes = records.centred(stacked(outcomes))
        self._weights = records.onto_future(records.from_past(self._variables))
        self._weights[: len(design.timing)] = self._variables[: len(design.timing)]
        self._moments = (self._weights @ self._variables.T).astype(np.float64)
        self._moments[np.diag_indices(len(self._moments))] += _RIDGE * self.rows

    def scores(self, known: list[Feature]) -> list[tuple[Feature, Floats]]:
        """Each other lag's absolute z-score for each outcome; zero where either is fixed by the present."""
        given = np.array([True] * self._present + [feature in known for feature in self._features])
        inverse = np.linalg.inv(self._moments[np.ix_(given, given)])
        slopes = np.zeros((len(self._outcomes), len(given)), np.float32)
        slopes[:, given] = (inverse @ (self._weights @ self._outcomes.T)[given]).T
        errors = self._outcomes - slopes @ self._variables
        mixing = np.eye(len(given), dtype=np.float32)[~given]
        mixing[:, given] = -self._moments[np.ix_(~given, given)] @ inverse
        weights = mixing @ self._weights
        sums = weights @ errors.T
        weights, errors = np.square(weights), np.square(errors)
        lag_size, error_size = weights.mean(axis=1)[:, None], errors.mean(axis=1)
        even = self.rows * lag_size * error_size
        # The robust variance alone is too small where rare events happen not to coincide.
        variance = np.maximum(weights @ errors.T, even) * self.rows / (self.spare + self.people)
        varies = np.minimum(lag_size, error_size) > _LEAST_VARIANCE
        scores = varies * np.abs(sums) / np.sqrt(variance + _MISFIT**2 * self.rows * even + 1e-30)
        return list(zip((feature for feature in self._features if feature not in known), scores, strict=True))


class _RunningSums:
    """Sums along each person's rows."""

    def __init__(self, person: Ints) -> None:
        _, self.starts, self._lengths = np.unique(person, return_index=True, return_counts=True)
        earlier = np.arange(len(person)) - np.repeat(self.starts, self._lengths)
        self._per_row_so_far = (1 / (earlier + 1)).astype(np.float32)
        self._per_row_left = (1 / (np.repeat(self._lengths, self._lengths) - earlier)).astype(np.float32)

    def centred(self, values: Floats) -> Floats:
        means = np.add.reduceat(values, self.starts, axis=1) / self._lengths.astype(np.float32)
        return np.asarray(values - np.repeat(means, self._lengths, axis=1))

    def from_past(self, values: Floats) -> Floats:
        return values - self._running_sums(values.copy()) * self._per_row_so_far

    def onto_future(self, values: Floats) -> Floats:
        """Weights w for which Σ w·y = Σ values·(y − the mean of y from that row on)."""
        return values - self._running_sums(values * self._per_row_left)

    def _running_sums(self, values: Floats) -> Floats:
        """Overwrites `values`."""
        values[:, self.starts[1:]] -= np.add.reduceat(values, self.starts, axis=1)[:, :-1]
        return np.cumsum(values, axis=1, out=values)
