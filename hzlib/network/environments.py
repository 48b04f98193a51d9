"""A state in mixed canonical form with its environments, for sweeps and for time evolution."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from hzlib.network.block_state import BlockTree, canonical
from hzlib.network.factored import FactoredBlock
from hzlib.network.fused import FusedBlock, bond_action
from hzlib.network.small import SmallBlock
from hzlib.network.state import depth_first_nodes
from hzlib.network.topology import NOWHERE, Edge
from hzlib.network.tree_operator import IDENTITY_CHANNEL, Environment, TreeOperator
from hzlib.tensors.backend import Array, Namespace, Noise, on_host
from hzlib.tensors.blocks import OTHER_LEGS, BlockTensor, Matrices, Space, flattened, unflattened
from hzlib.tensors.groups import SU2

# Fusing a site of d states multiplies half of the arithmetic by d. Beyond this many added rows
# in a block, that costs more than the calls that it saves.
_MOST_FUSED_ROWS = 200
# A fused node's MPO tensor is dense.
_MOST_CHANNEL_PAIRS = 1 << 14
_MOST_FOR_ONE_ARRAY = 2e6  # multiply-adds of an action, zeros included
# If all environments together would take more bytes than this, most are dropped on the way, and
# contracted again on the way back. That makes a sweep about a tenth slower.
_MOST_BYTES, _KEPT_ONE_IN = 2**27, 4


def _enlarged_block(
    operator: TreeOperator, node: int, leg: int, environments: Sequence[Environment]
) -> FusedBlock | FactoredBlock:
    topology, channels = operator.topology, operator.leg_channels(node)
    vertex, small = min((topology.neighbours[node][other], other) for other in OTHER_LEGS[leg])
    if vertex < topology.n_sites:
        large = 3 - leg - small
        added = 0.0 if vertex == NOWHERE else topology.dimensions[vertex] - 1
        added *= max(environments[large].space.values()) / (3 if operator.group is SU2 else 1)
        pairs = channels[leg].size * channels[large].size
        if added <= _MOST_FUSED_ROWS and pairs <= _MOST_CHANNEL_PAIRS:
            around = list(environments)
            around[small] = operator.fixed_environment(vertex, next(iter(around[small].space)))
            size = sum(around[large].space.values())
            width = size * (1 if vertex == NOWHERE else topology.dimensions[vertex])
            on_cpu = isinstance(next(iter(around[large].blocks.values())), np.ndarray)
            is_small = on_cpu and size * width**2 * channels[leg].size < _MOST_FOR_ONE_ARRAY
            is_small &= len(around[large].space) > 2
            return (SmallBlock if is_small else FusedBlock)(operator, node, leg, around, small)
    return FactoredBlock(operator, node, leg, environments)


class LocalOperator:
    """The operator in the bases of one node's legs, as seen from one of them, `leg`.

    It acts on flat vectors: `Matrices` of that leg, one after another. `shift` is left out.
    """

    def __init__(
        self, operator: TreeOperator, node: int, leg: int, environments: Sequence[Environment]
    ) -> None:
        self.operator, self.node, self.leg, self.environments = operator, node, leg, environments
        self.block = _enlarged_block(operator, node, leg, environments)
        self.fusion = self.block.fusion

    @property
    def shift(self) -> float:
        return sum(environment.shift for environment in self.environments)

    @cached_property
    def space(self) -> Space:
        """The sectors of `leg` that the other two legs reach."""
        own = self.environments[self.leg].space
        return {sector: size for sector, size in own.items() if sector in self.fusion.space}

    @cached_property
    def _action(self) -> Callable[[Matrices], Matrices]:
        return self.block.action(self.environments[self.leg], self.space)

    @cached_property
    def _shapes(self) -> dict[int, tuple[int, int]]:
        return {sector: (size, self.fusion.space[sector]) for sector, size in self.space.items()}

    def __call__(self, vector: Array) -> Array:
        return flattened(self._action(self.matrices(vector)))

    def flattened(self, tensor: BlockTensor) -> Array:
        like = next(iter(self.environments[self.leg].blocks.values()))
        return flattened(self.fusion.matrices(tensor.blocks, self.space, like))

    def matrices(self, vector: Array) -> Matrices:
        return unflattened(vector, self._shapes)

    def restored(self, vector: Array) -> BlockTensor:
        blocks = self.fusion.tensor(self.matrices(vector)).blocks
        left, right, out = (environment.space for environment in self.environments)
        return BlockTensor((left, right, out), blocks)

    def diagonal(self) -> Array:
        return flattened(self.block.diagonal(self.environments[self.leg]))

    def environment(self, basis: Matrices) -> Environment:
        """What lies beyond the other two legs, between the orthonormal rows of `basis`."""
        space = {sector: len(rows) for sector, rows in basis.items()}
        shift = sum(self.environments[other].shift for other in OTHER_LEGS[self.leg])
        return Environment(space, self.block.channels, self.block.projected(basis), shift)

    def sketch(self, matrices: Matrices, widths: Space, noise: Noise) -> Matrices:
        """Random sums of the rows of O_c · matrices, over the channels c that cross `leg`."""
        beyond, found = self.environments[self.leg], {}
        if any(beyond.channels.between(bra, ket) for bra in widths for ket in matrices):
            found = self.block.sketch(beyond, matrices, widths, noise)
        for sector in widths.keys() - found.keys():
            found[sector] = noise.xp.zeros((widths[sector], self.fusion.space[sector]))
        return found


class Environments:
    """The orthogonality centre is on the node `centre`, and every edge's environment points to it.

    It starts on the root. In single precision, each environment's lowest energy is taken off as
    its `shift`, so that rounding does not grow with the size of the system.
    """

    def __init__(
        self,
        operator: TreeOperator,
        state: BlockTree,
        dtype: type | np.dtype | None = None,
        xp: Namespace = np,
        centre: int | None = None,
    ) -> None:
        """With `centre`, the state is in mixed canonical form about that node already."""
        self.operator, self.topology, self.xp = operator, operator.topology, xp
        self.dtype = np.dtype(
            dtype or (complex if operator.is_complex or state.is_complex else float)
        )
        self._frame = dataclasses.replace(state, tensors=())
        self.total, self.centre = state.total, centre or self.topology.root
        state = state if centre else canonical(state)
        self.tensors = {
            node: tensor.mapped(self.array)
            for node, tensor in enumerate(state.tensors, state.n_sites)
        }
        self._edges: dict[Edge, Environment] = {}
        for node, target in self.topology.inwards(self.centre):
            self._contract(node, target)
            self._thin_out(node, target)

    def array(self, array: Array) -> Array:
        return self.xp.asarray(array, self.dtype)

    def state(self) -> BlockTree:
        """The present state, on the host."""
        tensors = tuple(tensor.mapped(on_host) for tensor in self.tensors.values())
        return dataclasses.replace(self._frame, tensors=tensors)

    def towards(self, vertex: int, node: int) -> Environment:
        """The environment on the leg of `node` that leads to `vertex`."""
        if (vertex, node) not in self._edges and vertex < self.topology.n_sites:
            fixed = self.operator.fixed_environment(vertex, self.total)
            blocks = {pair: self.array(block) for pair, block in fixed.blocks.items()}
            self._edges[vertex, node] = fixed._replace(blocks=blocks)
        elif (vertex, node) in self._edges and not self._edges[vertex, node].blocks:
            self._contract(vertex, node)
        return self._edges.get((vertex, node))  # type: ignore[return-value]

    def space(self, vertex: int, node: int) -> Space:
        """That of the bond between two nodes, of which `node` is nearer to the centre."""
        return self._edges[vertex, node].space

    def local(self, leg: int, node: int | None = None) -> LocalOperator:
        """The effective operator of the centre. Give the leg by which the centre will leave."""
        node = self.centre if node is None else node
        around = [self.towards(vertex, node) for vertex in self.topology.neighbours[node]]
        return LocalOperator(self.operator, node, leg, around)

    def leg_to(self, vertex: int) -> int:
        return self.topology.neighbours[self.centre].index(vertex)

    @property
    def widest_leg(self) -> int:
        """The leg for `local` when the centre stays."""
        neighbours = self.topology.neighbours[self.centre]
        sizes = [sum(space.values()) for space in self.tensors[self.centre].legs]
        return max(range(3), key=lambda leg: (neighbours[leg] >= self.topology.n_sites, sizes[leg]))

    def expectation(self) -> float:
        local = self.local(self.widest_leg)
        vector = local.flattened(self.tensors[self.centre])
        value = self.xp.vdot(vector, local(vector)).real / self.xp.vdot(vector, vector).real
        return float(value) + local.shift

    def detach(self, local: LocalOperator, basis: Matrices) -> Environment:
        """Make the node an isometry with these orthonormal rows, and update that environment."""
        basis = {sector: self.array(rows) for sector, rows in basis.items()}
        environment = local.environment(basis)
        if np.finfo(self.dtype).bits == 32:
            environment = self._shifted(environment, IDENTITY_CHANNEL[local.leg])
        self.tensors[local.node] = local.fusion.tensor(basis)
        self._edges[local.node, self.topology.neighbours[local.node][local.leg]] = environment
        return environment

    def bond_operator(self, target: int) -> Callable[[Matrices], Matrices]:
        """After `detach`: the effective operator on the bond's matrices [old, new], less shifts."""
        ahead, behind = self._edges[target, self.centre], self._edges[self.centre, target]
        space = {sector: size for sector, size in ahead.space.items() if sector in behind.space}
        return bond_action(behind.blocks, ahead.blocks, space)

    def absorb(self, target: int, bond: Matrices) -> None:
        """After `detach`: multiply the bond's matrices [old, new] into `target`, the new centre."""
        del self._edges[target, self.centre]
        back = self.topology.neighbours[target].index(self.centre)
        bond = {sector: self.array(matrix) for sector, matrix in bond.items()}
        space = self._edges[self.centre, target].space
        self.tensors[target] = self.tensors[target].absorbing(back, bond, space)
        self._thin_out(self.centre, target)
        self.centre = target

    def _contract(self, node: int, target: int) -> None:
        leg = self.topology.neighbours[node].index(target)
        basis = self.tensors[node].as_matrices(self.operator.group, leg)[1]
        self.detach(self.local(leg, node), basis)

    def _thin_out(self, node: int, target: int) -> None:
        """Drop the blocks of large environments from which that of (node, target) was made."""
        topology = self.topology
        for vertex in topology.neighbours[node]:
            if vertex != target and topology.distances.get(vertex, 0) % _KEPT_ONE_IN:
                environment = self._edges[vertex, node]
                size = sum(block.size for block in environment.blocks.values())
                if size * self.dtype.itemsize * topology.n_sites > _MOST_BYTES:
                    self._edges[vertex, node] = environment._replace(blocks={})

    def _shifted(self, environment: Environment, energy: int) -> Environment:
        places = {
            sector: environment.channels.within(0, sector, sector).start  # type: ignore[union-attr]
            for sector in environment.space
        }
        own = {sector: environment.blocks[sector, sector] for sector in places}
        shift = min(
            float(block[0, places[sector] + energy, 0].real) for sector, block in own.items()
        )
        for sector, block in own.items():
            identity = self.xp.eye(len(block), dtype=self.dtype)
            block[:, places[sector] + energy] -= shift * identity
            block[:, places[sector] + 1 - energy] = identity
        return environment._replace(shift=environment.shift + shift)


def expectation(operator: TreeOperator, state: BlockTree, *, is_canonical: bool = False) -> float:
    """⟨state|operator|state⟩ / ⟨state|state⟩ in double precision, holding few environments."""
    state = state if is_canonical else canonical(state)
    dtype = complex if operator.is_complex or state.is_complex else float
    below: dict[int, Environment] = {}

    def take(vertex: int) -> Environment:
        if vertex >= state.n_sites:
            return below.pop(vertex)
        fixed = operator.fixed_environment(vertex, state.total)
        return fixed._replace(
            blocks={pair: one.astype(dtype) for pair, one in fixed.blocks.items()}
        )

    for index in depth_first_nodes(state.children):
        node, around = state.n_sites + index, [*map(take, state.children[index].tolist()), None]
        basis = state.tensors[index].as_matrices(state.group, 2)[1]
        basis = {sector: rows.astype(dtype, copy=False) for sector, rows in basis.items()}
        below[node] = LocalOperator(operator, node, 2, around).environment(basis)  # type: ignore[arg-type]
    return float(below.popitem()[1].blocks[state.total, state.total][0, 1, 0].real)
