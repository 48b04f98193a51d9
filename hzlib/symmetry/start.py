"""The tree that is projected: swept at a small χ, on a shape with compact blocks."""

import dataclasses

import numpy as np

from hzlib.config.refinement import FinetuneSettings
from hzlib.refine import search
from hzlib.refine.budget import Clock, available_memory, using_threads
from hzlib.refine.climb import SweepClimb, Terms
from hzlib.refine.entries import random_start
from hzlib.refine.layout import Layout
from hzlib.refine.problem import Problem, is_real
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tree.bisection import bisection_shape
from hzlib.tree.graph import coupling_graph
from hzlib.tree.measurement import bit_strings
from hzlib.tree.state import Tree, isometric

_SHAPES = 4
_SWEEPS = 16
_LEAST_SHARE = 0.05


def swept_tree(
    system: Hamiltonian, downs: int | None, bond: int, clock: Clock, rng: np.random.Generator
) -> tuple[Tree, float]:
    """A tree, real if `system` is, with some weight at this count of down spins; and its energy.

    It is left free to break every symmetry, S_z too: its few states then go to what the projection
    cannot restore.
    """
    problem = Problem(system, system, np.eye(3), is_real(system), None)
    tree, energy = _climbed(problem, bond, clock if downs is None else clock.share(0.6), rng)
    if downs is None or (bit_strings(tree, 256, rng).sum(axis=0) == downs).mean() > _LEAST_SHARE:
        return tree, energy
    return _climbed(dataclasses.replace(problem, ups=system.n_sites - downs), bond, clock, rng)


def _climbed(
    problem: Problem, bond: int, clock: Clock, rng: np.random.Generator
) -> tuple[Tree, float]:
    settings = FinetuneSettings(max_bond=bond, max_sweeps=_SWEEPS)
    terms, graph = Terms(settings, clock, rng, available_memory()), coupling_graph(problem.system)
    with using_threads(1):
        climbs: list[SweepClimb] = []
        while len(climbs) < _SHAPES and not (climbs and clock.expired()):
            shape = bisection_shape(graph, rng, lambda: None, thirds=len(climbs) % 2 == 1)
            layout = Layout(problem, shape, np)
            climbs.append(SweepClimb("start", layout, random_start(layout, rng), terms))
        winner = search.race(climbs, lambda _: None)
        while not winner.stopped:
            winner.advance()
    return isometric(winner.tree()), winner.value
