"""Digests of what people did, which do not depend on their ids or their order in the file."""

import zlib
from collections.abc import Iterable

import numpy as np

from tactful.core.arrays import Flags, Floats, Ints
from tactful.core.compiled import in_place
from tactful.core.mixing import scramble
from tactful.study.labels import NO_REST, label_key
from tactful.study.log import Column, Log

_STRETCH = 36


@in_place
def _absorb(digests: Ints, values: Floats, starts: Ints, most_rows: int) -> None:
    for person in range(len(digests)):
        for index in range(starts[person], min(starts[person + 1], starts[person] + most_rows)):
            # Few bits, so that a file saved again with fewer digits still matches.
            bits = -1 if np.isnan(values[index]) else np.float32(values[index] + 0.0).view(np.int32) >> 8
            digests[person] = scramble(digests[person], bits)  # type: ignore[arg-type]


def person_digests(log: Log, columns: Iterable[Column], most_rows: int = 64) -> Ints:
    """One number a person, from the actions and the given columns of their first rows."""
    digests = np.zeros(log.people, np.int64)
    # Whether it was a nudge, and not its label, so that relabelling a log changes nothing.
    taken = log.action != log.rest if len(log.actions) == 2 and log.rest != NO_REST else log.action
    for values in (taken.astype(np.float64), *map(_as_numbers, sorted(columns, key=lambda c: c.name))):
        _absorb(digests, np.require(values, np.float64, ["C", "W"]), log.starts.astype(np.int64), most_rows)
    return digests


def _as_numbers(column: Column) -> Floats:
    if column.labels is None:
        return column.values
    by_code = np.array([zlib.crc32(label_key(label).encode()) for label in column.labels] + [np.nan])
    return by_code[np.nan_to_num(column.values, nan=-1).astype(np.int64)]


@in_place
def _list_stretches(digests: Ints, nudged: Flags, reward: Floats, starts: Ints) -> int:
    found = 0
    for person in range(len(starts) - 1):
        nudges = rises = switches = 0
        for index in range(starts[person] + 1, starts[person + 1]):
            nudges = (nudges << 1 | nudged[index]) & (1 << _STRETCH) - 1
            rises = (rises << 1 | (reward[index] > reward[index - 1])) & (1 << _STRETCH) - 1
            switches += nudged[index] != nudged[index - 1]
            if index - starts[person] > _STRETCH:
                switches -= nudged[index - _STRETCH] != nudged[index - _STRETCH - 1]
            if index - starts[person] >= _STRETCH and switches >= _STRETCH // 3:
                digests[found] = scramble(scramble(nudges, 0), rises)
                found += 1
    return found


def stretch_digests(log: Log) -> Ints:
    """One number for each stretch of a record that is varied enough to be unique: from when it nudged and when its
    reward rose, so that neither its place in the record nor the reward's units matter."""
    nudged, digests = log.action != (log.rest or 0), np.empty(len(log), np.int64)
    reward = np.require(log.reward, np.float64, ["C", "W"])
    return digests[: _list_stretches(digests, nudged, reward, log.starts.astype(np.int64))]
