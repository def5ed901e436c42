"""A log's available rows as draws of an action, with what the guards work out once for all columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.study.log import Log

_MOST_ROWS = 40_000
_MOST_CELLS = 1_000_000
_FEW_ACTIONS = 4
_MOST_PERIODS = 16
_ROWS_A_PERIOD = 250
_PRIOR_ROWS = 10
"""A rate from a handful of rows would explain any association away, so it is drawn towards the overall one."""


@dataclass(frozen=True, eq=False)
class Coin:
    """One action against all the others."""

    taken: Flags
    chance: Floats

    @cached_property
    def variance(self) -> Floats:
        return self.chance * (1 - self.chance)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(self.chance.min()), float(self.chance.max())

    @property
    def step(self) -> float:
        """The furthest that a draw can fall from its chance."""
        return max(1 - self.extremes[0], self.extremes[1])

    def recalibrated(self, periods: Ints | int = 0) -> "Coin":
        """With the rate that was really drawn, in each period and each twentieth of the range of probabilities."""
        strata = periods * 21 + (self.chance * 20 + 1e-9).astype(np.int64)
        excess = self.taken - self.chance
        drift = (np.bincount(strata, excess) + _PRIOR_ROWS * excess.mean()) / (np.bincount(strata) + _PRIOR_ROWS)
        return Coin(self.taken, np.clip(self.chance + drift[strata], 1e-9, 1 - 1e-9))


@dataclass(frozen=True, eq=False)
class Draws:
    log: Log
    rows: Ints

    def of(self, values: Floats) -> Floats:
        return values if len(self.rows) == len(values) else values[self.rows]

    @property
    def action_count(self) -> int:
        return len(self.log.actions)

    @cached_property
    def action(self) -> Ints:
        return self.log.action[self.rows]

    @cached_property
    def propensity(self) -> Floats:
        return self.of(self.log.propensity)

    @cached_property
    def commonest(self) -> int:
        return int(np.bincount(self.action).argmax())

    @cached_property
    def person(self) -> Ints:
        return np.repeat(np.arange(self.log.people), np.diff(np.searchsorted(self.rows, self.log.starts)))

    @cached_property
    def period(self) -> Ints:
        """Equal stretches of the study, by each person's count of decision points."""
        point = self.rows - self.log.starts[self.person]
        periods = np.clip(len(point) // _ROWS_A_PERIOD, 1, _MOST_PERIODS)
        return np.asarray(point * periods // (point.max() + 1))

    @cached_property
    def whole(self) -> "Draws | None":
        """Every available row, where these are a sample."""
        rows = np.flatnonzero(self.log.available)
        return Draws(self.log, rows) if len(rows) > len(self.rows) else None

    @cached_property
    def _fixed_probabilities(self) -> Floats | None:
        """If each action was always taken with one propensity and those make 1, they are the probabilities."""
        fixed = np.zeros(self.action_count)
        fixed[self.action] = self.propensity
        return fixed if abs(fixed.sum() - 1) < 1e-6 and np.array_equal(fixed[self.action], self.propensity) else None

    @property
    def knows_probabilities(self) -> bool:
        return self.log.probabilities is not None or self._fixed_probabilities is not None

    def coin(self, action: int) -> Coin:
        if self.log.probabilities is not None:
            return Coin(self.action == action, np.ascontiguousarray(self.of(self.log.probabilities[:, action])))
        assert self._fixed_probabilities is not None
        return Coin(self.action == action, np.full(len(self.rows), self._fixed_probabilities[action]))

    @cached_property
    def coins(self) -> dict[int, Coin]:
        """By action. Of two actions one says it all."""
        return {action: self.coin(action) for action in range(int(self.action_count == 2), self.action_count)}

    @cached_property
    def main_coins(self) -> dict[int, Coin]:
        """For the costlier tests. Among many actions the commonest, which is usually rest, stands for all."""
        return self.coins if self.action_count <= _FEW_ACTIONS else {self.commonest: self.coin(self.commonest)}


def draws_of(log: Log) -> Draws:
    """A sample of the available rows, large enough to show anything gross."""
    rows = np.flatnonzero(log.available)
    most = min(_MOST_ROWS, max(10_000, _MOST_CELLS // len(log.actions)))
    if len(rows) > most:
        rows = rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
    return Draws(log, rows)
