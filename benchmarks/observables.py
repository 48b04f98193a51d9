"""Correlations against a sweep, and evaluation at scale: python -m benchmarks.observables"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hzlib.config.evaluation import EvaluateSettings
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.problem import pose
from hzlib.dmrg.result import RefinedState
from hzlib.dmrg.sweep import DMRG
from hzlib.network.block_state import plain
from hzlib.network.bonds import Allowance
from hzlib.network.correlations import Correlations
from hzlib.network.expectation import energy_of
from hzlib.network.state import Children, balanced_shape, chain_shape, random_tree
from hzlib.solver.evaluate import evaluate
from hzlib.systems.hamiltonian import Hamiltonian, Reference


def cpu_seconds(job: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def heisenberg(rows: int, columns: int) -> Hamiltonian:
    """An open lattice. It has a reference so that none is computed."""
    grid = np.arange(rows * columns).reshape(rows, columns)
    pairs = np.vstack([np.column_stack([g[:-1].ravel(), g[1:].ravel()]) for g in (grid, grid.T)])
    exchange, field = np.tile(np.eye(3), (len(pairs), 1, 1)), np.zeros((grid.size, 3))
    positions = np.argwhere(grid >= 0)
    return Hamiltonian(
        grid.size, pairs, exchange, field, positions=positions, reference=Reference(-grid.size)
    )


def tree_shape(name: str, rows: int, columns: int) -> Children:
    """A chain row by row, or a balanced tree that halves the longer side."""

    def order(block: np.ndarray) -> list[int]:
        block = block if block.shape[0] >= block.shape[1] else block.T
        if block.size == 1:
            return [block.item()]
        return [site for half in np.array_split(block, 2) for site in order(half)]

    grid = np.arange(rows * columns).reshape(rows, columns)
    return chain_shape(grid.ravel()) if name == "chain" else balanced_shape(order(grid))


def against_a_sweep(rows: int, columns: int, shape: str, bond: int) -> None:
    rng, children = np.random.default_rng(0), tree_shape(shape, rows, columns)
    tree = random_tree(children, bond, rng, real=True)
    dmrg = DMRG(Layout(pose(heisenberg(rows, columns)), children), plain(tree), rng)
    sweep = cpu_seconds(lambda: dmrg.sweep(Allowance(bond, fill=True), 1e-8, lambda _: False), 3)
    every = np.column_stack(np.triu_indices(tree.n_sites))
    pairs = cpu_seconds(lambda: Correlations(plain(tree)).pairs(every), 2)
    name = f"{rows} × {columns}, {shape}, χ = {bond}"
    print(f"{name:30}{pairs:9.2f} s{sweep:9.2f} s{pairs / sweep:9.1f}", flush=True)


def evaluation(rows: int, columns: int, shape: str, bond: int) -> None:
    system = heisenberg(rows, columns)
    tree = random_tree(tree_shape(shape, rows, columns), bond, np.random.default_rng(0), real=True)
    state = RefinedState(plain(tree), energy_of(system, plain(tree)), system.fingerprint)
    sampled, observed = (
        cpu_seconds(partial(evaluate, system, state, settings, seed=0))
        for settings in (EvaluateSettings(), EvaluateSettings(samples=0, observables=True))
    )
    name = f"{rows} × {columns}, {shape}, χ = {bond}"
    print(f"{name:30}{sampled:9.1f} s{observed:12.1f} s", flush=True)


def main() -> None:
    with threadpool_limits(1):
        print(f"{'100 spins; target ratio ≤ 10':30}{'all pairs':>11}{'a sweep':>11}{'ratio':>9}")
        for rows, columns in (1, 100), (10, 10):
            against_a_sweep(rows, columns, "chain", 64)
            against_a_sweep(rows, columns, "balanced", 32)
        print(f"\n{'evaluate':28}{'2,048 samples':>13}{'observables':>14}")
        evaluation(4, 4, "balanced", 256)
        evaluation(1, 20, "chain", 128)
        evaluation(10, 10, "chain", 128)
        evaluation(1, 8100, "chain", 8)
        evaluation(90, 90, "balanced", 8)


if __name__ == "__main__":
    main()
