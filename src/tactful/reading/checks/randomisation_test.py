"""How far the actions in groups of rows depart from their logged probabilities.

If n actions were drawn with mean probability q, a share as far off as s has a chance of at most exp(−n·KL(s‖q))
(Hoeffding, 1963), whether or not the probabilities are equal. So n·KL, in nats, is the measure of surprise. Each
action is compared with its own probability, given all that came before it, so adaptive logs and contexts that
earlier actions moved are not surprising.
"""

from typing import NamedTuple

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.reading.checks.draws import Draws
from tactful.reading.checks.tail_bounds import divergence

DECISIVE = 14.0
"""Nats: less than one chance in a million."""
_NATS_A_GROUP = 1.5
"""Three times what each group adds by chance."""
_GROSS_ODDS = 1.4
_GROSS_SHARE = 0.02
_GROSS_EXCESS = 1.25
_STARK_ODDS = 4.0


class Tally(NamedTuple):
    """One action in each group of rows."""

    size: Floats
    share: Floats
    chance: Floats

    @property
    def surprise(self) -> Floats:
        return self.size * divergence(self.share, self.chance)

    @property
    def odds(self) -> Floats:
        """The factor between the observed and the logged odds, whichever is greater."""
        over, under = self.share * (1 - self.chance), self.chance * (1 - self.share)
        return np.maximum(over, under) / (np.minimum(over, under) + 1e-300)

    @property
    def gross(self) -> Flags:
        """Beyond the drift of a real trial."""
        apart = np.abs(self.share - self.chance) > _GROSS_SHARE
        return (apart & (self.odds > _GROSS_ODDS)) | (self.odds > _STARK_ODDS)

    def is_decisive(self, groups: Flags, tests: int) -> bool:
        """Whether these groups, together or one alone, are beyond chance after `tests` looks."""
        surprise, threshold = self.surprise[groups], DECISIVE + np.log(tests)
        together = surprise.sum() > threshold + _NATS_A_GROUP * len(self.size)
        return bool(together or surprise.max(initial=0) > threshold + np.log(len(self.size)))

    def is_stark(self, tests: int) -> bool:
        return self.is_decisive(self.odds > _STARK_ODDS, tests)


def tally(groups: Ints, taken: Flags, chances: Floats) -> Tally:
    count = np.bincount(groups).astype(float)
    filled = count > 0
    share, chance = (np.bincount(groups, values)[filled] / count[filled] for values in (taken, chances))
    return Tally(count[filled], share, chance)


def is_overdrawn(groups: Ints, draws: Draws, tests: int) -> bool:
    """Whether some group took some action grossly more often than its propensities allow.

    With only the propensity p known, 1{A = a}/p averages 1 in any group where a is possible, and less otherwise.
    Capping it keeps it a bounded variable, to which the same bound applies.
    """
    count, width = np.bincount(groups).astype(float)[:, None], draws.action_count
    for cap in (2.0, 2.0 * width):
        weights = np.minimum(1 / (cap * draws.propensity), 1.0)
        sums = np.bincount(groups * width + draws.action, weights, count.size * width).reshape(-1, width)
        share = sums / np.maximum(count, 1)
        # A last column pools all but the commonest action, which shows a column that tells of any nudge.
        share = np.column_stack([share, share.sum(axis=1) - share[:, draws.commonest]])
        most = np.minimum(np.append(np.ones(width), width - 1) / cap, 1.0)
        surprise = (count * divergence(share, most))[share > _GROSS_EXCESS * most]
        if surprise.max(initial=0) > DECISIVE + np.log(2 * tests * share.size):
            return True
    return False


def contradiction(draws: Draws) -> tuple[int, float, float] | None:
    """An action whose probabilities the log grossly contradicts, with the worst group's share and probability."""
    if draws.log.probabilities is None:
        return None
    for action, coin in reversed(draws.coins.items()):
        counted = tally((coin.chance * 10 + 1e-9).astype(np.int64), coin.taken, coin.chance)
        if counted.is_decisive(counted.gross, draws.action_count - 1):
            worst = np.argmax(counted.surprise * counted.gross)
            return action, float(counted.share[worst]), float(counted.chance[worst])
    return None
