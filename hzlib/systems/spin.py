"""The spin-½ operators. Index 0 is up and index 1 is down."""

import numpy as np
from jaxtyping import Complex

SPIN: Complex[np.ndarray, "3 2 2"] = (
    np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
)
SPIN.setflags(write=False)
