"""All of a family's model but its tensors: the sweep, the tree's shape and the branches."""

import dataclasses
import itertools
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float
from numpy.polynomial import chebyshev

from hzlib.family.sweep import Place, Sweep
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.sampler import Sampler
from hzlib.vmc.state import Sector


class Branch(NamedTuple):
    """One sector and kind of state, over a part of the box.

    Its tensors are polynomials of x, given by their values at the *anchors*, a grid of Chebyshev
    points. Those are the points that are trained.
    """

    sector: Sector
    ranges: tuple[tuple[float, float], ...]  # of x
    counts: tuple[int, ...]  # anchors along each axis

    @property
    def anchors(self) -> Float[np.ndarray, "anchors couplings"]:
        grid = np.array(list(itertools.product(*map(chebyshev.chebpts1, self.counts))))
        return np.mean(self.ranges, axis=1) + grid * np.ptp(self.ranges, axis=1) / 2

    def covers(self, place: Place) -> bool:
        return bool(np.abs(self.scaled(place)).max() <= 1 + 1e-9)

    def scaled(self, places: Float[np.ndarray, "*places couplings"]) -> np.ndarray:
        """From −1 to 1 over this branch."""
        return 2 * (places - np.mean(self.ranges, axis=1)) / np.ptp(self.ranges, axis=1)

    def basis(self, place: Place, axis: int | None = None) -> Float[np.ndarray, " anchors"]:
        """φ_k(x), which is 1 at anchor k and 0 at the others; or its derivative along `axis`."""
        factors = []
        for k, (count, at) in enumerate(zip(self.counts, self.scaled(place), strict=True)):
            series = np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(count), count - 1))
            if k == axis:
                series = chebyshev.chebder(series, scl=2 / np.ptp(self.ranges[k]))
            factors.append(chebyshev.chebval(at, series))
        return reduce(np.kron, factors)


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """The states are given in the spins S′ = rotation · S, as those of a `Projection` are."""

    sweep: Sweep
    rotation: Float[np.ndarray, "3 3"]
    blocks: tuple[tuple[int, ...], ...]
    children: tuple[tuple[int, int], ...]
    branches: tuple[Branch, ...]
    site_permutations: int  # that all points share
    samples: int  # that measure one point

    @cached_property
    def anchors(self) -> Float[np.ndarray, "anchors couplings"]:
        """Those of each branch in turn."""
        return np.concatenate([branch.anchors for branch in self.branches])

    @cached_property
    def owners(self) -> np.ndarray:
        """Each anchor's branch."""
        return np.repeat(range(len(self.branches)), [len(one.anchors) for one in self.branches])

    @property
    def shape(self) -> tuple[tuple[tuple[int, ...], ...], tuple[tuple[int, int], ...]]:
        return self.blocks, self.children

    def sampler(self, system: Hamiltonian, mesh: Mesh) -> Sampler:
        """For any point, with the wiring of all, so that one compiled kernel serves them."""
        own, generic = (
            Sampler.of(self.in_frame(one), *self.shape, mesh)
            for one in (system, self.sweep.generic)
        )
        return dataclasses.replace(own, wiring=generic.wiring)

    def in_frame(self, system: Hamiltonian) -> Hamiltonian:
        """(H − offset) / scale in the model's spins."""
        return in_frame(system.normalised(), self.rotation)


class Unsuited(NamedTuple):
    """Stands in for the model of a family whose points are solved one by one."""

    tag: str
    reason: str

    def __str__(self) -> str:
        return f"The family {self.tag} is solved point by point, since {self.reason}."
