"""What training takes from a pool of systems."""

import dataclasses
from typing import Protocol

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems.hamiltonian import Hamiltonian


@dataclasses.dataclass(frozen=True, eq=False)
class Draw:
    """A system in the pool's own labels and frame, and the augmentation to train it under."""

    index: int  # names the system within the pool
    system: Hamiltonian
    order: Int[np.ndarray, " sites"]
    rotations: Float[np.ndarray, "sites 3 3"]
    shard: str | None  # the file that holds it; None if it was drawn on the fly, never to return
    row: int

    @property
    def augmented(self) -> Hamiltonian:
        return self.system.rotated(self.rotations).relabelled(self.order)


class Pool(Protocol):
    """An endless sequence of draws, each a pure function of its position."""

    def __len__(self) -> int:
        """The number of stored systems."""

    @property
    def digest(self) -> str:
        """Equal for two pools exactly when they give the same draws."""

    @property
    def on_the_fly(self) -> bool:
        """Whether each generated system is a new one."""

    def draw(self, position: int) -> Draw: ...

    def batch(self, step: int) -> list[Draw]: ...
