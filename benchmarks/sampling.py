"""Where JAX samples a plain tree quicker than NumPy does: python -m benchmarks.sampling"""

import time

import numpy as np

import hzlib
from hzlib import devices
from hzlib.network.state import balanced_shape, chain_shape, random_tree
from hzlib.vmc.energies import sampled_energies, samples_with_jax

CASES = (
    ("chain:64", balanced_shape, 16),
    ("chain:100", chain_shape, 32),
    ("chain:400", chain_shape, 8),
    ("square:6x6", balanced_shape, 64),
    ("square:16x16", balanced_shape, 16),
)
FEW, MANY = 256, 8192


def main() -> None:
    devices.configure(cores=1)
    import jax

    jax.config.update("jax_enable_compilation_cache", False)
    print("system          χ  NumPy, ms a sample  JAX, ms a sample  JAX's start, s  chosen at 10⁶")
    for spec, shape, bond in CASES:
        system, rng = hzlib.hamiltonian(spec).normalised(), np.random.default_rng(0)
        tree = random_tree(shape(range(system.n_sites)), bond, rng, real=True)
        seconds = []
        for samples, with_jax in (2048, False), (FEW, True), (MANY, True):
            began = time.process_time()
            sampled_energies(system, tree, samples, rng, with_jax=with_jax)
            seconds.append(time.process_time() - began)
        each = (seconds[2] - seconds[1]) / (MANY - FEW)
        chosen = "JAX" if samples_with_jax(system, 10**6, tree, gpu=False) else "NumPy"
        print(
            f"{spec:13} {bond:3}  {seconds[0] / 2.048:18.2f}  {1e3 * each:16.2f}  "
            f"{seconds[1] - FEW * each:14.1f}  {chosen}"
        )


if __name__ == "__main__":
    main()
