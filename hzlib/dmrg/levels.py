"""Excited states, and the degeneracy of the ground state."""

import dataclasses
from math import comb

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg import search
from hzlib.dmrg.climb import Terms
from hzlib.dmrg.entries import climb_of, product_start, random_start
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.outcomes import state_from, state_of
from hzlib.dmrg.problem import pose
from hzlib.dmrg.product import mean_fields
from hzlib.dmrg.shapes import SMALL
from hzlib.errors import HzlibError
from hzlib.network.expectation import tree_energy
from hzlib.network.state import Tree
from hzlib.store.states import RefinedState
from hzlib.systems.hamiltonian import Hamiltonian

# Levels closer than this, relative to the energy, are one level.
_DEGENERATE = 1e-8
_COUNTED_UP_TO = 16


def check_request(system: Hamiltonian, settings: FinetuneSettings) -> None:
    """Refuse more levels than there are."""
    if not system.is_quadratic_spin_half:
        raise HzlibError(f"{system.tag}: the solver takes only spins ½ with pair terms.")
    if settings.states > (total := _count_of_states(system)):
        raise HzlibError(
            f"{system.tag}: there are only {total} states, not {settings.states}. Ask for fewer."
        )


def with_excited_states(system: Hamiltonian, ground: RefinedState, terms: Terms) -> RefinedState:
    """Each level minimises H + penalty × Σ |lower⟩⟨lower|.

    If all the levels asked for are degenerate, a small system's search goes on, to count them.
    """
    wanted, levels = terms.settings.states, [ground]
    width = _DEGENERATE * max(abs(ground.energy - system.offset), system.scale)
    while len(levels) < wanted or _counts_on(system, levels, width, terms):
        clock = terms.clock.share(1 / max(wanted - len(levels), 1))
        lower = [level.tree for level in levels]
        level = _next_level(system, dataclasses.replace(terms, clock=clock, lower=lower))
        if len(levels) >= wanted and not level.converged:
            break
        levels = sorted([*levels, level], key=lambda level: level.energy)
    # Rounding must not put another state in the place of an equal ground state.
    first = ground if ground.energy <= levels[0].energy + 1e-3 * width else levels[0]
    degeneracy = sum(bool(level.energy <= levels[0].energy + width) for level in levels)
    if first is not ground:  # its energy includes what is left of the penalty
        energy = float(tree_energy(system, first.tree).total + system.offset)
        levels[0] = first = dataclasses.replace(first, energy=energy)
    warnings = list(first.warnings)
    converged = all(level.converged for level in levels[:wanted])
    if first.converged and not converged:
        warnings.append("Not converged: an excited state, whose energy may be too high or too low.")
    if converged and degeneracy == len(levels) and len(levels) < _count_of_states(system):
        warnings.append(
            f"The ground state is at least {degeneracy}-fold degenerate; raise `states`."
        )
    excited = [level for level in levels if level is not first][: wanted - 1]
    return dataclasses.replace(
        first,
        excited=tuple(level.tree for level in excited),
        energies=(first.energy, *(max(level.energy, first.energy) for level in excited)),
        degeneracy=degeneracy if converged else None,
        converged=converged,
        warnings=tuple(warnings),
    )


def _counts_on(system: Hamiltonian, levels: list[RefinedState], width: float, terms: Terms) -> bool:
    degenerate = levels[-1].energy <= levels[0].energy + width
    affordable = system.n_sites <= SMALL and len(levels) <= _COUNTED_UP_TO
    return (
        degenerate
        and affordable
        and not (len(levels) == _count_of_states(system) or terms.clock.expired())
    )


def _count_of_states(system: Hamiltonian) -> int:
    n_sites = system.n_sites
    return 2**n_sites if system.sz is None else comb(n_sites, round(n_sites / 2 + system.sz))


def _next_level(system: Hamiltonian, terms: Terms) -> RefinedState:
    ground = terms.lower[0]
    if system.n_sites == 1:
        flipped = Tree(ground.children, (), np.array([-ground.top[1], ground.top[0]]).conj())
        return state_of(system, flipped, terms, "product", True)
    problem = pose(system)
    # Turning m spins gives 2ᵐ states, none higher than the terms of those spins allow.
    strengths = np.linalg.norm(problem.system.field, axis=1)
    np.add.at(strengths, system.pairs, np.linalg.norm(problem.exchange, axis=(1, 2))[:, None])
    penalty = np.sort(strengths)[-2 * len(terms.lower).bit_length() :].sum() + 1
    terms = dataclasses.replace(terms, penalty=float(penalty))
    layout = Layout(problem, ground.children)
    starts = [random_start(layout, terms.rng)]
    if system.n_sites > SMALL:
        vectors = mean_fields(problem, terms.rng, terms.clock.share(0.15).expired)[0]
        starts += [product_start(layout, vectors), terms.lower[-1]]
        if system.sz is None:  # the partner of a state that breaks a symmetry
            starts += [product_start(layout, -vectors)]
    climbs = [climb_of("excited", layout, start, terms) for start in starts]
    return state_from(*search.finish(search.race(climbs, lambda _: None), lambda _: None))
