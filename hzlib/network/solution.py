"""What a plain state and a projected one have in common."""

from typing import Protocol

from hzlib.network.block_state import BlockTree


class Solution(Protocol):
    """The outcome of refining one system. Its types are frozen dataclasses."""

    @property
    def state(self) -> BlockTree:
        """The best plain state, from which another refinement can start."""

    @property
    def energy(self) -> float:
        """That state's contracted energy, offset included: a strict upper bound, with no noise."""

    @property
    def bond_dimension(self) -> int: ...

    @property
    def seconds(self) -> float: ...

    @property
    def converged(self) -> bool: ...

    @property
    def warnings(self) -> tuple[str, ...]: ...
