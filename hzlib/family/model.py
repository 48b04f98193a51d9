"""T(x) = Σ_k φ_k(x) T_k, likewise v(x), and Ψ_x(s) = J[v(x)](s) Σ_g conj(χ_g) ψ[T(x)](g s)."""

from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Inexact

from hzlib.family.layout import Layout
from hzlib.family.sweep import Place
from hzlib.vmc.state import Sector


class FamilyModel(eqx.Module):
    """From the swept couplings to the tensors of a projected tree, on each branch.

    All the T_k of a branch are isometries in one gauge, so T(x) is close to an isometry too.
    """

    tensors: tuple[Inexact[Array | np.ndarray, "anchors ..."], ...]  # see hzlib.vmc.blocks
    factors: Inexact[Array | np.ndarray, "anchors sites sites"]  # see hzlib.vmc.factor
    layout: Layout = eqx.field(static=True)

    @classmethod
    def of_trees(cls, tensors: tuple[np.ndarray, ...], layout: Layout) -> Self:
        """With J = 1."""
        shape = len(tensors[0]), layout.sweep.n_sites, layout.sweep.n_sites
        return cls(tensors, np.zeros(shape, tensors[0].dtype), layout)

    def __call__(self, place: Place, branch: int, axis: int | None = None) -> list[np.ndarray]:
        """T(x), or ∂T/∂x along `axis`."""
        return [self._between(one, place, branch, axis) for one in self.tensors]

    def factor(self, place: Place, branch: int, axis: int | None = None) -> np.ndarray:
        """v(x), or ∂v/∂x along `axis`."""
        return self._between(self.factors, place, branch, axis)

    def sector(self, place: Place, branch: int) -> Sector:
        """The branch's, with v(x)."""
        return self.layout.branches[branch].sector._replace(factor=self.factor(place, branch))

    def _between(
        self, anchored: Array | np.ndarray, place: Place, branch: int, axis: int | None
    ) -> np.ndarray:
        basis = self.layout.branches[branch].basis(place, axis)
        return np.tensordot(basis, anchored[self.layout.owners == branch], 1)

    @property
    def bond_dimension(self) -> int:
        return max(tensor.shape[-1] for tensor in self.tensors)
