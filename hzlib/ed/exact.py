"""Exact diagonalisation: what is feasible, what is cheap, and the parts into which H falls."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hzlib.ed.blocks import Stalled
from hzlib.ed.levels import Search
from hzlib.ed.symmetry import MOST_STATES
from hzlib.systems.hamiltonian import Hamiltonian, Reference
from hzlib.systems.names import BadInput, within
from hzlib.systems.spectrum import MOST_LEVELS

_MOST_BITS = 42  # of the number of states of coupled sites
_MOST_SITES = 1024  # in all, when the system falls into small parts
_CHEAP_SECONDS = 3.0


def search_of(
    system: Hamiltonian,
    *,
    total_spin: float | None = None,
    momentum: Sequence[float] | None = None,
    labelled: bool = True,
) -> Search | None:
    """None if the system is too large."""
    if bits(system) > _MOST_BITS:
        return None
    with within(system.tag):
        search = Search(system, total_spin=total_spin, momentum=momentum, labelled=labelled)
    return search if search.is_feasible else None


def bits(system: Hamiltonian) -> float:
    """log₂ of the number of states."""
    return float(np.log2(2 * system.spins + 1).sum())


def lowest_energies(system: Hamiltonian, states: int = 1) -> Float[np.ndarray, " states"]:
    """The lowest levels with their multiplicity, in the sector `system.sz` if that is set."""
    energies = np.zeros(1)
    check_count(system, states)
    for search in [feasible(part, states, labelled=False) for _, part in parts_of(system)]:
        if states == 1:
            levels = [search.lowest_energy()]
        else:
            levels = [one.energy for one in search.spectrum(states, counted=False).levels[:states]]
        energies = np.sort(np.add.outer(energies, levels), axis=None)[:states]
    return energies + system.offset


def feasible(system: Hamiltonian, states: int, **options: Any) -> Search:
    """`search_of`, or an error that says what is too large."""
    search = search_of(system, **options)
    if search is None:
        raise BadInput(
            f"{system.n_sites} spins are too many for exact diagonalisation, whose limit is "
            f"{MOST_STATES:,} states in a sector: 24 spins ½, 26 if S_z is conserved, and about "
            "32 with translations too. Use `hzlib solve`.",
            system.tag,
        )
    if states > (most := int(8 * MOST_STATES / search.largest)):
        raise BadInput(f"{states} states would not fit in memory; ask for {most}.", system.tag)
    return search


def check_count(system: Hamiltonian, states: int) -> None:
    """Refuse more levels than there are."""
    if not 1 <= states <= MOST_LEVELS:
        raise BadInput(f"ask for 1 to {MOST_LEVELS} states, not {states}.", system.tag)
    if system.sz is None:
        total = math.prod(site.dimension for site in system.sites[:16])
    else:
        counts, downs = np.ones(1), round(float(system.spins.sum()) - abs(system.sz))
        for site in system.sites:
            counts = np.convolve(counts, np.ones(site.dimension))[: downs + 1].clip(0, 1e9)
        total = int(counts[downs])
    if states > total:
        raise BadInput(f"there are only {total} states, not {states}. Ask for fewer.", system.tag)


def exact_reference(system: Hamiltonian) -> Reference | None:
    """The exact ground-state energy, where that takes a few seconds at most."""
    searches, seconds = [], 0.0
    for _, part in parts_of(system):
        search = search_of(part, labelled=False) if bits(part) <= 26 else None
        if search is None or (seconds := seconds + search.seconds(0)) > _CHEAP_SECONDS:
            return None
        search.patience = _CHEAP_SECONDS
        searches.append(search)
    try:
        energy = sum(search.lowest_energy() for search in searches) + system.offset
    except Stalled:
        return None
    return Reference(energy, "exact", "exact diagonalisation")


def parts_of(system: Hamiltonian) -> list[tuple[Int[np.ndarray, " sites"], Hamiltonian]]:
    """The parts that no term joins, without the offset. A sector of S_z ties them together."""
    bonds = system.pairs[system.exchange.any(axis=(1, 2))].tolist()
    bonds += [(term.sites[0], site) for term in system.terms for site in term.sites]
    ends = np.array(bonds, int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(bonds)), tuple(ends)), shape=(system.n_sites,) * 2)
    count, part_of = connected_components(graph, directed=False)
    if count == 1 or system.sz is not None or system.n_sites > _MOST_SITES:
        return [(np.arange(system.n_sites), dataclasses.replace(system, offset=0.0))]
    insides = (part_of == part for part in range(count))
    return [(np.flatnonzero(inside), _restricted(system, inside)) for inside in insides]


def _restricted(system: Hamiltonian, inside: np.ndarray) -> Hamiltonian:
    places, bonds = np.cumsum(inside) - 1, inside[system.pairs].all(axis=1)
    return Hamiltonian(
        int(inside.sum()),
        places[system.pairs[bonds]],
        system.exchange[bonds],
        system.field[inside],
        tag=system.tag,
        spins=system.spins[inside],
        single_ion=system.single_ion[inside],
        terms=tuple(term.moved(places) for term in system.terms if inside[term.sites[0]]),
    )
