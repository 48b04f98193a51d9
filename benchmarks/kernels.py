"""The JAX kernels against a matrix product and each other: python -m benchmarks.kernels"""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hzlib.network.amplitude import log_amplitude, log_density
from hzlib.network.local_energy import local_energy
from hzlib.network.measurement import direct_bras
from hzlib.network.packed import Packed, pack
from hzlib.network.state import balanced_shape, random_tree
from hzlib.network.terms import packed_terms
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc import moves

BOND, WALKERS, MATRIX = 32, 256, 2048
ROUNDS = 7


class Kernel:
    """A compiled function with its arguments, none of which the compiler sees as a constant."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.arguments = jax.device_put(arguments)
        self.compiled = jax.jit(function).lower(*self.arguments).compile()

    def __call__(self) -> None:
        jax.block_until_ready(self.compiled(*self.arguments))

    @property
    def memory(self) -> int:
        """Bytes of arguments, results and scratch space."""
        sizes = self.compiled.memory_analysis()
        return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes


def cpu_seconds(jobs: dict[str, Callable[[], Any]], rounds: int = ROUNDS) -> dict[str, float]:
    """Each job's median CPU time, or on a GPU its wall time.

    The jobs take turns, so that all meet the same disturbances.
    """
    clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job()
            start = clock()
            job()
            times[name].append(clock() - start)
    return {name: float(np.median(values)) for name, values in times.items()}


def heisenberg_ring(n_sites: int) -> Hamiltonian:
    sites = np.arange(n_sites)
    pairs = np.column_stack([sites, (sites + 1) % n_sites])
    return Hamiltonian(n_sites, pairs, np.tile(np.eye(3), (n_sites, 1, 1)), np.zeros((n_sites, 3)))


def ring_inputs(n_sites: int) -> tuple[int, Packed, Any, jax.Array]:
    """The flops of log ψ, a complex balanced tree, the ring's terms, and samples of that tree."""
    rng = np.random.default_rng(0)
    tree = random_tree(balanced_shape(range(n_sites)), BOND, rng)
    packed = pack(tree)
    spinors = direct_bras(tree, WALKERS, rng).conj().transpose(2, 0, 1)
    samples = jnp.asarray(np.ascontiguousarray(spinors).view(float), jnp.float32)
    flops = 8 * WALKERS * sum(tensor.size for tensor in tree.tensors)
    return flops, packed, packed_terms(heisenberg_ring(n_sites), tree, packed), samples


def langevin_move(tree: Packed, points: moves.Points, key: jax.Array) -> moves.Points:
    """Noise, proposal, density with its gradient, and the Metropolis test."""
    ones = jnp.ones(WALKERS)
    tuning, mask = moves.Tuning(ones, 0.3 * ones, ones), jnp.ones(points.q.shape[1], bool)
    noise = moves.draw(key, points.q)
    return moves.move(partial(log_density, tree), points, tuning, noise, mask, langevin=True)[0]


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    flops, tree, terms, samples = ring_inputs(64)
    points = jax.jit(lambda t, q: moves.evaluated(partial(log_density, t), q.T))(tree, samples)
    matrices = np.random.default_rng(0).normal(size=(2, MATRIX, MATRIX)).astype(np.float32)
    kernels = {
        "matmul": Kernel(partial(jnp.matmul, precision="highest"), *matrices),
        "log ψ": Kernel(log_amplitude, tree, samples),
        "Langevin move": Kernel(langevin_move, tree, points, jax.random.key(1)),
        "local energy": Kernel(local_energy, tree, terms, samples),
        "local energy, 1,024": Kernel(local_energy, *ring_inputs(1024)[1:]),
    }
    seconds = cpu_seconds(dict(kernels))
    for name, kernel in kernels.items():
        print(f"{name:22}{1e3 * seconds[name]:9.2f} ms{kernel.memory / 2**20:9.1f} MiB")
    peak, rate = 2 * MATRIX**3 / seconds["matmul"], flops / seconds["log ψ"]
    small, large = "local energy", "local energy, 1,024"
    print(f"\nlog ψ: {rate / 1e9:.0f} Gflop/s; matmul: {peak / 1e9:.0f} Gflop/s")
    for name, value, target in [
        ("log ψ / matmul, flop rate", rate / peak, "≥ 0.4"),
        ("Langevin move / log ψ", seconds["Langevin move"] / seconds["log ψ"], "≤ 3.5"),
        ("local energy / log ψ", seconds[small] / seconds["log ψ"], "≤ 6"),
        ("ring of 1,024 / of 64, time", seconds[large] / seconds[small], "≤ 25"),
        ("ring of 1,024 / of 64, memory", kernels[large].memory / kernels[small].memory, "≤ 25"),
    ]:
        print(f"{name:32}{value:7.2f}   target {target}")


if __name__ == "__main__":
    main()
