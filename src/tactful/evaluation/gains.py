"""A gain with its uncertainty, by the jackknife over people."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from tactful.core.arrays import Floats, Ints


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Gain:
    estimate: float
    jackknife_deltas: Floats
    """How the estimate changes as each group of people is left out."""
    freedom: float
    extra_sd: float = 0.0
    """A standard deviation for what the jackknife cannot see."""

    @property
    def error(self) -> float:
        groups = len(self.jackknife_deltas)
        return float(np.sqrt((groups - 1) * self.jackknife_deltas.var() + self.extra_sd**2))

    @property
    def interval(self) -> Interval:
        """95%."""
        reach = float(stdtrit(self.freedom, 0.975)) * self.error
        return Interval(*map(float, (self.estimate, self.estimate - reach, self.estimate + reach)))

    def widened(self, *sds: float) -> "Gain":
        return replace(self, extra_sd=math.hypot(self.extra_sd, *sds))

    def __add__(self, other: "Gain") -> "Gain":
        """Both must be jackknifed over the same groups."""
        deltas, freedom = self.jackknife_deltas + other.jackknife_deltas, min(self.freedom, other.freedom)
        return Gain(self.estimate + other.estimate, deltas, freedom, self.extra_sd).widened(other.extra_sd)

    def __rmul__(self, factor: float) -> "Gain":
        scale = float(factor)
        return Gain(scale * self.estimate, scale * self.jackknife_deltas, self.freedom, abs(scale) * self.extra_sd)

    def __sub__(self, other: "Gain") -> "Gain":
        """What the jackknife cannot see counts as independent in the two, unless they are one and the same gain."""
        is_same = self.estimate == other.estimate and np.array_equal(self.jackknife_deltas, other.jackknife_deltas)
        return 0 * self if is_same and self.extra_sd == other.extra_sd else self + -1 * other


def left_out_ratios(sums: Floats, counts: Floats) -> Floats:
    """How the ratio of the totals changes without each group."""
    rest = counts.sum() - counts
    return np.asarray(
        np.where(rest > 0, (sums.sum() - sums) / np.maximum(rest, 1e-300) - sums.sum() / counts.sum(), 0.0)
    )


def effective_freedom(counts: Floats) -> float:
    """Degrees of freedom: one less than the groups if they are equal, and fewer where a few dominate."""
    return max(1.0, float(counts.sum() ** 2 / (counts @ counts)) - 1)


def mean_by_unit(values: Floats, unit: Ints) -> Gain | None:
    """The mean of some rows' values, where `unit` numbers each row's person. None with fewer than two people."""
    counts = np.bincount(unit).astype(np.float64)
    sums, counts = np.bincount(unit, values).astype(np.float64)[counts > 0], counts[counts > 0]
    if len(counts) < 2:
        return None
    return Gain(float(values.mean()), left_out_ratios(sums, counts), effective_freedom(counts))
