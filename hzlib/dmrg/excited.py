"""The lowest state of one sector that is orthogonal to some others."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hzlib.devices import using_threads
from hzlib.dmrg.climb import Conditions
from hzlib.dmrg.field import Field
from hzlib.dmrg.outcomes import state_from
from hzlib.dmrg.problem import OutsideSector, Problem, families, pose
from hzlib.dmrg.result import RefinedState
from hzlib.dmrg.search import Search
from hzlib.network.block_state import BlockTree
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import NONE, Group


def lowest(
    system: Hamiltonian,
    like: BlockTree,
    total: int,
    lower: Sequence[BlockTree],
    conditions: Conditions,
    group: Group | None = None,
) -> RefinedState | None:
    """It has the shape of `like`, and the charge `total` under `group`: by default, H's largest.

    It minimises H + penalty × Σ |lower⟩⟨lower|, for `lower` states of that sector and shape, and
    its `energy` is without the penalty. None if `max_bond` holds no state of the sector.
    """
    problems = {one.group: one for one in families(system)}
    problem = pose(system) if group is NONE else problems[group or next(iter(problems))]
    problem = dataclasses.replace(problem, total=total, totals=range(total, total + 1))
    own = [problem.entered(state) for state in lower]
    conditions = dataclasses.replace(conditions, lower=own, penalty=_penalty(problem, len(own)))
    field = Field([problem], conditions, {}, False)
    field.shapes.keep_only("excited", like.children)
    with using_threads(1), suppress(OutsideSector):
        return state_from(*Search(field, lambda _: None).run())
    return None


def _penalty(problem: Problem, count: int) -> float:
    """Turning m spins gives 2ᵐ states, none higher than the terms of those spins allow."""
    system = problem.system
    lengths = 2 * system.spins
    strengths = np.linalg.norm(system.field, axis=1) * lengths
    strengths += np.linalg.norm(system.single_ion, axis=(1, 2)) * lengths**2
    bonds = np.linalg.norm(system.exchange, axis=(1, 2)) * lengths[system.pairs].prod(axis=1)
    np.add.at(strengths, system.pairs, bonds[:, None])
    for monomial, weight in system.expanded_terms.items():
        sites = [site for site, _ in monomial]
        strengths[sites] += 2 * abs(weight) * np.prod(0.7 * lengths[sites])
    return float(np.sort(strengths)[-2 * count.bit_length() :].sum() + 1)
