"""Systems, reference energies and baselines for the benchmarks of the pretrained model."""

import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from unittest import mock

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.climb import Conditions, SweepClimb
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.problem import pose
from hzlib.dmrg.solver import refine
from hzlib.dmrg.starts import random_start
from hzlib.ed.exact import lowest_energies
from hzlib.network import bisection
from hzlib.network.block_state import plain
from hzlib.network.graph import coupling_graph
from hzlib.network.state import Children, Tree
from hzlib.systems.families import draw_system
from hzlib.systems.hamiltonian import Hamiltonian

OUTPUT = Path(__file__).parent / "output"
REFERENCES = OUTPUT / "references.json"
# config/pretrain.yaml draws from seed 0.
VALIDATION_SEED, BENCHMARK_SEED = 1001, 1002


def drawn(families: Iterable[str], sizes: Sequence[int], seed: int) -> list[Hamiltonian]:
    """A system of each family for each entry of `sizes`."""
    return [
        draw_system(family, size, np.random.default_rng([seed, size, number, *family.encode()]))
        for family in families
        for number, size in enumerate(sizes)
    ]


def references(systems: Sequence[Hamiltonian], seconds: float = 3) -> np.ndarray:
    """The input's energies, else exact ones up to 16 spins, else what refinement reaches."""
    kept = json.loads(REFERENCES.read_text()) if REFERENCES.exists() else {}
    for system in systems:
        if system.reference is None and system.fingerprint not in kept:
            kept[system.fingerprint] = (
                lowest_energies(system)[0]
                if system.n_sites <= 16
                else refine(system, FinetuneSettings(seconds=seconds)).energy
            )
    OUTPUT.mkdir(exist_ok=True)
    REFERENCES.with_suffix(".part").write_text(json.dumps(kept))
    REFERENCES.with_suffix(".part").replace(REFERENCES)
    return np.array([s.reference.energy if s.reference else kept[s.fingerprint] for s in systems])


def percent(energies: Iterable[float], exact: np.ndarray) -> np.ndarray:
    return 100 * (np.array(list(energies)) - exact) / np.abs(exact)


def min_cut_shape(system: Hamiltonian, *, halves: bool) -> Children:
    """Recursive minimum cuts: into equal halves, or as refinement makes them, down to a third."""
    factors = bisection._size_factors
    equal = lambda size, *_: factors(size, size // 2, size // 2)  # noqa: E731
    with mock.patch.object(bisection, "_size_factors", equal if halves else factors):
        rng = np.random.default_rng(0)
        return bisection.bisection_shape(coupling_graph(system), rng, lambda: None)


def climb(
    system: Hamiltonian, start: Tree | Children, goal: float = -np.inf, **budgets: float
) -> tuple[float, float]:
    """Sweep from a tree, or from random tensors on a shape, until the energy is down to `goal`.

    Gives the energy and the CPU time.
    """
    began, rng = time.process_time(), np.random.default_rng(0)
    settings, problem = FinetuneSettings(**budgets), pose(system)
    layout = Layout(problem, start.children if isinstance(start, Tree) else start)
    tree = plain(start) if isinstance(start, Tree) else random_start(layout, rng)
    conditions = Conditions(settings, Clock.start(settings.seconds), rng)
    sweeps = SweepClimb("benchmark", layout, tree, conditions)
    while not sweeps.stopped and problem.in_input_units(sweeps.value) > goal:
        sweeps.advance()
    return problem.in_input_units(sweeps.value), time.process_time() - began
