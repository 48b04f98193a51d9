"""Time evolution of a matrix product state by the time-dependent variational principle.

Each node is evolved forwards and each bond backwards (Haegeman et al., Phys. Rev. B 94, 165116).
Bonds grow by the subspace expansion of the sweeps, whose new states have no weight.
"""

from typing import NamedTuple

import numpy as np

from hzlib.clock import Clock
from hzlib.network.block_state import BlockTree
from hzlib.network.bonds import Allowance, split
from hzlib.network.environments import Environments
from hzlib.network.tree_operator import TreeOperator
from hzlib.tensors.backend import Noise
from hzlib.tensors.blocks import flattened, unflattened
from hzlib.tensors.exponential import exponential
from hzlib.tensors.truncation import SMALLEST_WEIGHT

_FIRST_BOND = 96


class Accuracy(NamedTuple):
    """One rung of a ladder of runs, each of which shows the error of the one before."""

    rung: int
    max_bond: int  # in states
    cutoff: float

    @property
    def step(self) -> float:
        """Relative to that of the first rung."""
        return 0.75**self.rung

    @property
    def allowance(self) -> Allowance:
        return Allowance(self.max_bond, self.max_bond, self.cutoff)


def ladder(max_bond: int, cutoff: float) -> list[Accuracy]:
    """Each rung has twice the states and a tenth of the cutoff, and the last has `max_bond`."""
    count = max(2, 1 + round(np.log2(max_bond / _FIRST_BOND)))
    bonds = [
        min(_FIRST_BOND << rung, max_bond >> (count - 1 - rung)) or 1 for rung in range(count - 1)
    ]
    return [
        Accuracy(rung, bond, max(cutoff / 10**rung, SMALLEST_WEIGHT))
        for rung, bond in enumerate([*bonds, max_bond])
    ]


class TDVP:
    """For a state on `chain_shape`. The norm is not kept."""

    def __init__(
        self,
        operator: TreeOperator,
        state: BlockTree,
        accuracy: Accuracy,
        seed: int,
        *,
        real_time: bool,
    ) -> None:
        self.environments = Environments(operator, state, complex if real_time else None)
        self._allowance, self._noise = accuracy.allowance, Noise(np.random.default_rng(seed))
        self._tolerance = 0.1 * accuracy.cutoff**0.5
        self._nodes = sorted(self.environments.tensors)
        self.energy = self.environments.expectation()

    def sweep(self, factor: complex, clock: Clock, *, opening: bool = False) -> None:
        """Apply exp(factor × H) from one end to the other; two sweeps are right to second order.

        While `opening`, each bond gets a few states for each channel of H, however few have weight.
        """
        environments, allowance = self.environments, self._allowance
        if opening:
            channels = max(one.size for one in environments.operator.channels)
            allowance = allowance._replace(
                multiplets=min(allowance.multiplets, 5 * channels), fill=True
            )
        nodes = self._nodes if environments.centre == self._nodes[0] else self._nodes[::-1]
        for target in nodes[1:]:
            clock.check()
            local = environments.local(environments.leg_to(target))
            vector = local.flattened(environments.tensors[local.node])
            vector = exponential(local, vector, factor, self._tolerance)
            found = split(local, local.matrices(vector), allowance, self._noise)
            new = environments.detach(local, found.basis).space
            shapes = {one: (size, new[one]) for one, size in local.space.items() if one in new}
            bond = {
                one: found.bond[one] if one in found.bond else np.zeros(shapes[one])
                for one in shapes
            }
            action = environments.bond_operator(target)
            vector = exponential(
                lambda vector, action=action, shapes=shapes: flattened(  # type: ignore[misc]
                    action(unflattened(vector, shapes))
                ),
                environments.array(flattened(bond)),
                -factor,
                self._tolerance,
            )
            environments.absorb(target, unflattened(vector, shapes))
        local = environments.local(environments.leg_to(nodes[-2]))
        vector = exponential(
            local, local.flattened(environments.tensors[local.node]), factor, self._tolerance
        )
        vector /= np.linalg.norm(vector)
        environments.tensors[local.node] = local.restored(vector)
        self.energy = float(np.vdot(vector, local(vector)).real)

    def state(self) -> BlockTree:
        return self.environments.state()
