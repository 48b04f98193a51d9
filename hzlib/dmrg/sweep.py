"""One-site DMRG with subspace expansion, on a tree of any shape (White, PRB 72, 180403)."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from hzlib.dmrg.costs import ACTIONS, step_work
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.orthogonality import Penalty
from hzlib.dmrg.preconditioning import Eigenbases
from hzlib.network.block_state import BlockTree
from hzlib.network.bonds import Allowance, split
from hzlib.network.environments import Environments, LocalOperator, expectation
from hzlib.tensors.backend import Array, Namespace, Noise
from hzlib.tensors.blocks import Space, count_states
from hzlib.tensors.davidson import lowest_eigenpair


@dataclasses.dataclass
class Tally:
    """What one sweep did. Weights are summed over the bonds."""

    discarded_weight: float = 0.0
    marginal_weight: float = 0.0  # with a third fewer multiplets
    held_back: bool = False  # whether a bond had as many states as allowed
    finished: bool = True


class DMRG:
    """Sweeps that lower ⟨H⟩ + penalty × Σ |⟨lower|Ψ⟩|², which is `value`."""

    def __init__(
        self,
        layout: Layout,
        state: BlockTree,
        rng: np.random.Generator,
        *,
        lower: Sequence[BlockTree] = (),
        penalty: float = 0.0,
        single: bool = False,
        xp: Namespace = np,
        centre: int | None = None,
    ) -> None:
        """With `centre`, the state is in mixed canonical form about that node already."""
        self.layout, self.topology, self.single, self.xp = layout, layout.topology, single, xp
        self.is_complex = layout.operator.is_complex or any(
            one.is_complex for one in (state, *lower)
        )
        dtype = np.dtype(("dD", "fF")[single][self.is_complex])
        self.environments = Environments(layout.operator, state, dtype, xp, centre)
        self._penalty = Penalty(self.environments, lower, penalty) if lower else None
        self.noise, self.work = Noise(rng, xp), 0.0
        self.energy()

    def state(self) -> BlockTree:
        return self.environments.state()

    @property
    def multiplets(self) -> int:
        return max(sum(one.legs[2].values()) for one in self.environments.tensors.values())

    @property
    def bond_dimension(self) -> int:
        group, tensors = self.layout.problem.group, list(self.environments.tensors.values())
        return max((count_states(group, one.legs[2]) for one in tensors[:-1]), default=1)

    @property
    def complete(self) -> bool:
        """Whether the centre's legs span all states, so that nothing is truncated anywhere."""
        centre = self.environments.centre
        return not any(self._is_truncated(v, centre) for v in self.topology.neighbours[centre])

    def energy(self) -> float:
        """Contract `value` afresh."""
        local = self.environments.local(self.environments.widest_leg)
        vector = local.flattened(self.environments.tensors[local.node])
        image, length = self._action(local)(vector), self.xp.vdot(vector, vector).real
        value = float(self.xp.vdot(vector, image).real / length)
        self.residual = float(self.xp.linalg.norm(image - value * vector))
        self.value = value + local.shift + self.layout.problem.field_energy
        self.is_rounded = self.single
        return self.value

    def contract_in_double(self) -> None:
        """Free `value` of single precision's rounding. There must be no penalty."""
        value = expectation(self.layout.operator, self.state())
        self.value, self.is_rounded = value + self.layout.problem.field_energy, False

    def sweep(
        self,
        allowance: Allowance,
        tolerance: float,
        stop: Callable[[float], bool],
        *,
        outwards: Allowance | None = None,
        actions: int = ACTIONS,
        shake: float = 0.0,
        expand: bool = True,
    ) -> Tally:
        """Optimise every node on a round trip from the middle of the tree.

        Each bond is crossed twice, at first with the allowance `outwards`. `stop` is asked before
        each step, with the last step's work. The state is valid at any point.
        """
        tally, environments, work = Tally(), self.environments, 0.0
        for target in self.topology.round_trip(environments.centre, self._is_truncated):
            if stop(work):
                tally.finished = False
                break
            local, before = environments.local(environments.leg_to(target)), self.work
            vector = self._lowest(local, actions, tolerance, shake)[0]
            if self.topology.homewards.get(local.node) == target:
                self._move_centre(local, vector, target, allowance, tally, expand)
            else:
                self._move_centre(local, vector, target, outwards or allowance, Tally(), expand)
            work = self.work - before
        return tally

    def optimise(
        self,
        actions: int,
        tolerance: float,
        *,
        shake: float = 0.0,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> bool:
        """Lower the centre's energy, after adding noise of norm `shake`. True if it converged."""
        local = self.environments.local(self.environments.widest_leg)
        vector, converged = self._lowest(local, actions, tolerance, shake, out_of_time)
        self.environments.tensors[local.node] = local.restored(vector)
        return converged

    def _lowest(
        self,
        local: LocalOperator,
        actions: int,
        tolerance: float,
        shake: float,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> tuple[Array, bool]:
        tensor, own, turns = self.environments.tensors[local.node], local, None
        if actions > 2 * ACTIONS:
            turns = Eigenbases(local, tensor)
            own, tensor = turns.local, turns.turned(tensor)
        vector, diagonal = own.flattened(tensor), own.diagonal()
        if shake:
            kick = self.noise(len(vector)) / (diagonal - (diagonal.min() - 1)) ** 2
            sign = 1 if self.xp.vdot(vector, kick).real >= 0 else -1  # so the two cannot cancel
            vector = vector + kick * (sign * shake / float(self.xp.linalg.norm(kick)))
        tolerance = max(tolerance, 3e-6 * self.single)
        action = self._action(own, turns)
        found = lowest_eigenpair(action, vector, diagonal, actions, tolerance, out_of_time)
        self.value = found.value + local.shift + self.layout.problem.field_energy
        self.is_rounded = self.single
        multiply_adds, count = own.block.multiply_adds(own.space), found.actions + 2
        self.work += step_work(
            count * multiply_adds, count * own.block.calls, len(own.space), vector.dtype
        )
        if turns is None:
            return found.vector, found.converged
        return local.flattened(turns.turned_back(own.restored(found.vector))), found.converged

    def _action(
        self, local: LocalOperator, turns: Eigenbases | None = None
    ) -> Callable[[Array], Array]:
        return local if self._penalty is None else self._penalty.added_to(local, turns)

    def _is_truncated(self, vertex: int, node: int) -> bool:
        """Whether the basis beyond an edge lacks states. A sweep gains nothing from the others."""
        if vertex not in self.topology.neighbours:
            return False
        every, space = (
            self.layout.counts.beyond(vertex, node),
            self.environments.space(vertex, node),
        )
        return every is None or any(space.get(sector, 0) < size for sector, size in every.items())

    def _limits(self, node: int, target: int) -> Space | None:
        """What the far side of a bond can match, if that is the smaller side."""
        limits = self.layout.counts.beyond(target, node)
        if limits is not None and self.topology.homewards.get(node) == target:
            return dict.fromkeys(limits, 1 << 30)
        return limits

    def _move_centre(
        self,
        local: LocalOperator,
        vector: Array,
        target: int,
        allowance: Allowance,
        tally: Tally,
        expand: bool,
    ) -> None:
        # The root only joins two bonds, so what the first has gained must reach the second.
        if local.node == self.topology.root:
            allowance = allowance._replace(fill=True)
        limits = self._limits(local.node, target)
        parts = split(
            local, local.matrices(vector), allowance, self.noise if expand else None, limits
        )
        self.environments.detach(local, parts.basis)
        if self._penalty is not None:
            self._penalty.update(local.node, target)
        self.environments.absorb(target, parts.bond)
        tally.discarded_weight += max(parts.discarded_weight, parts.tail_weight)
        tally.marginal_weight += parts.marginal_weight
        tally.held_back |= parts.held_back
