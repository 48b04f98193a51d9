"""The penalty on a state's overlap with lower ones, which makes DMRG find an excited state."""

from collections.abc import Callable, Sequence

from hzlib.dmrg.preconditioning import Eigenbases
from hzlib.network.block_state import BlockTree, canonical, overlap_matrices
from hzlib.network.environments import Environments, LocalOperator
from hzlib.network.topology import NOWHERE, Edge
from hzlib.tensors.backend import Array
from hzlib.tensors.blocks import OTHER_LEGS, Matrices, identities


class Penalty:
    """weight × Σ |lower⟩⟨lower|, for states of the same group, sector and shape."""

    def __init__(
        self, environments: Environments, lower: Sequence[BlockTree], weight: float
    ) -> None:
        self.environments, self.weight, topology = environments, weight, environments.topology
        self._lower = [canonical(state).mapped(environments.array) for state in lower]
        # For each edge that points to the centre and each lower state, the bases' overlaps.
        self._edges: dict[Edge, list[Matrices]] = {}
        for node, around in topology.neighbours.items():
            for leg, vertex in enumerate(around):
                if vertex == NOWHERE or vertex < topology.n_sites:
                    same = identities(environments.tensors[node].legs[leg])
                    same = {sector: environments.array(one) for sector, one in same.items()}
                    self._edges[vertex, node] = [same] * len(lower)
        for node, target in topology.inwards(environments.centre):
            self.update(node, target)

    def update(self, node: int, target: int) -> None:
        """`node` has become an isometry towards `target`."""
        environments = self.environments
        around, index = environments.topology.neighbours[node], node - environments.topology.n_sites
        leg, group = around.index(target), environments.operator.group
        sides = zip(*(self._edges[around[other], node] for other in OTHER_LEGS[leg]), strict=True)
        self._edges[node, target] = [
            overlap_matrices(group, leg, environments.tensors[node], state.tensors[index], own)
            for state, own in zip(self._lower, sides, strict=True)
        ]

    def added_to(self, local: LocalOperator, turns: Eigenbases | None) -> Callable[[Array], Array]:
        topology, shadows = self.environments.topology, []
        for k, state in enumerate(self._lower):
            tensor = state.tensors[local.node - topology.n_sites]
            for leg, vertex in enumerate(topology.neighbours[local.node]):
                overlaps, space = self._edges[vertex, local.node][k], local.environments[leg].space
                tensor = tensor.absorbing(leg, overlaps, space)
            shadows.append(local.flattened(turns.turned(tensor) if turns else tensor))
        kets = self.environments.xp.stack(shadows)
        bras = self.weight * kets.conj()
        return lambda vector: local(vector) + (bras @ vector) @ kets
