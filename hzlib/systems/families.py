"""Random families of Hamiltonians, for training. Each exists at every size from two sites up."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from numpy.typing import ArrayLike

from hzlib.errors import HzlibError
from hzlib.systems.bonds import CROSS, Exchange, Pairs, sorted_bonds
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lattices import LATTICES, Link
from hzlib.systems.names import listed, suggestion

Bonds = tuple[Pairs, Exchange]
Terms = tuple[Sequence[Bonds], ArrayLike]
"""Groups of bonds, which add up where they overlap, and one field for all sites or for each."""

_HEISENBERG = np.eye(3)
_ISING = np.diag([0.0, 0.0, 1.0])
_X, _, _Z = np.eye(3)


def draw_system(family: str, n_sites: int, rng: Generator) -> Hamiltonian:
    """One system of the family, with exactly `n_sites` sites."""
    if family not in FAMILIES:
        raise HzlibError(
            f"There is no family {family!r}.{suggestion(family, FAMILIES)} "
            f"Choose from {listed(FAMILIES, len(FAMILIES))}."
        )
    if n_sites < 2:
        raise HzlibError(f"A random system needs at least 2 sites, not {n_sites}.")
    groups, field = FAMILIES[family](n_sites, rng)
    pairs, exchange = (np.concatenate(parts) for parts in zip(*groups, strict=True))
    pairs, exchange = sorted_bonds(n_sites, pairs, exchange, str, duplicates="sum")
    field = np.broadcast_to(field, (n_sites, 3))
    return Hamiltonian(n_sites, pairs, exchange, field, tag=f"{family}_{n_sites}", category=family)


def _bonds(pairs: Pairs, strength: ArrayLike, form: np.ndarray = _HEISENBERG) -> Bonds:
    return pairs, np.broadcast_to(strength, len(pairs))[:, None, None] * form


def _chain(n: int, periodic: bool, step: int = 1) -> Pairs:
    sites = np.arange(n if periodic and n > 2 * step else max(n - step, 0))
    return np.stack([sites, (sites + step) % n], axis=1)


def _any_chain(n: int, rng: Generator) -> Pairs:
    return _chain(n, rng.random() < 0.5)


def _patch(name: str, n: int, rng: Generator) -> Callable[[Sequence[Link]], Pairs]:
    """The first n sites of a roughly square piece of a lattice; whole pieces may be periodic."""
    lattice = LATTICES[name]
    cells = math.ceil(n / len(lattice.basis))
    widths = range(math.ceil(math.sqrt(cells / 2.5)), math.isqrt(cells) + 1)
    width = int(rng.choice([w for w in widths if cells % w == 0] or [math.isqrt(cells)]))
    size = math.ceil(cells / width), width
    wraps = lattice.n_sites(size) == n and rng.random() < 0.35
    periodic = [wraps and side > 2 for side in size]

    def pairs(links: Sequence[Link]) -> Pairs:
        found = np.concatenate([lattice.pairs(link, size, periodic) for link in links])
        return found[found.max(axis=1) < n]

    return pairs


def _complete(n: int) -> Pairs:
    return np.stack(np.triu_indices(n, 1), axis=1)


def _cubic_graph(n: int, rng: Generator) -> Pairs:
    """A uniform random graph of degree 3; one site has degree 2 when n is odd."""
    if n <= 4:
        return _complete(n)
    ends = np.repeat(np.arange(n), 3)[n % 2 :]
    while True:
        pairs = np.sort(rng.permutation(ends).reshape(-1, 2), axis=1)
        if (pairs[:, 0] < pairs[:, 1]).all() and len(np.unique(pairs @ [n, 1])) == len(pairs):
            return pairs


def _xxz(anisotropy: float) -> Float[np.ndarray, "3 3"]:
    return np.diag([1, 1, anisotropy])


def _xxz_chain(n: int, rng: Generator) -> Terms:
    field = rng.uniform(0, 0.6) * (rng.random() < 0.5)
    return [_bonds(_any_chain(n, rng), 1, _xxz(rng.uniform(-1, 2)))], field * _Z


def _j1j2_chain(n: int, rng: Generator) -> Terms:
    periodic = rng.random() < 0.5
    return [_bonds(_chain(n, periodic), 1), _bonds(_chain(n, periodic, 2), rng.uniform(0, 0.8))], 0


def _tfi_chain(n: int, rng: Generator) -> Terms:
    return [_bonds(_any_chain(n, rng), -1, _ISING)], rng.uniform(0.1, 1) * _X


def _random_bond_chain(n: int, rng: Generator) -> Terms:
    pairs = _any_chain(n, rng)
    return [_bonds(pairs, rng.uniform(0.2, 1.5, len(pairs)))], 0


def _dm_chain(n: int, rng: Generator) -> Terms:
    form = _HEISENBERG + np.tensordot(rng.normal(0, 0.4, 3), CROSS, 1)
    return [_bonds(_any_chain(n, rng), 1, form)], rng.normal(0, 0.3, 3)


def _ladder(n: int, rng: Generator) -> Terms:
    legs = _chain(n, n % 2 == 0 and rng.random() < 0.25, 2)
    return [_bonds(legs, 1), _bonds(_chain(n, False)[::2], rng.uniform(-1, 1.5))], 0


def _square_j1j2(n: int, rng: Generator) -> Terms:
    pairs, square = _patch("square", n, rng), LATTICES["square"]
    return [_bonds(pairs(square.nearest), 1), _bonds(pairs(square.second), rng.uniform(0, 0.8))], 0


def _triangular(n: int, rng: Generator) -> Terms:
    pairs, links = _patch("triangular", n, rng), LATTICES["triangular"].nearest
    return [_bonds(pairs(links[::2]), 1), _bonds(pairs(links[1:2]), rng.uniform(0.5, 1.2))], 0


def _heisenberg_graph(n: int, rng: Generator) -> Terms:
    pairs = _cubic_graph(n, rng)
    return [_bonds(pairs, rng.uniform(0.5, 1.5, len(pairs)))], 0


def _ising_glass(n: int, rng: Generator) -> Terms:
    pairs = _cubic_graph(n, rng)
    return [_bonds(pairs, rng.normal(size=len(pairs)), _ISING)], rng.uniform(0.1, 0.8) * _X


def _maxcut(n: int, rng: Generator) -> Terms:
    return [_bonds(_cubic_graph(n, rng), 2, _ISING)], 0


def _general(n: int, rng: Generator) -> Terms:
    pairs = _cubic_graph(n, rng)
    return [(pairs, rng.normal(size=(len(pairs), 3, 3)))], rng.normal(0, 0.5, (n, 3))


def _long_range(n: int, rng: Generator) -> Terms:
    """Couplings that fall as a power of the distance along a chain: XXZ, or Ising in a field."""
    pairs = _complete(n)
    strength = (pairs[:, 1] - pairs[:, 0]) ** -rng.uniform(0.8, 3)
    if rng.random() < 0.5:
        return [_bonds(pairs, strength, _xxz(rng.uniform(-0.5, 2)))], 0
    return [_bonds(pairs, rng.choice([-1, 1]) * strength, _ISING)], rng.uniform(0.1, 1.5) * _X


def _field_chain(n: int, rng: Generator) -> Terms:
    """An XXZ chain in strong random fields, along z or in all directions."""
    directions = _Z if rng.random() < 0.5 else np.ones(3)
    field = rng.uniform(0.3, 3) * rng.uniform(-1, 1, (n, 3)) * directions
    return [_bonds(_any_chain(n, rng), 1, _xxz(rng.uniform(0, 1.5)))], field


def _xy_chain(n: int, rng: Generator) -> Terms:
    pairs = _any_chain(n, rng)
    strength = 1 + rng.uniform(0, 0.6) * rng.uniform(-1, 1, len(pairs))
    anisotropy, field = rng.uniform(0, 1, 2) * (rng.random(2) < 0.5)
    return [_bonds(pairs, strength, np.diag([1 + anisotropy, 1 - anisotropy, 0]))], field * _Z


def _tfi_square(n: int, rng: Generator) -> Terms:
    pairs = _patch("square", n, rng)(LATTICES["square"].nearest)
    return [_bonds(pairs, rng.choice([-1, 1]), _ISING)], rng.uniform(0.3, 2.5) * _X


def _kitaev(n: int, rng: Generator) -> Terms:
    """The Kitaev–Heisenberg model on the honeycomb lattice, in a field along (1, 1, 1)."""
    pairs, angle = _patch("honeycomb", n, rng), rng.uniform(0, 2 * np.pi)
    forms = [np.cos(angle) * _HEISENBERG + 2 * np.sin(angle) * np.diag(axis) for axis in np.eye(3)]
    links = LATTICES["honeycomb"].nearest
    groups = [_bonds(pairs([link]), 1, form) for link, form in zip(links, forms, strict=True)]
    return groups, rng.uniform(0, 0.3) * (rng.random() < 0.5)


def _kagome(n: int, rng: Generator) -> Terms:
    pairs = _patch("kagome", n, rng)(LATTICES["kagome"].nearest)
    return [_bonds(pairs, 1, _xxz(1 if rng.random() < 0.5 else rng.uniform(0, 2)))], 0


def _dense_glass(n: int, rng: Generator) -> Terms:
    """Sherrington–Kirkpatrick couplings: Heisenberg, or Ising in a transverse field."""
    pairs = _complete(n)
    strength = rng.normal(0, 2 / math.sqrt(n), len(pairs))
    if rng.random() < 0.3:
        return [_bonds(pairs, strength)], 0
    return [_bonds(pairs, strength, _ISING)], rng.uniform(0, 1.5) * _X


def _xxz_lattice(n: int, rng: Generator) -> Terms:
    """Nearest neighbours on a planar lattice: Heisenberg or XXZ, sometimes in a field."""
    name = str(rng.choice(["square", "square", "triangular", "honeycomb"]))
    pairs = _patch(name, n, rng)(LATTICES[name].nearest)
    form = _xxz(1 if rng.random() < 0.5 else rng.uniform(-1, 2))
    return [_bonds(pairs, 1, form)], rng.uniform(0, 2) * (rng.random() < 0.3) * _Z


def _random_graph(n: int, rng: Generator) -> Terms:
    """A random tree with further random bonds: XYZ or Heisenberg, some of them ferromagnetic."""
    sites = np.arange(1, n)
    loops = _complete(n)[rng.random(n * (n - 1) // 2) < rng.uniform(0, 3) / n]
    pairs = np.concatenate([np.stack([rng.integers(sites), sites], axis=1), loops])
    signs = np.where(rng.random(len(pairs)) < rng.uniform(-0.3, 0.5), -1, 1)
    form = np.diag(1 + rng.uniform(-1, 1, 3) * (rng.random() < 0.5))
    field = rng.normal(0, 0.3, (n, 3)) * (rng.random() < 0.3)
    return [_bonds(pairs, signs * rng.lognormal(0, rng.uniform(0, 0.7), len(pairs)), form)], field


FAMILIES: dict[str, Callable[[int, Generator], Terms]] = {
    "xxz_chain": _xxz_chain,
    "j1j2_chain": _j1j2_chain,
    "tfi_chain": _tfi_chain,
    "random_bond_chain": _random_bond_chain,
    "dm_chain": _dm_chain,
    "ladder": _ladder,
    "square_j1j2": _square_j1j2,
    "triangular": _triangular,
    "heisenberg_graph": _heisenberg_graph,
    "ising_glass": _ising_glass,
    "maxcut": _maxcut,
    "general": _general,
    "long_range": _long_range,
    "field_chain": _field_chain,
    "xy_chain": _xy_chain,
    "tfi_square": _tfi_square,
    "kitaev": _kitaev,
    "kagome": _kagome,
    "dense_glass": _dense_glass,
    "xxz_lattice": _xxz_lattice,
    "random_graph": _random_graph,
}
PANEL_FAMILIES = tuple(FAMILIES)[:12]
