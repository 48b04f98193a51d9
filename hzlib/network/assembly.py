"""From a Hamiltonian to its tree operator."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from math import isqrt

import numpy as np
from jaxtyping import Inexact
from scipy import sparse

from hzlib.network.couplings import NodeCouplings, stream_by_charge
from hzlib.network.state import Children, spans
from hzlib.network.strings import Channel, Strings, factor_matrix
from hzlib.network.topology import Topology
from hzlib.network.tree_operator import Channels, Coupling, SiteOperators, TreeOperator
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spin import Site
from hzlib.tensors.groups import NONE, SU2, U1, Z2, Group, Triple

_ROUNDING = 1e-14
_REAL_AXES = np.diag([1, 1j, 1])
_LADDER = np.array([[1, 0, 1], [-1j, 0, 1j], [0, 2**0.5, 0]]) / 2**0.5
AXES = {
    NONE: {0: _REAL_AXES},
    Z2: {0: _REAL_AXES[:, 2:], 1: _REAL_AXES[:, :2]},
    U1: {2: _LADDER[:, :1], 0: _LADDER[:, 1:2], -2: _LADDER[:, 2:]},
}
"""S_a = Σ AXES[group][charge][a, n] B_n, for real operators B_n of each charge."""
Counts = dict[int, int]


def tree_operator(
    system: Hamiltonian,
    group: Group,
    children: Children,
    check_time: Callable[[], None] = lambda: None,
) -> TreeOperator:
    """The part of H − offset that commutes with the group, about z; of two or more sites.

    The couplings across each cut are compressed to their rank, within each charge.
    """
    topology = Topology(children, [site.dimension for site in system.sites])
    strings = Strings(system.expanded_terms, group, topology)
    matrices = _coupling_matrices(system, group, spans(children)[system.pairs, 0])
    sites = _site_operators(system, group, list(matrices), strings)
    channels = [Channels(group, {k: len(stack) for k, stack in one.items()}) for one in sites]
    couplings = {}
    for node, maps in enumerate(stream_by_charge(children, matrices, group.dual), len(sites)):
        check_time()
        counts: Counts = defaultdict(int, {0: 2})
        for charge, one in maps.items():
            counts[charge] += one.from_left.shape[1]
        for charge, names in strings.names[node].items():
            counts[charge] += len(names)
        channels.append(Channels(group, counts))
        vertices = [*topology.neighbours[node][:2], node]
        legs = [channels[vertex].counts for vertex in vertices]
        couplings[node] = [
            *_own_terms(legs),
            *_pair_couplings(group, legs, maps),
            *_string_couplings(legs, [strings.names[v] for v in vertices], strings.entries[node]),
        ]
    arrays: list = [factor for own in couplings.values() for one in own for factor in one.factors]
    is_complex = any(map(np.iscomplexobj, [*arrays, *(one[0] for one in sites)]))
    return TreeOperator(group, topology, sites, channels, couplings, is_complex)


def site_energies(system: Hamiltonian) -> list[Inexact[np.ndarray, "states states"]]:
    """The terms on each single site; a constant is on the first."""
    energies = []
    for site, field, anisotropy in zip(system.sites, system.field, system.single_ion, strict=True):
        spin = site.operators
        energies.append((field @ spin.reshape(3, -1)).reshape(spin.shape[1:]))
        if anisotropy.any():
            energies[-1] += (spin @ np.tensordot(anisotropy, spin, 1)).sum(axis=0)
    for monomial, weight in system.expanded_terms.items():
        if len(monomial) < 2:
            where, index = monomial[0] if monomial else (0, 0)
            energies[where] += weight.real * system.sites[where].multipoles(isqrt(index))[index]
    return energies


def spin_channels(group: Group, site: Site) -> SiteOperators:
    """The operators B of `AXES`, or under SU(2) the vector S."""
    return dict(_spin_channels(group, site))


@cache
def _spin_channels(group: Group, site: Site) -> SiteOperators:
    if group is SU2:
        return {2: np.full((1, 1, 1), (site.spin * (site.spin + 1)) ** 0.5)}
    return {k: np.tensordot(one.conj().T, site.operators, 1).real for k, one in AXES[group].items()}


def _real_if_close(array: np.ndarray) -> np.ndarray:
    """Each entry of the first axis is judged by its own size."""
    sizes = np.abs(array).max(axis=tuple(range(1, array.ndim)), keepdims=True)
    return array.real if (np.abs(array.imag) <= 10 * _ROUNDING * sizes).all() else array


def _coupling_matrices(
    system: Hamiltonian, group: Group, places: np.ndarray
) -> dict[int, sparse.csr_array]:
    """Those of `stream_by_charge`, for the charges that are coupled."""
    both_ways = np.concatenate([system.exchange, system.exchange.mT])
    places = np.concatenate([places, places[:, ::-1]])
    if group is SU2:  # S·S′ = −√3 [S ⊗ S′]⁰
        parts = {2: -np.einsum("baa->b", both_ways)[:, None, None] / 3**0.5}
    else:
        axes = AXES[group]
        parts = {k: axes[k].T @ both_ways @ axes[group.dual(k)] for k in axes}
    sizes, matrices = np.abs(both_ways).max(axis=(1, 2), keepdims=True), {}
    for charge, part in parts.items():
        real, imaginary = (x * (np.abs(x) > _ROUNDING * sizes) for x in (part.real, part.imag))
        part, width = real + 1j * imaginary if imaginary.any() else real, part.shape[1]
        bond, first, second = np.nonzero(part)
        if len(bond):
            indices = width * places[bond, 0] + first, width * places[bond, 1] + second
            shape = (width * system.n_sites,) * 2
            matrices[charge] = sparse.csr_array((part[bond, first, second], indices), shape=shape)
    return matrices


def _site_operators(
    system: Hamiltonian, group: Group, charges: list[int], strings: Strings
) -> list[SiteOperators]:
    found = []
    for index, (site, energy) in enumerate(zip(system.sites, site_energies(system), strict=True)):
        if group is SU2:
            energy = np.trace(energy).reshape(1, 1) / site.dimension
        stacks = defaultdict(list, {0: [np.eye(len(energy)), _real_if_close(energy[None])[0]]})
        for charge in charges:
            stacks[charge] += list(_spin_channels(group, site)[charge])
        for charge, names in strings.names[index].items():
            stacks[charge] += [factor_matrix(group, site.dimension, name) for name in names]  # type: ignore[arg-type]
        found.append({charge: np.array(stack) for charge, stack in stacks.items()})
    return found


def _own_terms(legs: list[Counts]) -> Iterator[Coupling]:
    yield Coupling((0, 0, 0), (np.eye(1, legs[0][0], 1), None, None))
    yield Coupling((0, 0, 0), (None, np.eye(1, legs[1][0], 1), None))
    yield Coupling((0, 0, 0), (None, None, np.eye(1, legs[2][0], 0)))


def _pair_couplings(
    group: Group, legs: list[Counts], maps: dict[int, NodeCouplings]
) -> Iterator[Coupling]:
    for k, (across, from_left, from_right) in maps.items():
        for charges, pair, matrix in (
            ((k, group.dual(k), 0), (0, 1), across),
            ((k, 0, k), (0, 2), from_left),
            ((0, k, k), (1, 2), from_right),
        ):
            if matrix.size:
                # A channel has norm 1, so only the coupling across has a scale of its own.
                floor = 0.0 if matrix is across else _ROUNDING
                yield from _factorised(legs, charges, pair, matrix, [2 * (k == 0)] * 2, floor)


def _factorised(
    legs: list[Counts],
    charges: Triple,
    pair: tuple[int, ...],
    matrix: np.ndarray,
    starts: list[int],
    floor: float = 0.0,
) -> Iterator[Coupling]:
    """The coupling by `matrix` of two legs' channels, from these places on."""
    first, values, second = np.linalg.svd(matrix, full_matrices=False)
    if rank := int(np.count_nonzero(values > max(floor, _ROUNDING * values[0]))):
        factors: list = [None, None, None]
        for leg, start, rows in zip(pair, starts, ((first * values).T, second), strict=True):
            factors[leg] = np.zeros((rank, legs[leg][charges[leg]]), matrix.dtype)
            factors[leg][:, start : start + rows.shape[1]] = rows[:rank]
        yield Coupling(charges, (factors[0], factors[1], factors[2]))


def _string_couplings(
    legs: list[Counts], names: list[dict[int, dict]], entries: dict[tuple[Channel, ...], complex]
) -> Iterator[Coupling]:
    kinds = defaultdict(list)
    for channels, weight in entries.items():
        charges = tuple(channel[0] if channel else 0 for channel in channels)
        used = tuple(leg for leg in range(3) if channels[leg])
        kinds[charges, used].append(([channel[1] for channel in channels if channel], weight))
    for (charges, used), rows in kinds.items():
        places, weights = np.array([row[0] for row in rows]), np.array([row[1] for row in rows])
        sizes = [len(names[leg][charges[leg]]) for leg in used]
        starts = [legs[leg][charges[leg]] - size for leg, size in zip(used, sizes, strict=True)]
        if len(used) == 2:
            matrix = np.zeros(sizes, weights.dtype)
            matrix[*places.T] = weights
            yield from _factorised(legs, charges, used, matrix, starts)  # type: ignore[arg-type]
            continue
        # One leg takes the weights, and the sum has a term for each pair on the other two.
        summed = int(np.argmax(sizes))
        terms = np.unique(np.delete(places, summed, axis=1), axis=0, return_inverse=True)[1]
        factors = []
        for leg in range(3):
            shape = terms.max() + 1, legs[leg][charges[leg]]
            factors.append(np.zeros(shape, weights.dtype if leg == summed else float))
            factors[leg][terms, starts[leg] + places[:, leg]] = weights if leg == summed else 1
        yield Coupling(charges, (factors[0], factors[1], factors[2]))  # type: ignore[arg-type]
