"""The tree that is projected: swept at a small χ, on a shape with compact blocks."""

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import available_memory, blas_threads, using_threads
from hzlib.dmrg.climb import Conditions, SweepClimb
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.problem import Problem
from hzlib.dmrg.starts import random_start
from hzlib.network.block_state import BlockTree
from hzlib.network.graph import coupling_graph
from hzlib.network.measurement import bit_strings
from hzlib.network.state import Children, Tree, isometric
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import U1
from hzlib.vmc.blocks import LARGEST_BLOCK
from hzlib.vmc.shapes import block_shape

_SHAPES = 8
_RACE_BOND, _RACE_SWEEPS = 16, 5
_SWEEPS = 8
_LEAST_SHARE = 0.05


def swept_tree(
    system: Hamiltonian,
    downs: int | None,
    bond: int,
    clock: Clock,
    rng: np.random.Generator,
    shape: Children | None = None,
) -> tuple[Tree, float]:
    """A tree, real if `system` is, with some weight at this count of down spins; and its energy.

    It is left free to break every symmetry, S_z too: its few states then go to what the projection
    cannot restore. It has the given `shape`, or else the best of several.
    """
    problem = Problem(system, system, np.eye(3))
    tree, energy = _climbed(problem, bond, clock if downs is None else clock.share(0.6), rng, shape)
    if downs is None or (bit_strings(tree, 256, rng).sum(axis=0) == downs).mean() > _LEAST_SHARE:
        return tree, energy
    return _climbed(_with_downs(system, downs), bond, clock, rng, shape)


def _with_downs(system: Hamiltonian, downs: int) -> Problem:
    return Problem(system, system, np.eye(3), U1, system.n_sites - 2 * downs)


def _climbed(
    problem: Problem, bond: int, clock: Clock, rng: np.random.Generator, shape: Children | None
) -> tuple[Tree, float]:
    """The shapes are compared at a small χ, in at most half of the time."""

    def climbed(layout: Layout, start: BlockTree, bond: int, sweeps: int) -> SweepClimb:
        settings = FinetuneSettings(max_bond=bond, max_sweeps=sweeps)
        conditions = Conditions(settings, clock, rng, available_memory(), threads)
        climb = SweepClimb("start", layout, start, conditions)
        while not climb.stopped:
            climb.advance()
        return climb

    weights, threads, racing = (
        coupling_graph(problem.system).toarray(),
        blas_threads(),
        clock.share(0.5),
    )
    with using_threads(1):
        climbs: list[SweepClimb] = []
        while len(climbs) < (_SHAPES if shape is None else 1) and not (climbs and racing.expired()):
            largest = LARGEST_BLOCK - (2 if len(climbs) % 3 == 0 else 0)
            cuts = rng if climbs else None
            layout = Layout(
                problem, block_shape(weights, largest, cuts) if shape is None else shape
            )
            climbs.append(
                climbed(layout, random_start(layout, rng), min(bond, _RACE_BOND), _RACE_SWEEPS)
            )
        winner = min(climbs, key=lambda climb: climb.value)
        winner = climbed(winner.layout, winner.state, bond, _SWEEPS)
    return isometric(winner.state.dense()), winner.value


def swept_in_sector(
    system: Hamiltonian, like: Tree, downs: int, bond: int, clock: Clock, rng: np.random.Generator
) -> tuple[Tree, float]:
    """The lowest tree with this count of down spins on the shape of `like`, and its energy."""
    problem = _with_downs(system, downs)
    settings, layout = (
        FinetuneSettings(max_bond=bond, max_sweeps=_SWEEPS),
        Layout(problem, like.children),
    )
    climb = SweepClimb(
        "start", layout, random_start(layout, rng), Conditions(settings, clock, rng, np.inf)
    )
    with using_threads(1):
        while not climb.stopped:
            climb.advance()
    return isometric(climb.state.dense()), climb.value
