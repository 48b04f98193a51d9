"""Exact diagonalisation, using what H conserves and the parts into which it falls."""

import dataclasses
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hzlib.ed.lanczos import ascending_levels
from hzlib.ed.sectors import Sector, Symmetry, ladder_form
from hzlib.systems.hamiltonian import Hamiltonian, Reference
from hzlib.systems.names import BadInput, within

MAX_STATES = 2**24  # in one sector: 24 spins in general, 26 if S_z is conserved
MAX_LEVELS = 4096
_MAX_COUPLED_SITES = 40
_MAX_SITES = 1024  # in all, when the system falls into small parts
_DENSE_STATES = 200
_CHEAP_WORK = 3e7  # see _Plan.work


class _Plan(NamedTuple):
    """The sectors in which the lowest levels of one connected part can lie."""

    system: Hamiltonian
    symmetry: Symmetry
    charges: dict[int, int]  # how many sectors have the same levels as this one

    def size(self, charge: int) -> int:
        n = self.system.n_sites
        return {"number": math.comb(n, charge), "parity": 2 ** (n - 1), "none": 2**n}[self.symmetry]

    @property
    def work(self) -> float:
        """States times terms, a measure of one product with H, plus the cost of setting up."""
        couplings, fields = ladder_form(self.system)
        per_state = (len(couplings) + len(fields)) * (3 if np.iscomplexobj(fields) else 1)
        if not (couplings[:, :2].any() or couplings[:, :, :2].any() or fields[:, :2].any()):
            per_state = 1
        return sum(1e5 + per_state * self.size(charge) for charge in self.charges)


def lowest_energies(system: Hamiltonian, states: int = 1) -> Float[np.ndarray, " states"]:
    """The lowest levels with their multiplicity, in the sector `system.sz` if that is set."""
    check_feasible(system, states)
    energies = np.zeros(1)
    with within(system.tag):
        for plan in _plans(system, states):
            levels = plan.system.scale * np.array(_lowest(plan, states))
            energies = np.sort(np.add.outer(energies, levels), axis=None)[:states]
    return energies + system.offset


def check_feasible(system: Hamiltonian, states: int = 1) -> None:
    """Refuse a request that `lowest_energies` cannot meet, before any work."""
    if not system.is_quadratic_spin_half:
        raise BadInput("exact diagonalisation takes only spins ½ with pair terms.", system.tag)
    if not 1 <= states <= MAX_LEVELS:
        raise BadInput(f"ask for 1 to {MAX_LEVELS} states, not {states}.", system.tag)
    plans = _plans(system, states)
    largest = max((plan.size(charge) for plan in plans for charge in plan.charges), default=0)
    if not plans or largest > MAX_STATES:
        raise BadInput(
            f"{system.n_sites} spins are too many for exact diagonalisation, whose limit is "
            f"{MAX_STATES:,} states (24 spins, or 26 if S_z is conserved). Use `hzlib solve`.",
            system.tag,
        )
    if largest * states > 8 * MAX_STATES:
        most = 8 * MAX_STATES // largest
        raise BadInput(f"{states} states would not fit in memory; ask for {most}.", system.tag)
    total = 2**system.n_sites if system.sz is None else largest
    if states > total:
        raise BadInput(f"there are only {total} states, not {states}. Ask for fewer.", system.tag)


def is_cheap(system: Hamiltonian) -> bool:
    """Whether the ground-state energy takes a few seconds at most. True up to 16 spins."""
    plans = _plans(system, 1)
    return bool(plans) and sum(plan.work for plan in plans) <= _CHEAP_WORK


def exact_reference(system: Hamiltonian) -> Reference | None:
    """The exact ground-state energy, where that is cheap."""
    if not is_cheap(system):
        return None
    return Reference(float(lowest_energies(system)[0]), "exact", "exact diagonalisation")


def _plans(system: Hamiltonian, states: int) -> list[_Plan]:
    """A plan for each part that is not coupled to the rest; none if a part is far too large."""
    if system.n_sites > _MAX_SITES or not system.is_quadratic_spin_half:
        return []
    coupled = system.exchange.any(axis=(1, 2))
    pairs, exchange = system.pairs[coupled], system.exchange[coupled]
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(system.n_sites,) * 2)
    _, part_of = connected_components(graph, directed=False)
    if system.sz is not None:
        part_of[:] = 0  # A sector ties the parts together.
    if np.bincount(part_of).max() > _MAX_COUPLED_SITES:
        return []
    plans = []
    for part in np.unique(part_of):
        sites, bonds = np.flatnonzero(part_of == part), part_of[pairs[:, 0]] == part
        arrays = np.searchsorted(sites, pairs[bonds]), exchange[bonds], system.field[sites]
        plans.append(_plan(Hamiltonian(len(sites), *arrays, sz=system.sz), states))
    return plans


def _plan(system: Hamiltonian, states: int) -> _Plan:
    """The least work among the three choices of the axis of quantisation."""
    n = system.n_sites
    if system.sz is not None:
        return _Plan(system, "number", {round(n / 2 - system.sz): 1})
    if 2**n <= _DENSE_STATES:
        return _Plan(system, "none", {0: 1})
    plans = []
    for axes in [0, 1, 2], [1, 2, 0], [2, 0, 1]:
        exchange, field = system.exchange[:, axes][:, :, axes], system.field[:, axes]
        turned = dataclasses.replace(system, exchange=exchange, field=field)
        if turned.conserves_sz:
            plans.append(_Plan(turned, "number", _magnetisations(turned, states)))
        elif not (exchange[:, :2, 2].any() or exchange[:, 2, :2].any() or field[:, :2].any()):
            plans.append(_Plan(turned, "parity", {0: 1, 1: 1}))
        else:
            plans.append(_Plan(turned, "none", {0: 1}))
    return min(plans, key=lambda plan: (max(map(plan.size, plan.charges)), plan.work))


def _magnetisations(system: Hamiltonian, states: int) -> dict[int, int]:
    n = system.n_sites
    if system.field.any():
        return dict.fromkeys(range(n + 1), 1)
    # Time reversal gives the sectors ±S_z the same levels.
    downs = range(n // 2, -1, -1)
    if (system.exchange == system.exchange[:, :1, :1] * np.eye(3)).all():
        # Every multiplet has its members in the sectors nearest to S_z = 0.
        downs = downs[: states // 2 + 1 if n % 2 == 0 else (states + 1) // 2]
    return {down: 1 if 2 * down == n else 2 for down in downs}


def _lowest(plan: _Plan, states: int) -> list[float]:
    """At most `states` levels of the normalised part."""
    system = plan.system.normalised()
    width = float(np.abs(system.exchange).sum() / 2 + np.abs(system.field).sum() + 1)
    sectors = []
    for charge, copies in plan.charges.items():
        levels = _levels(Sector(system, plan.symmetry, charge), states, width)
        if states == 1:
            levels = list(itertools.islice(levels, 1))  # Frees this sector before the next.
        sectors.append(_repeated(levels, copies))
    return sorted(itertools.islice(heapq.merge(*sectors), states))


def _repeated(levels: Iterable[float], copies: int) -> Iterator[float]:
    return (level for level in levels for _ in range(copies))


def _levels(sector: Sector, states: int, width: float) -> Iterable[float]:
    size = len(sector.diagonal)
    if sector.is_diagonal:
        return np.sort(np.partition(sector.diagonal, min(states, size) - 1)[:states])
    if size <= min(_DENSE_STATES * max(1, states // 2), MAX_LEVELS):
        return np.linalg.eigvalsh(sector.matrix().toarray())
    return ascending_levels(sector.product(), size, sector.dtype, width)
