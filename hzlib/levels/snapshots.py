"""Single-shot measurements of a solved system, as an experiment on atoms takes them."""

import numpy as np
from jaxtyping import Float

from hzlib.ed.eigenvectors import Eigenvector
from hzlib.levels.ground import GroundSpace
from hzlib.levels.pure import Measured, measured
from hzlib.network.snapshots import Bases, Outcomes, tree_outcomes, vector_outcomes
from hzlib.systems.hamiltonian import Hamiltonian

Basis = str | tuple[float, float, float]
"""One of x, y and z for all sites or for each, or the axis of all as a vector."""
Snapshots = Float[np.ndarray, "count sites"]
"""The m that each site showed along its axis."""

_MOST_NUMBERS = 10**8


def problem_with(system: Hamiltonian, count: int, basis: Basis) -> str:
    """Why these snapshots cannot be taken, or nothing."""
    if count * system.n_sites > _MOST_NUMBERS:
        return f"`snapshots` of this system are limited to {_MOST_NUMBERS // system.n_sites:,}."
    if isinstance(basis, str) and len(basis) not in (1, system.n_sites):
        return (
            f"`basis` has {len(basis)} letters. Give one, or {system.n_sites}: one for each site."
        )
    return ""


def of_space(
    space: GroundSpace, count: int, basis: Basis, rng: np.random.Generator
) -> tuple[Snapshots, list[str]]:
    """Each is of one of the ground states, drawn with equal weights; and warnings."""
    system, bases = space.system, _bases(space.system, basis)
    if space.withheld or len(space.levels) < 2:
        note = "`snapshots` are of one of the degenerate ground states."
        outcomes = _outcomes(space.first, bases, count, rng)
        return system.spins - outcomes, [*space.notes] if space.is_pure else [note]
    drawn = rng.integers(len(space.levels), size=count)
    outcomes = np.empty((count, system.n_sites), np.int64)
    for index, own in zip(*np.unique(drawn, return_counts=True), strict=True):
        member = measured(system, space.levels[index].state())
        outcomes[drawn == index] = _outcomes(member, bases, own, rng)
    return system.spins - outcomes, [*space.notes]


def of_vector(
    system: Hamiltonian, vector: np.ndarray, count: int, basis: Basis, rng: np.random.Generator
) -> Snapshots:
    return system.spins - vector_outcomes(vector, _bases(system, basis), count, rng)


def _outcomes(state: Measured, bases: Bases, count: int, rng: np.random.Generator) -> Outcomes:
    if isinstance(state.pure, Eigenvector):
        return vector_outcomes(state.to_vector(), bases, count, rng)
    return tree_outcomes(state.tree, bases, count, rng)


def _bases(system: Hamiltonian, basis: Basis) -> Bases:
    """The eigenvectors of each site's S·axis, with m falling from +s."""
    axes = np.eye(3)[[*map("xyz".index, basis)]] if isinstance(basis, str) else basis
    bases = []
    for site, axis in zip(system.sites, np.broadcast_to(axes, (system.n_sites, 3)), strict=True):
        operator = np.tensordot(axis, site.operators, 1)
        bases.append(np.linalg.eigh(operator if axis[1] else operator.real)[1][:, ::-1])
    return bases
