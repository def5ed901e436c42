"""One simulated person, their clock and their luck.

Every draw is a function of the person's key and the decision point, never of what was done to them or to others.
So two policies meet the same people on the same days, whatever the order in which people are stepped.
"""

from typing import Any

import numpy as np

from tactful.core.compiled import inlined
from tactful.core.mixing import scramble, uniform_at
from tactful.state.history import MINUTES_A_DAY

MAX_SIGNALS = 56
PERSON = np.dtype(
    [
        ("key", np.int64),
        ("dice", np.int64),  # The key of this decision point's draws.
        ("draws", np.int64),
        ("time", np.int64),
        ("level", np.float64),  # Stable and standard normal: how well they do unaided.
        ("trait", np.float64),  # Likewise: how they respond.
        ("hidden", np.float64),  # What the world remembers and the log does not show.
        ("available", np.bool_),
        ("signals", np.float64, (MAX_SIGNALS,)),
    ],
    align=True,
)
SimulatedPerson = Any
"""A record of that type, whose fields compiled code reads as attributes."""

POINTS_A_DAY = 5
_FIRST_MINUTE = float(np.datetime64("2027-01-04T09:00", "m").astype(np.int64))
_MINUTES_APART = 180


@inlined
def minute_of(time: Any) -> Any:
    """Decision points fall every three hours from 09:00 to 21:00. In minutes since 1970."""
    return _FIRST_MINUTE + time // POINTS_A_DAY * MINUTES_A_DAY + time % POINTS_A_DAY * _MINUTES_APART


@inlined
def normal_at(key: int, counter: int) -> float:
    """A standard normal draw, by Marsaglia's polar method."""
    while True:
        key = scramble(key, counter)
        across, up = (key >> 32) * 2.0**-30 - 1, (key & 0x7FFFFFFF) * 2.0**-30 - 1
        square = across * across + up * up
        if 0 < square < 1:
            return float(across * np.sqrt(-2 * np.log(square) / square))


@inlined
def normal(person: SimulatedPerson) -> float:
    person.draws += 1
    return normal_at(person.dice, person.draws)


@inlined
def uniform(person: SimulatedPerson) -> float:
    person.draws += 1
    return uniform_at(person.dice, person.draws)
