"""A Hamiltonian as the refinement sees it: in units of its own scale, and real where possible."""

import dataclasses
from functools import cached_property
from math import comb

import numpy as np
from jaxtyping import Complex, Float, Inexact

from hzlib.network.state import Tree, turned
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spin import SPIN

_ROUNDING = 1e-14
# S_y = i × a real matrix, so H is real when S_y appears only in S_y S_y terms.
_ODD_IN_Y = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], bool)


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """`system` is (H − offset) / scale, in the spins S′ = rotation · S."""

    source: Hamiltonian
    system: Hamiltonian
    rotation: Float[np.ndarray, "3 3"]
    real: bool
    ups: int | None  # the number of up spins in the sector to solve in

    @property
    def n_sites(self) -> int:
        return self.system.n_sites

    @property
    def spin(self) -> Inexact[np.ndarray, "3 2 2"]:
        """The operators that `exchange` couples; in a real problem S_y / i stands for S_y."""
        return (SPIN / np.array([1, 1j, 1])[:, None, None]).real if self.real else SPIN

    @cached_property
    def exchange(self) -> Float[np.ndarray, "bonds 3 3"]:
        signs = np.where(_ODD_IN_Y, 0, np.diag([0, -2, 0]) + 1) if self.real else 1
        return self.system.exchange * signs

    @cached_property
    def site_terms(self) -> Inexact[np.ndarray, "sites 2 2"]:
        return np.tensordot(self.system.field * [1, not self.real, 1], self.spin, 1)

    def block_states(self, size: int) -> int:
        """How many states of `size` sites the sector leaves possible; capped far beyond any χ."""
        if self.ups is None:
            return 2 ** min(size, 40)
        counts = range(max(0, size - self.n_sites + self.ups), min(size, self.ups) + 1)
        if size > 40 and len(counts) > 8:
            return 2**40
        return sum(comb(size, count) for count in counts)

    def in_input_units(self, energy: float) -> float:
        return float(energy * self.source.scale + self.source.offset)

    def to_own_frame(self, tree: Tree) -> Tree:
        """Real if the problem is, and the tensors are but for rounding."""
        if self._spinor_map is not None:
            tree = turned(tree, lambda _: self._spinor_map)
        arrays = (*tree.tensors, tree.top)
        if self.real and all(np.abs(array.imag).max() < 1e-13 for array in arrays):
            return Tree(tree.children, tuple(tensor.real for tensor in tree.tensors), tree.top.real)
        return tree

    def to_input_frame(self, tree: Tree) -> Tree:
        return (
            tree if self._spinor_map is None else turned(tree, lambda _: self._spinor_map.conj().T)
        )

    @cached_property
    def _spinor_map(self) -> Complex[np.ndarray, "2 2"] | None:
        """U with U† S_a U = Σ_b rotation[a, b] S_b, or None for no rotation."""
        if np.array_equal(self.rotation, np.eye(3)):
            return None
        new_x, _, new_z = np.tensordot(self.rotation, SPIN, 1)
        up = np.linalg.eigh(new_z)[1][:, 1]
        return np.stack([up, 2 * new_x @ up]).conj()


def pose(source: Hamiltonian) -> Problem:
    """Normalise `source`, and rotate all spins alike if that makes H real."""
    system = source.normalised()
    ups = None if source.sz is None else round(source.n_sites / 2 + source.sz)
    for rotation in frames(system) if ups is None else [np.eye(3)]:
        if is_real(rotated := rotated_alike(system, rotation)):
            return Problem(source, rotated, rotation, True, ups)
    return Problem(source, system, np.eye(3), False, ups)


def sectors_of(problem: Problem) -> Problem | None:
    """The problem in a frame where it conserves S_z, if its lowest sector is still to be found."""
    system = problem.source.normalised()
    isotropic = np.allclose(system.exchange, system.exchange[:, :1, :1] * np.eye(3), 0, _ROUNDING)
    if problem.ups is not None or (isotropic and not system.field.any()):
        return None
    for rotation in frames(system):
        if (rotated := rotated_alike(system, rotation)).conserves_sz:
            return Problem(problem.source, rotated, rotation, is_real(rotated), None)
    return None


def rotated_alike(system: Hamiltonian, rotation: Float[np.ndarray, "3 3"]) -> Hamiltonian:
    exchange, field = rotation @ system.exchange @ rotation.T, system.field @ rotation.T
    return dataclasses.replace(system, exchange=exchange, field=field, sz=None)


def is_real(system: Hamiltonian) -> bool:
    odd = np.concatenate([system.exchange[:, _ODD_IN_Y].ravel(), system.field[:, 1]])
    return bool(np.abs(odd).max() <= _ROUNDING)


def frames(system: Hamiltonian) -> list[Float[np.ndarray, "3 3"]]:
    """Rotations that may make H real. The weakest axis is tried as y first, since no real product
    state points along y."""
    exchange = system.exchange
    strength = np.einsum("bij,bkj->ik", exchange, exchange) + system.field.T @ system.field
    cyclic = [np.roll(np.eye(3), shift, axis=0) for shift in range(3)]
    cyclic.sort(key=lambda frame: np.round(frame[1] @ strength @ frame[1], 9))
    # An axis that H does not mix with the other two is an eigenvector of `strength`.
    axes = np.linalg.eigh(strength)[1].T
    axes *= np.sign(np.linalg.det(axes))
    return cyclic + [np.roll(axes, shift, axis=0) for shift in (1, 0, 2)]
