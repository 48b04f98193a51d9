"""One pure state behind one set of measurements, whether a tree or a sector's vector holds it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Float, Inexact, Int

from hzlib.ed.eigenvectors import Eigenvector
from hzlib.ed.exact import bits
from hzlib.errors import HzlibError
from hzlib.network.block_state import BlockTree, plain
from hzlib.network.conversion import MOST_NUMBERS, from_vector
from hzlib.network.correlations import Correlations
from hzlib.network.graph import coupling_graph, spread_order
from hzlib.network.operators import bond_densities
from hzlib.network.products import Factors, applied_to_vector
from hzlib.network.reduced import density_matrix
from hzlib.network.state import Children, Tree, balanced_shape, isometric, written_out
from hzlib.systems.hamiltonian import Hamiltonian

Pure = Tree | BlockTree | Eigenvector
Products = Sequence[tuple[complex, Factors]]
Pairs = Int[np.ndarray, "pairs 2"]

SMALL_BITS = 18
"""Up to this many bits of states, a vector becomes a tree in a moment."""
_DENSE_BITS = 16
_LONGEST_TURNED_STRING = 8


class Measured:
    """A state held as a tree. Results are in the input's site order and frame."""

    has_tree = True

    def __init__(self, system: Hamiltonian, pure: Pure, shape: Children | None = None) -> None:
        self.system, self.pure, self.shape = system, pure, shape
        self.dimensions = [site.dimension for site in system.sites]

    @cached_property
    def state(self) -> BlockTree:
        return self.pure if isinstance(self.pure, BlockTree) else plain(self.tree)

    @cached_property
    def tree(self) -> Tree:
        """Of dense isometries, which for a large state are far larger than its blocks."""
        assert not isinstance(self.pure, Eigenvector)
        return isometric(self.pure.dense() if isinstance(self.pure, BlockTree) else self.pure)

    @cached_property
    def contracted(self) -> Correlations:
        return Correlations(self.state)

    @cached_property
    def densities(self) -> list[np.ndarray]:
        return bond_densities(self.tree)

    def to_vector(self) -> Inexact[np.ndarray, " states"]:
        if 2 ** min(bits(self.system), 64) > MOST_NUMBERS:
            raise HzlibError(
                f"{self.system.tag}: {self.system.n_sites} spins have more states than the "
                f"{MOST_NUMBERS:,} that a vector may hold."
            )
        if isinstance(self.pure, Eigenvector):
            return self.pure.to_vector()
        return written_out(self.tree).ravel()

    def spin(self) -> Float[np.ndarray, "sites 3"]:
        return self.contracted.spins()

    def correlations(self, pairs: Pairs) -> Float[np.ndarray, "pairs 3 3"]:
        return self.contracted.pairs(pairs)

    def squares(self, weights: Float[np.ndarray, "sums sites"]) -> Float[np.ndarray, "sums 3"]:
        """⟨(Σ_i w_i S_i^a)²⟩ for each row w."""
        return self.contracted.collective_squares(weights)

    def expect(self, products: Products) -> complex:
        means = (w * self.contracted.product(own) for w, own in products)
        return complex(sum(means))

    def density_matrix(self, sites: Sequence[int]) -> Inexact[np.ndarray, "states states"]:
        return density_matrix(self.tree, self.densities, sites)


class _Vector(Measured):
    """A small state, written out."""

    @property
    def has_tree(self) -> bool:  # type: ignore[override]
        return bits(self.system) <= SMALL_BITS

    @cached_property
    def tree(self) -> Tree:
        shape = self.shape
        if shape is None:
            shape = balanced_shape(spread_order(coupling_graph(self.system)))
        return from_vector(self.to_vector(), self.dimensions, shape)

    def spin(self) -> Float[np.ndarray, "sites 3"]:
        return self._moments[0]

    def correlations(self, pairs: Pairs) -> Float[np.ndarray, "pairs 3 3"]:
        return self._moments[1][pairs[:, 0], :, pairs[:, 1]]

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        vector, shape = self.to_vector().astype(complex), (self.system.n_sites, 3)
        applied = [
            applied_to_vector({i: operator}, vector, self.dimensions)
            for i, site in enumerate(self.system.sites)
            for operator in site.operators
        ]
        rows = np.array(applied).view(float)
        return (rows @ vector.view(float)).reshape(shape), (rows @ rows.T).reshape(2 * shape)

    def expect(self, products: Products) -> complex:
        vector = self.to_vector()
        images = ((w, applied_to_vector(own, vector, self.dimensions)) for w, own in products)
        return complex(sum(weight * np.vdot(vector, image) for weight, image in images))

    def density_matrix(self, sites: Sequence[int]) -> Inexact[np.ndarray, "states states"]:
        state = np.moveaxis(self.to_vector().reshape(self.dimensions), sites, range(len(sites)))
        matrix = state.reshape(int(np.prod(state.shape[: len(sites)])), -1)
        return matrix @ matrix.conj().T


class _InSector(_Vector):
    """A large vector, measured in its sector's basis."""

    pure: Eigenvector

    def spin(self) -> Float[np.ndarray, "sites 3"]:
        return self.pure.spin()

    def correlations(self, pairs: Pairs) -> Float[np.ndarray, "pairs 3 3"]:
        return self.pure.correlations(pairs)

    def expect(self, products: Products) -> complex:
        # In an oblique frame, each factor of a string would double its moves.
        longest = max((len(factors) for _, factors in products), default=0)
        if np.count_nonzero(self.pure.rotation) > 3 and longest > _LONGEST_TURNED_STRING:
            return super().expect(products)
        return self.pure.expect(products)


def measured(system: Hamiltonian, pure: Pure, shape: Children | None = None) -> Measured:
    """`shape` is that of the tree that a vector becomes, if one is needed."""
    if not isinstance(pure, Eigenvector):
        return Measured(system, pure)
    return (_Vector if bits(system) <= _DENSE_BITS else _InSector)(system, pure, shape)
