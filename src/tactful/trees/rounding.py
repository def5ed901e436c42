"""Thresholds that people can read."""

import numpy as np

from tactful.core.compiled import in_place


@in_place
def roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but without, `high`; of several, the most central."""
    if low <= 0 < high:
        return 0.0
    if not (low < high and np.isfinite(high - low)):
        return low
    top = int(np.ceil(np.log10(max(abs(low), abs(high)))))
    for exponent in range(top, max(top - 17, -300), -1):
        power = 10.0 ** abs(exponent)
        for multiple in (5.0, 1.0):
            step = multiple * (power if exponent >= 0 else 1 / power)
            central = np.rint((low + high) / 2 / step)
            for count in (central, central - 1, central + 1):
                # Dividing whole numbers gives the float that prints shortest.
                value = count * multiple * power if exponent >= 0 else count * multiple / power
                if low <= value < high:
                    return float(value)
    return low
