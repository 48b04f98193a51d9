"""Hamiltonians whose terms all commute, so that a product state is a ground state."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.clock import Clock
from hzlib.dmrg.annealing import Annealer
from hzlib.dmrg.product import product_energy
from hzlib.systems.hamiltonian import Hamiltonian

_WIDEST_TABLE = 22
_TABLE_ENTRIES = 3e7
_REPLICAS = 32
_HITS = 24


class Configuration(NamedTuple):
    vectors: Float[np.ndarray, "sites 3"]
    energy: float  # without the offset
    converged: bool


def classical_search(
    system: Hamiltonian, axes: Float[np.ndarray, "sites 3"], rng: np.random.Generator, clock: Clock
) -> Iterator[Configuration]:
    """The best configuration after each round.

    It is exact if the graph is narrow. Else it is annealed, ever more slowly, until many runs
    agree: both from a high temperature and from a strong transverse field.
    """
    first, second = system.pairs.T
    couplings = np.einsum("ba,bac,bc->b", axes[first], system.exchange, axes[second]) / 4
    fields = (axes * system.field).sum(axis=1) / 2
    order = elimination_order(system.n_sites, system.pairs[couplings != 0])
    if order is not None:
        signs = _eliminated(order, system.pairs[couplings != 0], couplings[couplings != 0], fields)
        vectors = axes * signs[:, None]
        yield Configuration(vectors, product_energy(system, vectors), True)
        return

    annealer = Annealer(system, axes[:, None])
    bound = -np.abs(couplings).sum() - np.abs(fields).sum()
    best, lowest, hits, sweeps = np.ones(system.n_sites), np.inf, 0, 16
    while True:
        began = clock.elapsed
        spins = annealer.run(_REPLICAS, sweeps, rng, clock.expired)
        tunnelled = annealer.run_in_transverse_field(_REPLICAS, 2 * sweeps, rng, clock.expired)
        spins = np.concatenate([spins, tunnelled], axis=2)
        energies = annealer.energies(spins)
        winner = np.argmin(energies)
        tie = 1e-12 * abs(energies[winner])
        if energies[winner] < lowest - tie:
            best, lowest, hits = spins[:, 0, winner], energies[winner], 0
        else:
            # Only runs after the one that found it count as confirming a minimum.
            hits += int(np.count_nonzero(energies <= lowest + tie)) * (sweeps >= 256)
        converged = lowest <= bound + tie or hits >= _HITS
        vectors = axes * best[:, None]
        yield Configuration(vectors, product_energy(system, vectors), bool(converged))
        if converged or clock.expired():
            return
        sweeps = max(16, int(sweeps * min(2, clock.left / (clock.elapsed - began + 1e-9))))


def elimination_order(n_sites: int, pairs: np.ndarray) -> list[int] | None:
    """Sites by fewest remaining neighbours, or None if their tables would be too large."""
    if len(pairs) > _WIDEST_TABLE * n_sites:
        return None
    neighbours: list[set[int]] = [set() for _ in range(n_sites)]
    for i, j in pairs.tolist():
        neighbours[i].add(j)
        neighbours[j].add(i)
    queue = sorted((len(others), site) for site, others in enumerate(neighbours))
    order: dict[int, None] = {}
    entries = 0
    while queue:
        width, site = heapq.heappop(queue)
        if site in order or width != len(neighbours[site]):
            continue
        entries += 2 ** min(width, 60)
        if width >= _WIDEST_TABLE or entries > _TABLE_ENTRIES:
            return None
        order[site] = None
        for other in neighbours[site]:
            neighbours[other] |= neighbours[site]
            neighbours[other] -= {site, other}
            heapq.heappush(queue, (len(neighbours[other]), other))
    return list(order)


def _eliminated(
    order: list[int], pairs: np.ndarray, couplings: np.ndarray, fields: np.ndarray
) -> Float[np.ndarray, " sites"]:
    """The signs that minimise Σ J s s′ + Σ h s: minimise over one site at a time, then go back."""
    place, signs = np.argsort(order), np.array([1.0, -1.0])
    # A table has an axis for each of its sites, in order, and waits for the first of them.
    tables = [[((k,), fields[site] * signs)] for k, site in enumerate(order)]
    for scope, coupling in zip(np.sort(place[pairs]).tolist(), couplings, strict=True):
        tables[scope[0]].append((tuple(scope), coupling * np.outer(signs, signs)))
    choices = []
    for waiting in tables:
        scope = sorted({k for sites, _ in waiting for k in sites})
        total = np.zeros(())
        while waiting:
            sites, table = waiting.pop()
            total = total + table.reshape([2 if k in sites else 1 for k in scope])
        choices.append((scope[1:], total[1] < total[0]))
        if len(scope) > 1:
            tables[scope[1]].append((tuple(scope[1:]), total.min(axis=0)))
    down = np.zeros(len(order), int)
    for k, (others, choice) in reversed(list(enumerate(choices))):
        down[k] = choice[tuple(down[others])]
    return signs[down[place]]
