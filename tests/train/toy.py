"""A step that compiles nothing, for the tests of the loop and its files."""

import jax
import numpy as np

from hzlib.train.step import Outcome, Stepper


class ToyStepper(Stepper):
    """Its outcome depends on the weights, systems, walkers and step, so none can be lost unseen."""

    def __call__(self, network, draws, walkers, step):
        rng, weights = np.random.default_rng([self.seed, step]), jax.device_get(network)
        moved, rows = [], []
        for draw, before in zip(draws, walkers, strict=True):
            quaternions = rng.normal(size=self.walker_shape(draw.system)).astype(np.float32)
            moved.append({"quaternions": quaternions + (before["quaternions"] if before else 0)})
            energy = moved[-1]["quaternions"].mean() + jax.tree.leaves(weights)[0].sum()
            row = {"system": draw.system.tag, "energy": float(energy), "energy_std": 1.0}
            rows.append(row | {"n_sites": draw.system.n_sites})
        loss = float(np.mean([row["energy"] for row in rows]))
        gradient = jax.tree.map(lambda leaf: np.cos(9 * leaf + loss), weights)
        return Outcome(gradient, moved, rows, loss)

    def walker_shape(self, system):
        return self.router.routes, self.sampler.replicas, self.sampler.walkers, system.n_sites, 4
