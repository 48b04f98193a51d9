"""The lowest configurations of a classical Hamiltonian, E = Σ J s s′ + Σ h s with s = ±1."""

import dataclasses
import heapq
import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
from jaxtyping import Float
from scipy import sparse

from hzlib.dmrg.classical import elimination_order
from hzlib.dmrg.product import classical_axes
from hzlib.dmrg.starts import product_tree
from hzlib.ed.levels import ROUNDING
from hzlib.levels.pure import Pure, measured
from hzlib.levels.state import Levels
from hzlib.network.solution import Solution
from hzlib.network.state import Children
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spectrum import Level, Spectrum

Signs = Float[np.ndarray, " sites"]
_SIGNS = np.array([1.0, -1.0])
_FLIPS_TRIED = 4_000_000
_TOO_WIDE = (
    "Not converged: this classical graph is too wide to list its levels exactly. They are the "
    "lowest that spin flips reach from the best configuration, so others may be missing."
)


def is_classical(system: Hamiltonian) -> bool:
    return (
        system.is_quadratic_spin_half and system.sz is None and classical_axes(system) is not None
    )


class Ising:
    """Each spin lies along or against its own axis."""

    def __init__(self, system: Hamiltonian) -> None:
        axes = classical_axes(system)
        assert axes is not None
        self.system, self.axes, (first, second) = system, axes, system.pairs.T
        couplings = np.einsum("ba,bac,bc->b", axes[first], system.exchange, axes[second]) / 4
        self.pairs, self.couplings = system.pairs[couplings != 0], couplings[couplings != 0]
        self.fields = (axes * system.field).sum(axis=1) / 2
        self.resolution = ROUNDING * float(np.abs(couplings).sum() + np.abs(self.fields).sum())
        self.order = elimination_order(system.n_sites, self.pairs)

    def energy(self, signs: Signs) -> float:
        return float(self.couplings @ signs[self.pairs].prod(axis=1) + self.fields @ signs)

    def levels(self, ground: Solution, count: int) -> Levels:
        """`ground` is the configuration that annealing or elimination found."""
        spin = measured(self.system, ground.state).spin()
        start = np.where((spin * self.axes).sum(axis=1) < 0, -1.0, 1.0)
        spectrum, exact = self.spectrum(count, ground.state.children, start), self.order is not None
        found = Levels(
            self.system, spectrum, count, ground.seconds, ground, classical=True, exact=exact
        )
        return (
            found if exact else dataclasses.replace(found, converged=False, warnings=(_TOO_WIDE,))
        )

    def spectrum(self, count: int, shape: Children, start: Signs) -> Spectrum[Pure]:
        """Exact if there is an `order`; else the lowest that flips reach from `start`."""
        if self.order is None:
            found, degeneracy = self._flooded(start, count), 0
        else:
            buckets, degeneracy = self._eliminated(self.order)
            found = list(itertools.islice(self._enumerated(buckets, self.order), count))
        energies, levels = np.maximum.accumulate([*map(self.energy, found)]), []
        tied = energies <= energies[0] + self.resolution
        along_z = not self.axes[:, :2].any()
        for energy, signs in zip(np.where(tied, energies[0], energies), found, strict=True):
            labels = {"sz": float(signs @ self.axes[:, 2] / 2)} if along_z else {}
            state = partial(product_tree, shape, self.axes * signs[:, None])
            levels.append(Level(self.system.offset + float(energy), labels, state))
        gap = None if count == 1 else 0.0 if tied[1] else float(energies[1] - energies[0])
        counted = degeneracy or int(tied.sum())
        return Spectrum(tuple(levels), counted, self.resolution, gap, complete=bool(degeneracy))

    def _eliminated(self, order: list[int]) -> tuple[list[tuple[list[int], np.ndarray]], int]:
        """Minimise over one site at a time, and count the ways to the minimum.

        For each site: its later neighbours, and for their signs what its −1 costs over its +1.
        """
        place, one = np.argsort(order), np.ones(())
        # A table has an axis for each of its sites, in order, and waits for the first of them.
        tables: list[list[tuple[tuple[int, ...], np.ndarray, np.ndarray]]]
        tables = [[((k,), self.fields[site] * _SIGNS, one)] for k, site in enumerate(order)]
        for ends, coupling in zip(np.sort(place[self.pairs]).tolist(), self.couplings, strict=True):
            tables[ends[0]].append((tuple(ends), coupling * np.outer(_SIGNS, _SIGNS), one))
        buckets, degeneracy, doublings = [], 1, 0
        for waiting in tables:
            scope = sorted({k for sites, _, _ in waiting for k in sites})
            total, ways = np.zeros(()), one
            while waiting:
                sites, table, counts = waiting.pop()
                shape = [2 if k in sites else 1 for k in scope]
                total = total + table.reshape(shape)
                ways = ways * (counts.reshape(shape) if counts.ndim else counts)
            buckets.append((scope[1:], total[1] - total[0]))
            lowest = total.min(axis=0)
            ways = (ways * (total <= lowest + self.resolution)).sum(axis=0)
            # Powers of two are taken out, so that no count overflows.
            doublings += (power := int(np.frexp(ways.max())[1]))
            ways = np.ldexp(ways, -power)
            if len(scope) > 1:
                tables[scope[1]].append((tuple(scope[1:]), lowest, ways))
            else:
                degeneracy, doublings = degeneracy * int(np.ldexp(ways, 53)), doublings - 53
        return buckets, degeneracy << doublings if doublings > 0 else degeneracy >> -doublings

    def _enumerated(
        self, buckets: list[tuple[list[int], np.ndarray]], order: list[int]
    ) -> Iterator[Signs]:
        """In ascending energy. Going back through the sites, each takes its better sign or pays."""
        queue: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        while queue:
            above, paying = heapq.heappop(queue)
            down = np.zeros(len(order), int)
            for k, (others, costs) in reversed(list(enumerate(buckets))):
                cost = float(costs[tuple(down[others])])
                down[k] = (cost < 0) != (k in paying)
                if not paying or k < paying[-1]:
                    heapq.heappush(queue, (above + abs(cost), (*paying, k)))
            yield _SIGNS[down[np.argsort(order)]]

    def _flooded(self, start: Signs, count: int) -> list[Signs]:
        """Always from the lowest configuration not yet left: each single flip, and that of all."""
        n_sites, (first, second) = len(start), self.pairs.T
        matrix = sparse.csr_array((self.couplings, (first, second)), shape=(n_sites,) * 2)
        matrix = matrix + matrix.T
        queue, seen = [(self.energy(start), start.astype(np.int8).tobytes())], dict[bytes, float]()
        most = max(4 * count, _FLIPS_TRIED // (n_sites**2 + len(first)))
        while queue and len(seen) < most:
            energy, key = heapq.heappop(queue)
            if key not in seen:
                seen[key], signs = energy, np.frombuffer(key, np.int8)
                heapq.heappush(queue, (energy - 2 * self.fields @ signs, (-signs).tobytes()))
                changes = -2 * signs * (matrix @ signs + self.fields)
                for site in np.argsort(changes)[: count + 32]:
                    flipped = signs.copy()
                    flipped[site] *= -1
                    heapq.heappush(queue, (energy + changes[site], flipped.tobytes()))
        lowest = heapq.nsmallest(count, seen, key=seen.__getitem__)
        return [np.frombuffer(key, np.int8).astype(float) for key in lowest]
