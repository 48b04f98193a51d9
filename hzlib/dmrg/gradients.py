"""Climbs that move all the tensors at once: by L-BFGS, or by stochastic reconfiguration."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from hzlib.dmrg.basis import in_sector
from hzlib.dmrg.climb import FIRST_BOND, Climb
from hzlib.dmrg.lbfgs import lbfgs_steps
from hzlib.dmrg.sweep import Allowance
from hzlib.network.operators import bond_densities
from hzlib.network.state import Tree


class GradientClimb(Climb):
    """A round widens the bonds if that is due, and then takes steps."""

    cost_in_sweeps: float
    _widened_to = 0

    @abstractmethod
    def _steps(self, tree: Tree, charges: Sequence[np.ndarray] | None, error: float) -> Tree: ...

    def _round(self) -> None:
        before, error = self.sweeper.value, float(np.clip(self.error, 1e-9, 1.0))
        if self.cap > self._widened_to and not self.sweeper.complete:
            # The noise gives the new directions enough weight to have a gradient.
            shake = 0.01 * (min(error, 0.1) / self.problem.n_sites) ** 0.5
            allowance = Allowance(self.cap, fill=True)
            self.sweeper.optimise(1, 0.0, shake=shake)
            self.sweeper.sweep(allowance, 0.0, self._out_of_time, actions=1, shake=shake)
            self._widened_to = self.sweeper.bond_dimension
        tree, charges = self.layout.rooted(self.sweeper.tensors), None
        if self.problem.ups is not None and (labelled := in_sector(tree, self.problem.ups)):
            tree, charges = labelled
        self.sweeper = self._sweeper(self._steps(tree, charges, error))
        self.work += self.cost_in_sweeps * self._work_at(self.cap)
        if self._out_of_time():
            self.stopped = "time"
        else:
            self._judge(before - self.sweeper.value, self._lightest_weights())
        self._keep_if_best()

    def _lightest_weights(self) -> float:
        """What a sweep would discard: the weight of the lightest states of each truncated bond."""
        tree, total = self.layout.rooted(self.sweeper.tensors), 0.0
        densities, states = bond_densities(tree), self.problem.block_states
        for density, size in zip(densities, self.layout.sizes, strict=True):
            if len(density) < min(states(size), states(tree.n_sites - size)):
                total += np.linalg.eigvalsh(density)[: 1 + len(density) // 6].clip(0).sum()
        return total


class LbfgsClimb(GradientClimb):
    cost_in_sweeps = 5.0

    def _steps(self, tree: Tree, charges: Sequence[np.ndarray] | None, error: float) -> Tree:
        return lbfgs_steps(self.problem, tree, charges, error, self._out_of_time)


class VmcClimb(GradientClimb):
    cost_in_sweeps = 100.0

    def _next_cap(self) -> int:
        """Each χ costs a compilation, so it doubles, and only once the gains are small."""
        if self.rounds and self._gain > 0.3 * self._truncated:
            return self.cap
        return min(self.limit, max(FIRST_BOND, 2 * self.sweeper.bond_dimension))

    def _steps(self, tree: Tree, charges: Sequence[np.ndarray] | None, error: float) -> Tree:
        from hzlib.dmrg.vmc import vmc_steps  # imports JAX

        return vmc_steps(self.problem, tree, charges, error, self.terms.rng, self._out_of_time)
