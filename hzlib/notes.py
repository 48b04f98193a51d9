"""Where long work keeps its finished pieces: a dictionary, or files."""

from typing import Any, Protocol

import numpy as np


class Notes(Protocol):
    """Arrays under names that say all that they depend on."""

    def get(self, name: str, /) -> Any:
        """The array, or None."""

    def __setitem__(self, name: str, values: np.ndarray, /) -> None: ...
