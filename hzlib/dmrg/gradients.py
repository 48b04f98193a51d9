"""Climbs that move all the tensors at once: by L-BFGS, or by stochastic reconfiguration."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from hzlib.dmrg.climb import FIRST_BOND, Climb
from hzlib.dmrg.lbfgs import lbfgs_steps
from hzlib.network.block_state import canonical, plain
from hzlib.network.bonds import Allowance
from hzlib.network.operators import bond_densities
from hzlib.network.state import Tree
from hzlib.tensors.groups import U1


class GradientClimb(Climb):
    """A round widens the bonds if that is due, and then takes steps."""

    cost_in_sweeps: float
    _widened_to = 0

    @abstractmethod
    def _steps(self, tree: Tree, charges: Sequence[np.ndarray] | None, error: float) -> Tree: ...

    def _round(self) -> None:
        before, error = self.dmrg.value, float(np.clip(self.error, 1e-9, 1.0))
        if self.cap > self._widened_to and not self.dmrg.complete:
            # The noise gives the new directions enough weight to have a gradient.
            shake = 0.01 * (min(error, 0.1) / self.problem.n_sites) ** 0.5
            allowance = Allowance(self.cap, fill=True)
            for _ in range(1 + (self.problem.group is U1)):
                self.dmrg.sweep(allowance, 0.0, self._out_of_time, actions=1, shake=shake)
            self.dmrg.optimise(1, 0.0, shake=shake)
            self._widened_to = self.dmrg.multiplets
        state, charges = dataclasses.replace(canonical(self.dmrg.state()), rotation=np.eye(3)), None
        if state.group is U1:
            charges = [np.repeat(list(space), list(space.values())) for space in state.spaces]
            charges[: state.n_sites] = [np.array([1, -1])] * state.n_sites
        tree = self._steps(state.dense(), charges, error)
        state = dataclasses.replace(plain(tree), rotation=self.problem.rotation)
        self.dmrg = self._dmrg(self.problem.entered(state))
        self.work += self.cost_in_sweeps * self._work_at(self.cap)
        discarded = self._lightest_weights(tree)
        if self._out_of_time():
            self.stopped = "time"
        else:
            self._judge(before - self.dmrg.value, discarded)
        self._record(discarded)

    def _lightest_weights(self, tree: Tree) -> float:
        """What a sweep would discard: the weight of the lightest states of each truncated bond."""
        total, densities, topology = 0.0, bond_densities(tree), self.layout.topology
        for node, (_, _, parent) in list(topology.neighbours.items())[:-1]:
            sides = self.layout.counts.beyond(node, parent), self.layout.counts.beyond(parent, node)
            exact = np.inf
            if sides[0] is not None and sides[1] is not None:
                exact = sum(min(size, sides[1][sector]) for sector, size in sides[0].items())
            elif any(sides):
                exact = sum((sides[0] or sides[1] or {}).values())
            if (size := len(densities[node])) < exact:
                total += np.linalg.eigvalsh(densities[node])[: 1 + size // 6].clip(0).sum()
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
        return min(self.limit, max(FIRST_BOND, 2 * self.dmrg.multiplets))

    def _steps(self, tree: Tree, charges: Sequence[np.ndarray] | None, error: float) -> Tree:
        from hzlib.dmrg.vmc import vmc_steps  # imports JAX

        return vmc_steps(self.problem, tree, charges, error, self.conditions.rng, self._out_of_time)
