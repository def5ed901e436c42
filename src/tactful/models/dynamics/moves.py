"""How a column that actions move is described to a kernel."""

import numpy as np

NUMBER, WHOLE_NUMBER, CHOICE = range(3)
MOVE = np.dtype(
    [
        *((name, np.int64) for name in ("slot", "kind")),
        *((name, np.float64) for name in ("value", "otherwise", "low", "high")),
    ]
)
