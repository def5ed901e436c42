"""How each feature enters a regression."""

import math

import numpy as np

from tactful.core.arrays import Floats
from tactful.models.regression.terms import Ramp, Side, Term
from tactful.state.points import Points
from tactful.trees.tree import Split

_SAMPLE = 20_000
_COMMONEST = 12
_TAIL = 0.002


class Scales:
    """The centre, spread and usual range of each slot, from a sample of the rows."""

    def __init__(self, points: Points, earlier: "Scales | None" = None) -> None:
        """The slots that `earlier` knows keep their scales."""
        self._layout = points.layout
        known: list[Floats] = earlier._ordered if earlier else []
        self._ordered: list[Floats] = [
            *known,
            *np.sort(points.rows[:: 1 + len(points.rows) // _SAMPLE | 1, len(known) :].T, axis=1),
        ]
        self._ramps: dict[int, Ramp | None] = {}
        self._by_count: dict[int, Floats] = {}

    def known(self, slot: int) -> Floats:
        """The sampled finite values, in order."""
        values: Floats = self._ordered[slot]
        return values[np.searchsorted(values, -np.inf, "right") : np.searchsorted(values, np.inf)]

    def has_gaps(self, slot: int) -> bool:
        return bool(np.isnan(self._ordered[slot][-1]))

    def ramp(self, slot: int) -> Ramp | None:
        """The slot as a standardised number without its outliers; None for a category or a constant."""
        if slot not in self._ramps:
            self._ramps[slot] = self._fitted_ramp(slot)  # In one step, since threads share these.
        return self._ramps[slot]

    def _fitted_ramp(self, slot: int) -> Ramp | None:
        values = self.known(slot)
        if self._layout.labels_of(slot) is not None or not len(values) or values[0] == values[-1]:
            return None
        cut = int(_TAIL * len(values))
        low, high = (values[cut], values[-1 - cut]) if values[cut] < values[-1 - cut] else values[[0, -1]]
        held = np.clip(values, low, high)
        return Ramp(slot, float(low), float(high), float(held.mean()), float(held.std()))

    def commonest(self, slot: int, most: int = _COMMONEST) -> list[float]:
        if slot not in self._by_count:
            values, counts = np.unique(self.known(slot), return_counts=True)
            self._by_count[slot] = values[np.argsort(-counts, kind="stable")]
        return [float(value) for value in self._by_count[slot][:most]]

    def plain_terms(self, slot: int) -> list[Term]:
        """A line, or an indicator for each common category but the commonest; and one for a missing value."""
        terms: list[Term] = [(missing(slot),)] if self.has_gaps(slot) else []
        if self._layout.labels_of(slot) is not None:
            return terms + [(Side(Split(slot, members=(int(code),)), True),) for code in self.commonest(slot)[1:]]
        return terms + ([(ramp,)] if (ramp := self.ramp(slot)) else [])


def missing(slot: int) -> Side:
    return Side(Split(slot, math.inf), False)
