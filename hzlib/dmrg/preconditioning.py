"""Bases in which a node's effective Hamiltonian is nearly diagonal."""

from hzlib.network.environments import LocalOperator
from hzlib.network.tree_operator import Environment
from hzlib.tensors.backend import Array, namespace
from hzlib.tensors.blocks import BlockTensor, Matrices


class Eigenbases:
    """Each bond in the eigenbasis of what lies beyond it, in the mean field of the other legs.

    The diagonal is then a good preconditioner, also where couplings differ by orders of magnitude.
    """

    def __init__(self, local: LocalOperator, tensor: BlockTensor) -> None:
        operator, node, environments = local.operator, local.node, list(local.environments)
        self._turns: dict[int, Matrices] = {}
        for leg, vertex in enumerate(operator.topology.neighbours[node]):
            if vertex >= operator.topology.n_sites:
                seen = (
                    local
                    if leg == local.leg
                    else LocalOperator(operator, node, leg, local.environments)
                )
                self._turns[leg] = _eigenbasis(seen, tensor)
                environments[leg] = _turned(environments[leg], self._turns[leg])
        self.local = LocalOperator(operator, node, local.leg, environments)

    def turned(self, tensor: BlockTensor) -> BlockTensor:
        for leg, turn in self._turns.items():
            tensor = tensor.absorbing(leg, {sector: one.conj() for sector, one in turn.items()})
        return tensor

    def turned_back(self, tensor: BlockTensor) -> BlockTensor:
        for leg, turn in self._turns.items():
            tensor = tensor.absorbing(leg, {sector: one.T for sector, one in turn.items()})
        return tensor


def _eigenbasis(local: LocalOperator, tensor: BlockTensor) -> Matrices:
    """Only a neutral channel has a mean."""
    beyond = local.environments[local.leg]
    partners = local.block.projected(local.matrices(local.flattened(tensor)))

    def neutral(blocks: dict, sector: int) -> Array:
        return blocks[sector, sector][:, beyond.channels.within(0, sector, sector)]

    means = sum(neutral(partners, sector).diagonal(0, 0, 2).sum(1) for sector in local.space)
    xp = namespace(means)
    return {one: xp.linalg.eigh(means @ neutral(beyond.blocks, one))[1] for one in beyond.space}


def _turned(environment: Environment, turn: Matrices) -> Environment:
    blocks = {}
    for (bra, ket), block in environment.blocks.items():
        half = turn[bra].conj().T @ block.reshape(len(block), -1)
        blocks[bra, ket] = (half.reshape(-1, block.shape[2]) @ turn[ket]).reshape(block.shape)
    return environment._replace(blocks=blocks)
