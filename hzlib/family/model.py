"""T(x) = Σ_k φ_k(x) T_k, and Ψ_x(s) = Σ_g conj(χ_g) ψ[T(x)](g s)."""

import equinox as eqx
import numpy as np
from jaxtyping import Array, Inexact

from hzlib.family.layout import Layout
from hzlib.family.sweep import Place


class FamilyModel(eqx.Module):
    """From the swept couplings to the tensors of a projected tree, on each branch.

    All the T_k of a branch are isometries in one gauge, so T(x) is close to an isometry too.
    """

    tensors: tuple[Inexact[Array | np.ndarray, "anchors ..."], ...]  # see hzlib.vmc.blocks
    layout: Layout = eqx.field(static=True)

    def __call__(self, place: Place, branch: int, axis: int | None = None) -> list[np.ndarray]:
        """T(x), or ∂T/∂x along `axis`."""
        basis = self.layout.branches[branch].basis(place, axis)
        return [np.tensordot(basis, one[self.layout.owners == branch], 1) for one in self.tensors]

    @property
    def bond_dimension(self) -> int:
        return max(tensor.shape[-1] for tensor in self.tensors)
