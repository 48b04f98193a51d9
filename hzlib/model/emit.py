"""Zero-shot states: the network's own tree for each Hamiltonian, in NumPy, many at a time.

The beam's routes hold a contest. Each gets its tree at a small χ, and the lowest energy wins.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.devices import has_gpu
from hzlib.errors import HzlibError
from hzlib.model.blocks import tree_energies
from hzlib.model.bonds import Bonds, by_padded_size, dense_bonds, listed_bonds, padded_size
from hzlib.model.frames import classical_directions, classical_frames, spinor_rotations
from hzlib.model.problem import Problem, bonds_on
from hzlib.model.search import automorphisms, search
from hzlib.model.trees import tree_on
from hzlib.model.unpadding import in_double, unpadded
from hzlib.model.weights import Weights
from hzlib.network.block_state import plain
from hzlib.network.expectation import energy_of
from hzlib.network.state import Tree
from hzlib.systems.hamiltonian import Hamiltonian

MOST_SITES = 2**14

_CONTESTANTS, _CONTEST_BOND = 4, 8
# Guides and contestants where more pay: smaller trees try every cut, and larger ones take long.
_WIDER = {32: (24, 8)}
_DENSE_UP_TO = 64
# Larger batches would leave the processor's cache.
_LEAVES_AT_ONCE = 512
_SHARDED_FROM = 2**13


class ModelState(NamedTuple):
    """The winner of a system's contest, in the system's own labels, frame and units."""

    tree: Tree
    energy: float  # contracted in float64, with the offset


def _largest_bond(n_sites: int) -> int:
    """A node costs χ⁶ in time and χ⁴ in memory, so beyond this sweeps are the cheaper way down."""
    return 16 if n_sites <= 512 else 8


def usual_bond(n_sites: int) -> int:
    """χ unless another is asked for. Small systems do well with less than the largest."""
    return _largest_bond(n_sites) if n_sites > 16 else _CONTEST_BOND


def batches(systems: Sequence[Hamiltonian]) -> Iterator[list[int]]:
    """The rows of systems that go through the network together: they share a padded size."""
    return by_padded_size(
        systems, lambda size: _LEAVES_AT_ONCE // size if size <= _DENSE_UP_TO else 1
    )


def model_states(
    network: Weights, systems: Sequence[Hamiltonian], bond_dimension: int | None = None
) -> list[ModelState]:
    """Each system's state."""
    states: dict[int, ModelState] = {}
    for rows in batches(systems):
        batch = [systems[row] for row in rows]
        first = batch[0]
        for system in batch:
            if not system.is_quadratic_spin_half:
                raise HzlibError(
                    f"{system.tag}: the model takes only spins 1/2 with terms on one or two sites. "
                    "Allow sweeps, which do without it."
                )
        if first.n_sites > MOST_SITES:
            raise HzlibError(
                f"{first.tag}: the model takes at most {MOST_SITES} sites, not {first.n_sites}. "
                "Allow sweeps, which do without it."
            )
        bond = min(bond_dimension or usual_bond(first.n_sites), _largest_bond(first.n_sites))
        if padded_size(first.n_sites) <= _DENSE_UP_TO:
            states.update(zip(rows, _small_states(network, batch, bond), strict=True))
        else:
            states[rows[0]] = _large_state(network, first, bond)
    return [states[row] for row in range(len(systems))]


def _small_states(network: Weights, systems: Sequence[Hamiltonian], bond: int) -> list[ModelState]:
    bonds, rotations = _framed(dense_bonds(systems))
    guides, width = _WIDER.get(bonds.real.shape[-1], (None, _CONTESTANTS))
    problems = Problem.of(bonds, guides)
    sites = network.trunk(problems.features)
    beam = search(network, sites, problems, list(map(automorphisms, systems)), width)
    owners, routes = np.nonzero(beam.distinct)[0], beam.routes[beam.distinct]
    entrants = routes, sites[owners], problems.rows(owners)
    levels, energies = tree_on(network, *entrants, min(bond, _CONTEST_BOND))
    winners = np.lexsort((energies, owners))[np.searchsorted(owners, np.arange(len(systems)))]
    levels, routes = tuple(level[winners] for level in levels), routes[winners]
    if bond > _CONTEST_BOND:
        levels, _ = tree_on(network, routes, sites, problems, bond)
    levels = in_double(levels)
    energies = tree_energies(bonds_on(bonds, routes), levels)
    return [
        ModelState(
            unpadded([level[row] for level in levels], routes[row], rotations[row], system.n_sites),
            float(energies[row]) * system.scale + system.offset,
        )
        for row, system in enumerate(systems)
    ]


def _large_state(network: Weights, system: Hamiltonian, bond: int) -> ModelState:
    bonds, rotations = _framed(listed_bonds(system))
    problem = Problem.of(bonds)
    sites = _large_trunk(network, problem)
    beam = search(network, sites, problem, [automorphisms(system)], _CONTESTANTS)
    route, *rivals = routes = beam.routes[beam.distinct]
    if rivals:
        heat = min(bond, _CONTEST_BOND)
        route = min(routes, key=lambda one: tree_on(network, one, sites, problem, heat)[1])
    levels, _ = tree_on(network, route, sites, problem, bond)
    tree = unpadded(in_double(levels), route, rotations, system.n_sites)
    return ModelState(tree, energy_of(system, plain(tree)) + system.offset)


def _large_trunk(network: Weights, problem: Problem) -> Float[np.ndarray, "sites width"]:
    if len(problem.bonds.real) >= _SHARDED_FROM and has_gpu():
        return sharded_trunk(network, problem)
    return network.trunk(problem.features, problem.bonds.partners)


def sharded_trunk(network: Weights, problem: Problem) -> Float[np.ndarray, "sites width"]:
    """The trunk's features of a system with listed bonds, its sites split over JAX's devices."""
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    devices = jax.local_devices()
    # Only a power of two divides the padded size.
    mesh = Mesh(np.array(devices[: 1 << len(devices).bit_length() - 1]), ("sites",))
    rows = problem.features, problem.bonds.partners
    rows = jax.device_put(rows, NamedSharding(mesh, PartitionSpec("sites")))
    with jax.default_matmul_precision("highest"):
        return np.asarray(jax.jit(lambda *rows: network.trunk(*rows))(*rows))


def _framed(bonds: Bonds) -> tuple[Bonds, np.ndarray]:
    """The bonds in their classical frames, and what takes each site's spinor out of its frame."""
    frames = classical_frames(classical_directions(bonds))
    return bonds.rotated(frames), spinor_rotations(frames)
