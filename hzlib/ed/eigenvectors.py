"""A state of one sector, the states that symmetries make of it, and what is measured on it."""

import dataclasses
import itertools
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from jaxtyping import Complex, Float, Inexact, Int

from hzlib.ed.operators import Operator
from hzlib.ed.sectors import Amplitudes, RowMaker, Sector, Vector
from hzlib.network.block_state import site_turn
from hzlib.network.products import Factors
from hzlib.systems.spin import Site

# S^a = Σ_k _LADDER[a, k] O_k, with O = (S⁺, S⁻, S^z).
_LADDER = np.array([[0.5, 0.5, 0], [-0.5j, 0.5j, 0], [0, 0, 1]])
_CHANGES = np.array([-1, 1, 0])
_STATES_AT_ONCE = 2**14


@dataclasses.dataclass(frozen=True, eq=False)
class Eigenvector:
    """A unit vector of `sector`, in the spins S′ = rotation · S. Results are in the spins S."""

    sector: Sector
    values: Vector
    rotation: Float[np.ndarray, "3 3"]

    @cached_property
    def sites(self) -> list[Site]:
        return [Site((size - 1) / 2) for size in self.sector.orbits.space.dimensions.tolist()]

    @property
    def amplitudes(self) -> Amplitudes:
        return self.sector.amplitudes(self.values)

    def moved(
        self, target: Sector, permutation: Int[np.ndarray, " sites"], flip: bool, conjugate: bool
    ) -> "Eigenvector":
        """Uψ, which lies in `target`: (Uψ)(s) = ψ(U⁻¹ s)."""
        space, amplitudes = self.sector.orbits.space, self.amplitudes
        images = space.images(np.argsort(permutation), flip)
        values = np.concatenate(
            [
                norms * amplitudes.at(space.ranks_of_images(images, left, right))
                for _, left, right, norms in target.states(_STATES_AT_ONCE)
            ]
        )
        return Eigenvector(target, values.conj() if conjugate else values, self.rotation)

    def stepped(self, target: Sector) -> "Eigenvector":
        """S⁺ψ or S⁻ψ, whichever lies in `target`, with norm 1."""
        space = target.orbits.space
        kind = int(space.charge > self.sector.orbits.space.charge)
        products = [(1, {i: _ladder(site)[kind]}) for i, site in enumerate(self.sites)]
        maker = RowMaker(Operator.of(space.dimensions.tolist(), products), space)
        values = target.applied(maker, self.amplitudes)
        return Eigenvector(target, values / np.linalg.norm(values), self.rotation)

    def to_vector(self) -> Inexact[np.ndarray, " states"]:
        """Site 0 is the slowest index, and m falls from +s."""
        vector, before = self.sector.expand(self.values), 1
        for site in self.sites if (self.rotation != np.eye(3)).any() else ():
            vector = self._turns[site] @ vector.reshape(before, site.dimension, -1)
            before *= site.dimension
        return vector.ravel()

    @cached_property
    def _turns(self) -> dict[Site, Complex[np.ndarray, "states states"]]:
        """The columns are the states |m′⟩."""
        return {site: site_turn(site.dimension, self.rotation).conj().T for site in set(self.sites)}

    def expect(self, products: Iterable[tuple[complex, Factors]]) -> complex:
        """⟨Σ coefficient × ⊗ factors⟩."""
        if (self.rotation != np.eye(3)).any():
            own_turns = [self._turns[site] for site in self.sites]
            products = [
                (
                    weight,
                    {i: _cleaned(own_turns[i].conj().T @ m @ own_turns[i]) for i, m in own.items()},
                )
                for weight, own in products
            ]
        return self._mean(products)

    def _mean(self, products: Iterable[tuple[complex, Factors]]) -> complex:
        """In the spins S′. Only the part that keeps the charge and the group has a mean."""
        space = self.sector.orbits.space
        operator = Operator.of(space.dimensions.tolist(), products).conserving(space.modulus)
        maker = RowMaker(operator.averaged(*self.sector.orbits.group), space)
        return complex(np.vdot(self.values, self.sector.applied(maker, self.amplitudes)))

    def spin(self) -> Float[np.ndarray, "sites 3"]:
        """⟨S_i^a⟩."""
        spin = np.zeros((len(self.sites), 3))
        spin[:, 2] = self._diagonal[0]
        if self.sector.orbits.space.modulus == 1:
            first = self.sector.orbits.group.permutations.min(axis=0)
            for i in np.unique(first).tolist():
                raised = self._mean([(1, {i: _ladder(self.sites[i])[0]})])
                spin[first == i, :2] = raised.real, raised.imag
        return spin @ self.rotation

    def correlations(self, pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, "pairs 3 3"]:
        """Re⟨S_i^a S_j^b⟩."""
        permutations, n_sites = self.sector.orbits.group.permutations, len(self.sites)
        images = permutations[:, pairs]
        keys = np.stack([images @ [n_sites, 1], images @ [1, n_sites]]).min(axis=1)
        distinct, places = np.unique(keys.min(axis=0), return_inverse=True)
        found = np.array([self._pair(*divmod(key, n_sites)) for key in distinct.tolist()])
        found = found.reshape(-1, 3, 3)[places]
        found = np.where((keys[1] < keys[0])[:, None, None], found.mT, found)
        return self.rotation.T @ found @ self.rotation

    def _pair(self, i: int, j: int) -> Float[np.ndarray, "3 3"]:
        first, second = _ladder(self.sites[i]), _ladder(self.sites[j])
        means, adjoint = np.zeros((3, 3), complex), [1, 0, 2]
        means[2, 2] = self._diagonal[1][i, j]
        for a, b in itertools.product(range(3), repeat=2):
            changes = (_CHANGES[a] + _CHANGES[b]) % self.sector.orbits.space.modulus
            if (a, b) < (adjoint[a], adjoint[b]) and not changes:
                both = {i: first[a], j: second[b]}
                if i == j:
                    both[i] = (first[a] @ first[b] + first[b] @ first[a]) / 2
                means[a, b] = self._mean([(1, both)]) if both[i].any() else 0
                means[adjoint[a], adjoint[b]] = means[a, b].conjugate()
        return (_LADDER @ means @ _LADDER.T).real

    @cached_property
    def _diagonal(self) -> tuple[Float[np.ndarray, " sites"], Float[np.ndarray, "sites sites"]]:
        """⟨S′_i^z⟩ and ⟨S′_i^z S′_j^z⟩."""
        space, (permutations, flips) = self.sector.orbits.space, self.sector.orbits.group
        singles, pairs = np.zeros(len(self.sites)), np.zeros((len(self.sites),) * 2)
        for places, left, right, _ in self.sector.states(_STATES_AT_ONCE):
            spins = (space.dimensions - 1) / 2 - space.digits(left, right)
            weighted = spins.T * np.abs(self.values[places]) ** 2
            singles, pairs = singles + weighted.sum(axis=1), pairs + weighted @ spins
        singles = (1 - 2.0 * flips) @ singles[permutations] / len(flips)
        return singles, pairs[permutations[:, :, None], permutations[:, None]].mean(axis=0)


def _ladder(site: Site) -> Float[np.ndarray, "3 states states"]:
    x, y, z = site.operators
    return np.array([x + 1j * y, x - 1j * y, z]).real


def _cleaned(matrix: np.ndarray) -> np.ndarray:
    """Without the rounding that would double the moves of a string at each of its sites."""
    return np.where(np.abs(matrix) > 1e-15 * np.abs(matrix).max(), matrix, 0)
