"""The learner's random numbers, and its picks among actions."""

from dataclasses import dataclass

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.core.compiled import inlined
from tactful.core.mixing import mixed
from tactful.core.splitmix import STRIDE
from tactful.rl.jit.parts import Part, constant

# Added to a score by whether its action is allowed. A branch there would be mispredicted all the time.
_MASK_OFFSET = np.array([-np.inf, -0.0])
_FEW, _MOST_REMEMBERED = 8, 1 << 16


@inlined
def _larger(candidate: float, best: float) -> float:
    """One instruction, which `max` is not. A candidate that is NaN loses."""
    return candidate if candidate > best else best


@dataclass(frozen=True, eq=False)
class RandomSource(Part):
    """Unlike NumPy's generators, it costs nothing to pass in at each step."""

    counter: Ints
    actions: int

    @staticmethod
    def of(counter: Ints, states: int, actions: int) -> "RandomSource":
        if actions > _FEW:
            return RandomSource(counter, actions)
        rows = 1 << (min(states, _MOST_REMEMBERED) - 1).bit_length()
        return _FewActions(counter, constant(actions), np.zeros(rows, np.int64))

    def numerator(self) -> int:
        """Of a uniform draw, over 2⁵³."""
        self.counter[0] += STRIDE
        return int(np.int64(mixed(self.counter[0]) >> np.uint64(11)))

    def uniform(self) -> float:
        return float(self.numerator()) * 2.0**-53

    def happens(self, chance: float) -> bool:
        """Exactly `uniform() < chance`, but sooner."""
        return self.numerator() < int(np.ceil(chance * 2.0**53))

    def below(self, count: int) -> int:
        return int(self.uniform() * count)

    def weighted(self, chances: Floats) -> int:
        """An index drawn with these probabilities; never one whose probability is zero."""
        left, choice = self.uniform(), 0
        for index in range(self.actions):
            if chances[index] > 0:
                choice = index
                left -= chances[index]
                if left < 0:
                    break
        return choice

    def best(self, state: int, scores: Floats, allowed: Flags) -> int:
        """The allowed action with the highest score; each of several has the same chance."""
        top, second, choice = -np.inf, -np.inf, 0
        for action in range(self.actions):
            score = scores[action] + _MASK_OFFSET[np.uint8(allowed[action])]
            choice = max(choice, action * (score > top))
            second, top = _larger(score if score < top else top, second), _larger(score, top)
        return choice if top > second else self.among(scores, allowed, top)

    def among(self, scores: Floats, allowed: Flags, least: float) -> int:
        """Any allowed action whose score is not under `least`. Scores that have diverged to NaN still give one."""
        count = 0
        for action in range(self.actions):
            count += allowed[action] & (not scores[action] < least)
        skip, choice = self.below(count), 0
        for action in range(self.actions):
            skip -= allowed[action] & (not scores[action] < least)
            choice += skip >= 0
        return choice

    def highest(self, scores: Floats, allowed: Flags) -> float:
        top = -np.inf
        for action in range(self.actions):
            top = _larger(scores[action] + _MASK_OFFSET[np.uint8(allowed[action])], top)
        return top


def _packed_list(bits: int) -> int:
    """A set of actions in one word: a byte of their bits, a byte for their count, then four bits for each number."""
    members = [action for action in range(_FEW) if bits >> action & 1]
    return bits | len(members) << 8 | sum(action << 16 + 4 * place for place, action in enumerate(members))


_LISTS = np.array([_packed_list(bits) for bits in range(1 << _FEW)])


@dataclass(frozen=True, eq=False)
class _FewActions(RandomSource):
    """The same picks, sooner. It remembers each state's best actions, and checks them against the scores at every use.

    They seldom change, so the processor starts on the next step during the check, whereas it must wait for an argmax.
    No result depends on what is remembered, and states may share an entry.
    """

    _remembered: Ints

    def best(self, state: int, scores: Floats, allowed: Flags) -> int:
        bits = self.as_bits(scores, allowed, self.highest(scores, allowed))
        entry = np.uint32(state & (len(self._remembered) - 1))
        listed = self._remembered[entry]
        if listed & 255 != bits:
            listed = self._remembered[entry] = _LISTS[np.uint8(bits)]
        return self.drawn_from(listed) if listed >> 8 & 255 > 1 else int(listed >> 16)

    def among(self, scores: Floats, allowed: Flags, least: float) -> int:
        return self.drawn_from(_LISTS[np.uint8(self.as_bits(scores, allowed, least))])

    def as_bits(self, scores: Floats, allowed: Flags, least: float) -> int:
        bits = 0
        for action in range(self.actions):
            bits |= int(allowed[action] & (not scores[action] < least)) << action
        return bits

    def drawn_from(self, listed: int) -> int:
        return int(listed >> 16 + 4 * (self.numerator() * (listed >> 8 & 255) >> 53) & 15)
