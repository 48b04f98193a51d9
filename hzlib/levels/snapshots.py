"""Single-shot measurements of a solved system, as an experiment on atoms takes them."""

import numpy as np
from jaxtyping import Float

from hzlib.ed.eigenvectors import Eigenvector
from hzlib.levels.ground import GroundSpace
from hzlib.levels.pure import measured
from hzlib.network.sampled import tree_to_sample
from hzlib.network.snapshots import Bases, tree_outcomes, vector_outcomes
from hzlib.systems.hamiltonian import Hamiltonian

Basis = str | tuple[float, float, float]
"""One of x, y and z for all sites or for each, or the axis of all as a vector."""
Snapshots = Float[np.ndarray, "count sites"]
"""The m that each site showed along its axis."""

_MOST_NUMBERS = 10**8
_NEGLIGIBLE = 1e-3  # of one snapshot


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
    is_mixed = len(space.levels) > 1 and not space.withheld
    drawn = rng.integers(len(space.levels) if is_mixed else 1, size=count)
    outcomes, lost = np.empty((count, system.n_sites), np.int64), 0.0
    for index, own in zip(*np.unique(drawn, return_counts=True), strict=True):
        state = measured(system, space.levels[index].state()) if is_mixed else space.first
        if isinstance(state.pure, Eigenvector):
            outcomes[drawn == index] = vector_outcomes(state.to_vector(), bases, own, rng)
        else:
            tree, dropped = tree_to_sample(state.state)
            outcomes[drawn == index], lost = (
                tree_outcomes(tree, bases, own, rng),
                max(lost, dropped),
            )
    notes = [*space.notes]
    if space.withheld:
        notes = ["`snapshots` are of one of the degenerate ground states."]
    if lost * count > _NEGLIGIBLE:
        notes.append(
            f"`snapshots` are of the state cut down to fit, which drops a weight of {lost:.1g}."
        )
    return system.spins - outcomes, notes


def of_vector(
    system: Hamiltonian, vector: np.ndarray, count: int, basis: Basis, rng: np.random.Generator
) -> Snapshots:
    return system.spins - vector_outcomes(vector, _bases(system, basis), count, rng)


def _bases(system: Hamiltonian, basis: Basis) -> Bases:
    """The eigenvectors of each site's S·axis, with m falling from +s."""
    axes = np.eye(3)[[*map("xyz".index, basis)]] if isinstance(basis, str) else basis
    bases = []
    for site, axis in zip(system.sites, np.broadcast_to(axes, (system.n_sites, 3)), strict=True):
        operator = np.tensordot(axis, site.operators, 1)
        bases.append(np.linalg.eigh(operator if axis[1] else operator.real)[1][:, ::-1])
    return bases
