"""The features that tell the time in the study."""

import numpy as np

from tactful.state.history import DECISIONS
from tactful.state.points import Points

_SAMPLE = 30_000
_SAME_TIME = 0.97


def clock_slots(points: Points) -> set[int]:
    """The count of decisions, and the context that rises or falls with it in each record."""
    rows, person = points.rows[:_SAMPLE], points.person[:_SAMPLE]
    slots = [slot for slot in points.layout.context.values() if points.layout.labels_of(slot) is None]
    changes = np.diff(rows[:, slots], axis=0)[np.diff(person) == 0]
    rises, falls = (changes > 0).sum(axis=0), (changes < 0).sum(axis=0)
    steady = np.minimum(rises, falls) < 0.02 * (rises + falls)
    return {DECISIONS, *(slot for slot, is_steady in zip(slots, steady, strict=True) if is_steady)}


def timer_slot(points: Points, clocks: set[int]) -> int:
    """The user's own count of time, such as the day, if it says what the count of decisions does; else that."""
    rows = points.rows[:_SAMPLE]
    for slot in sorted(clocks - {DECISIONS}):
        if np.isfinite(rows[:, slot]).all() and np.corrcoef(rows[:, slot], rows[:, DECISIONS])[0, 1] > _SAME_TIME:
            return slot
    return DECISIONS
