"""Step sizes and exploration rates that change as learning goes on."""

import math
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.extending import overload

from tactful.core.errors import InputError
from tactful.rl.jit.parts import INLINE, Part
from tactful.rl.settings import Setting, check_field, checked_count, checked_number


@dataclass(frozen=True)
class Schedule(Part, Setting):
    def at(self, now: Any, visits: float) -> float:
        raise NotImplementedError

    def extremes(self) -> tuple[float, float]:
        raise NotImplementedError


@dataclass(frozen=True)
class _Decay(Schedule):
    """From `start` to `end` over so many `steps` or `episodes`, and `end` from then on."""

    start: float
    end: float
    steps: int = 0
    episodes: int = 0

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            check_field(self, name, checked_number, 0)
        for name in ("steps", "episodes"):
            check_field(self, name, checked_count, 0)
        if bool(self.steps) == bool(self.episodes):
            raise InputError(f"Say how long {type(self).__name__} takes, with either steps= or episodes=.")

    def extremes(self) -> tuple[float, float]:
        return self.start, self.end

    def share_done(self, now: Any) -> float:
        return min(float(now["steps"] / self.steps if self.steps else now["episodes"] / self.episodes), 1.0)


@dataclass(frozen=True)
class LinearDecay(_Decay):
    """Moves from `start` to `end` by equal differences over so many `steps` or `episodes`, and stays there."""

    def at(self, now: Any, visits: float) -> float:
        done = self.share_done(now)
        return self.start * (1 - done) + self.end * done


@dataclass(frozen=True)
class ExponentialDecay(_Decay):
    """Moves from `start` to `end` by equal ratios over so many `steps` or `episodes`, and stays there."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.start, self.end) == 0:
            raise InputError("ExponentialDecay cannot start or end at 0. Use a small number, or LinearDecay.")

    def at(self, now: Any, visits: float) -> float:
        return self.start * math.exp(math.log(self.end / self.start) * self.share_done(now))


@dataclass(frozen=True)
class InverseVisits(Schedule):
    """1 / n^power. For a step size, n counts the visits to the weight being changed; otherwise, to the state."""

    power: float = 1.0

    def __post_init__(self) -> None:
        check_field(self, "power", checked_number, 0, 1)

    def extremes(self) -> tuple[float, float]:
        return 1.0, 1.0

    def at(self, now: Any, visits: float) -> float:
        return 1 / max(visits, 1.0) if self.power == 1 else math.pow(max(visits, 1.0), -self.power)


Rate = float | Schedule


def checked_rate(name: str, rate: Any, high: float) -> Rate:
    if not isinstance(rate, Schedule):
        return checked_number(name, rate, 0, high)
    for extreme in rate.extremes():
        checked_number(f"One end of the schedule for {name}", extreme, 0, high)
    return rate


def level(rate: Any, now: Any, visits: float) -> float:
    """A rate's present value."""
    return rate.at(now, visits) if isinstance(rate, Schedule) else rate


@overload(level, strict=False, jit_options=INLINE)  # type: ignore[untyped-decorator]
def _compile_level(rate: Any, now: Any, visits: Any) -> Any:
    if isinstance(rate, types.Float):
        return lambda rate, now, visits: rate
    return lambda rate, now, visits: rate.at(now, visits)
