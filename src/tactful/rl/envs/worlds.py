"""Compiled worlds: any finite MDP, and Gymnasium's CartPole, MountainCar and Blackjack.

Those three draw the same random numbers in the same order as Gymnasium does, so one seed gives one run in both.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from tactful.core.arrays import Flags, Floats, Ints, Records
from tactful.core.compiled import inlined
from tactful.core.errors import InputError
from tactful.rl.jit.parts import Part, constant
from tactful.rl.planning.mdp import MDP

StepResult = tuple[float, bool, bool]  # reward, terminated, truncated
_EVERY_ACTION = np.ones(8, np.bool_)  # A constant, so that tests of it are compiled away.


@dataclass(frozen=True, eq=False)
class CompiledWorld(Part):
    state: Any

    def reset(self, rng: Generator) -> None:
        raise NotImplementedError

    def act(self, action: int, rng: Generator) -> StepResult:
        raise NotImplementedError

    def observation(self) -> Any:
        return self.state

    def permitted(self) -> Flags:
        """Which actions are allowed now. Flags past the last action mean nothing."""
        return _EVERY_ACTION


_BRANCH = np.dtype([("reward", "f8"), ("terminates", "?"), ("uncertain", "?")])
_ODDS = np.dtype([("up_to", "f8"), ("others", "u4"), ("more", "u4")])


@dataclass(frozen=True, eq=False)
class Tabular(CompiledWorld):
    """Entry s·A + a of each table is that pair's first outcome, so that a certain one needs no search.

    Its `more` other outcomes start at entry `others`, and `up_to` is the cumulative probability. There are three
    tables so that what every step waits for stays in the processor's cache.
    """

    masks: Flags
    masked: int
    actions: int
    next_states: Ints
    branches: Records
    odds: Records
    starts: Ints
    starts_up_to: Floats
    guesses: Ints  # Where to begin the search for a start, by the leading part of the draw.

    @classmethod
    def of(cls, mdp: MDP, masks: Flags) -> "Tabular":
        starts = np.flatnonzero((mdp.start > 0) & ~mdp.terminal)
        if not starts.size:
            raise InputError("Every episode starts in a terminal state, so there is nothing to learn. Check start=.")
        up_to = np.cumsum(mdp.start[starts])
        up_to /= up_to[-1]
        guesses = np.searchsorted(up_to, np.arange(len(starts)) / len(starts) + 1e-12)
        sizes = constant(mdp.actions > len(_EVERY_ACTION) or not masks.all()), constant(mdp.actions)
        return cls(np.zeros(1, np.int64), masks, *sizes, *_tables(mdp), starts, up_to, guesses)

    def reset(self, rng: Generator) -> None:
        drawn = rng.random()
        start = self.guesses[int(drawn * len(self.starts))]
        while self.starts_up_to[start] <= drawn:
            start += 1
        self.state[0] = self.starts[start]

    def act(self, action: int, rng: Generator) -> StepResult:
        index = np.uint32(self.state[0] * self.actions + action)
        if self.branches[index]["uncertain"]:
            first = self.odds[index]
            drawn, other, span = rng.random(), first["others"], np.int64(first["more"])
            while span > 1:  # Bisection, with no branch that depends on the draw.
                half = span >> 1
                other = np.uint32(other + half * (self.odds[np.uint32(other + half - 1)]["up_to"] <= drawn))
                span -= half
            index = other if first["up_to"] <= drawn else index
        self.state[0], branch = self.next_states[index], self.branches[index]
        return branch["reward"], branch["terminates"], False

    def observation(self) -> Any:
        return (self.state[0],)

    def permitted(self) -> Flags:
        return self.masks[np.uint32(self.state[0])] if self.masked else _EVERY_ACTION


def _tables(mdp: MDP) -> tuple[Ints, Records, Records]:
    outcomes, counts = mdp.outcomes, np.diff(mdp.outcomes.offsets)
    firsts, pairs = outcomes.offsets[:-1], np.arange(len(counts))
    more = np.maximum(counts - 1, 0)
    others = len(counts) + np.cumsum(more) - more
    rank = np.arange(len(outcomes.rewards)) - outcomes.spread(firsts)
    places = np.where(rank == 0, outcomes.spread(pairs), outcomes.spread(others) + rank - 1)
    running = np.concatenate(([0], np.cumsum(outcomes.probabilities)))
    next_states, branches, odds = (np.zeros(len(counts) + more.sum(), kind) for kind in (np.uint32, _BRANCH, _ODDS))
    branches["uncertain"][pairs], odds["more"][pairs], odds["others"][pairs] = more > 0, more, others
    odds["up_to"][places] = running[1:] - outcomes.spread(running[firsts])
    branches["reward"][places], next_states[places] = outcomes.rewards, outcomes.next_states
    branches["terminates"][places] = outcomes.terminates
    return next_states, branches, odds


@inlined
def _single(value: float) -> float:
    """Gymnasium shows in single precision a state that it keeps in double."""
    return float(np.float64(np.float32(value)))


@dataclass(frozen=True, eq=False)
class CartPole(CompiledWorld):
    """Barto, Sutton and Anderson (1983): a 0.1 kg pole, 1 m long, on a 1 kg cart that is pushed with 10 N."""

    def reset(self, rng: Generator) -> None:
        for axis in range(4):
            self.state[axis] = rng.uniform(-0.05, 0.05)

    def act(self, action: int, rng: Generator) -> StepResult:
        state, tick, mass, moment = self.state, 0.02, 1.1, 0.05
        speed, spin, sine, cosine = state[1], state[3], math.sin(state[2]), math.cos(state[2])
        shove = ((10.0 if action == 1 else -10.0) + moment * spin**2 * sine) / mass
        turning = (9.8 * sine - cosine * shove) / (0.5 * (4 / 3 - 0.1 * cosine**2 / mass))
        state[0] += tick * speed
        state[1] += tick * (shove - moment * turning * cosine / mass)
        state[2] += tick * spin
        state[3] += tick * turning
        return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > 12 * 2 * math.pi / 360, False

    def observation(self) -> Any:
        return _single(self.state[0]), _single(self.state[1]), _single(self.state[2]), _single(self.state[3])


@dataclass(frozen=True, eq=False)
class MountainCar(CompiledWorld):
    """Sutton and Barto, Example 10.1."""

    def reset(self, rng: Generator) -> None:
        self.state[0], self.state[1] = rng.uniform(-0.6, -0.4), 0.0

    def act(self, action: int, rng: Generator) -> StepResult:
        speed = self.state[1] + ((action - 1) * 0.001 - 0.0025 * math.cos(3 * self.state[0]))
        speed = min(max(speed, -0.07), 0.07)
        place = min(max(self.state[0] + speed, -1.2), 0.6)
        self.state[0], self.state[1] = place, 0.0 if place == -1.2 and speed < 0 else speed
        return -1.0, place >= 0.5 and speed >= 0, False

    def observation(self) -> Any:
        return _single(self.state[0]), _single(self.state[1])


_PLAYER, _DEALER = 0, 1
_SUM, _ACES, _CARDS, _FIRST = range(4)


@dataclass(frozen=True, eq=False)
class Blackjack(CompiledWorld):
    """Sutton and Barto, Example 5.1. The state has a row for each hand, with aces counted as 1 in its sum."""

    natural_wins: bool
    natural_pays: float

    def reset(self, rng: Generator) -> None:
        self.state[:] = 0
        for hand in (_DEALER, _DEALER, _PLAYER, _PLAYER):
            self.deal(hand, rng)
        rng.integers(0, 4)  # Gymnasium draws the suit and the face of the card that it shows.
        if self.state[_DEALER, _FIRST] == 10:
            rng.integers(0, 3)

    def act(self, action: int, rng: Generator) -> StepResult:
        if action == 1:
            self.deal(_PLAYER, rng)
            return (-1.0, True, False) if self.points(_PLAYER) > 21 else (0.0, False, False)
        while self.points(_DEALER) < 17:
            self.deal(_DEALER, rng)
        lead = self.points(_PLAYER) - (self.points(_DEALER) if self.points(_DEALER) <= 21 else 0)
        if self.is_natural(_PLAYER) and (lead > 0 or (self.natural_wins and not self.is_natural(_DEALER))):
            return self.natural_pays, True, False
        return float(np.sign(lead)), True, False

    def observation(self) -> Any:
        points = self.points(_PLAYER)
        return points, self.state[_DEALER, _FIRST], np.int64(points > self.state[_PLAYER, _SUM])

    def deal(self, hand: int, rng: Generator) -> None:
        card, held = min(rng.integers(0, 13) + 1, 10), self.state[hand]
        held[_FIRST] = held[_FIRST] if held[_CARDS] else card
        held[_SUM] += card
        held[_ACES] += card == 1
        held[_CARDS] += 1

    def points(self, hand: int) -> int:
        total = self.state[hand, _SUM]
        return int(total + 10 if self.state[hand, _ACES] and total <= 11 else total)

    def is_natural(self, hand: int) -> bool:
        return bool(self.state[hand, _CARDS] == 2 and self.points(hand) == 21)
