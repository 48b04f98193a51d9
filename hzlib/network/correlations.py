"""Spins, their correlations and any product of site operators, contracted block by block."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from itertools import product

import numpy as np
from jaxtyping import Float, Inexact, Int

from hzlib.network.assembly import AXES, spin_channels
from hzlib.network.block_state import BlockTree, abelian, canonical, site_turn
from hzlib.network.factored import carried
from hzlib.network.fused import Blocks
from hzlib.network.operators import pieces
from hzlib.network.schmidt import density_roots, schmidt_weights
from hzlib.network.state import Children, depth_first_nodes, spans
from hzlib.systems.spin import Site
from hzlib.tensors.blocks import BlockTensor, Matrices
from hzlib.tensors.groups import SU2, Group

Stacks = dict[int, Blocks]
"""For each charge, a stack of operators [bra, operator, ket] on one bond."""


class Correlations:
    """Measurements of one state. Results are in the input's site order and frame."""

    def __init__(self, state: BlockTree) -> None:
        # Only in a singlet is S_i·S_j all that there is to know.
        self.state = state = canonical(abelian(state) if state.total else state)
        self.group, self.n_sites = state.group, state.n_sites
        self.sites = [Site((size - 1) / 2) for size in state.dimensions[: state.n_sites]]

    def spins(self) -> Float[np.ndarray, "sites 3"]:
        """⟨S_i^a⟩."""
        return self._on_site[0] @ self.state.rotation

    def pairs(self, pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, "pairs 3 3"]:
        """Re⟨S_i^a S_j^b⟩ for each pair (i, j).

        A site's operators are carried up as far as the last node at which it meets a partner.
        """
        children, n_sites, result = self.state.children, self.n_sites, self._on_site[1][pairs[:, 0]]
        places = spans(children)[pairs, 0]
        ordered = np.sort(places, axis=1)
        meeting = _meeting_nodes(children, ordered)
        by_node = np.argsort(meeting, kind="stable")
        bounds = np.searchsorted(meeting[by_node], np.arange(n_sites))
        last = np.full(n_sites, -1)
        np.maximum.at(last, ordered, meeting[:, None])

        # Each open vertex has the places of the sites that it carries, and their operators.
        starts = spans(children)[:n_sites, :1]
        held = {k: (starts[k], _spin_stacks(self.group, site)) for k, site in enumerate(self.sites)}
        for node in depth_first_nodes(children):
            sides = [held.pop(vertex) for vertex in children[node].tolist()]
            if len(here := by_node[bounds[node] : bounds[node + 1]]):
                stacks, indices = [], []
                for (own, stack), wanted in zip(sides, ordered[here].T, strict=True):
                    distinct, index = np.unique(wanted, return_inverse=True)
                    stacks.append(_chosen(stack, np.searchsorted(own, distinct), len(own)))
                    indices.append(index)
                counts = [index.max() + 1 for index in indices]
                result[here] = self._across(node, stacks, counts)[indices[0], indices[1]]
            still, lifted = [], []
            for leg, (own, stack) in enumerate(sides):
                if len(needed := np.flatnonzero(last[own] > node)):
                    still.append(own[needed])
                    lifted.append(
                        self._lifted(node, leg, _chosen(stack, needed, len(own)), len(needed))
                    )
            held[n_sites + node] = np.concatenate([*still, np.zeros(0, int)]), _stacked(lifted)
        result = np.where((places[:, 0] > places[:, 1])[:, None, None], result.mT, result)
        return self.state.rotation.T @ result @ self.state.rotation

    def collective_squares(
        self, weights: Float[np.ndarray, "sums sites"]
    ) -> Float[np.ndarray, "sums 3"]:
        """⟨(Σ_i w_i S_i^a)²⟩ for each row w, at a cost that is linear in N."""
        total, children = np.tensordot(weights**2, self._on_site[1], 1), self.state.children
        for piece in pieces(len(weights), self.state.multiplets**2):
            sums: dict[int, Stacks] = {}
            rows = weights[piece]
            for node in depth_first_nodes(children):
                sides = [
                    sums.pop(vertex)
                    if vertex >= self.n_sites
                    else _weighted(_spin_stacks(self.group, self.sites[vertex]), rows[:, vertex])
                    for vertex in children[node].tolist()
                ]
                total[piece] += 2 * self._across(node, sides, [len(rows)] * 2, paired=True)
                first, second = (
                    self._lifted(node, leg, side, len(rows)) for leg, side in enumerate(sides)
                )
                sums[self.n_sites + node] = {
                    k: {pair: block + second[k][pair] for pair, block in blocks.items()}
                    for k, blocks in first.items()
                }
        return np.einsum("xa,nxy,ya->na", self.state.rotation, total, self.state.rotation)

    def product(self, factors: Mapping[int, Inexact[np.ndarray, "states states"]]) -> complex:
        """⟨Π factors[site]⟩."""
        if self.group is SU2:
            return self._abelian.product(factors)
        state, held = self.state, {}
        for site, matrix in factors.items():
            turn = site_turn(len(matrix), state.rotation)
            held[site] = _by_charge(self.group, (turn @ matrix @ turn.conj().T)[None])
        for node, pair in enumerate(state.children.tolist()):
            if len(held) > 1 and any(vertex in held for vertex in pair):
                sides = [held.pop(vertex, {0: None}) for vertex in pair]
                sums: Stacks = {}
                for (k, left), (m, right) in product(sides[0].items(), sides[1].items()):
                    charges = k, m, self.group.fuse(k, m)[0]
                    own = sums.setdefault(charges[2], {})
                    found = carried(
                        self.group, state.tensors[node], charges, [left, right, None], 2
                    )
                    own |= {key: own.get(key, 0) + block for key, block in found.items()}
                held[self.n_sites + node] = sums
        return complex(next((self._means(vertex, own).sum() for vertex, own in held.items()), 1))

    def entropies(self) -> Float[np.ndarray, "2 vertices"]:
        """The von Neumann and Rényi-2 entropies of the sites under each vertex, in nats."""
        found = []
        for roots in self._roots:
            weights = schmidt_weights(self.group, roots)
            weights = weights[weights > 0]
            found.append((-weights @ np.log(weights), -np.log(weights @ weights)))
        return np.maximum(np.array(found).T, 0.0)

    @cached_property
    def _abelian(self) -> "Correlations":
        return Correlations(abelian(self.state))

    @cached_property
    def _roots(self) -> list[Matrices]:
        return density_roots(self.state)

    def _means(self, vertex: int, stacks: Stacks) -> np.ndarray:
        """Of the operators on one bond. Only their neutral parts have one."""
        blocks = stacks.get(0, {})
        means = (
            np.einsum(
                "kb,bcx,kx->c", root.conj(), blocks[sector, sector], root, optimize=len(root) > 8
            )
            for sector, root in self._roots[vertex].items()
            if (sector, sector) in blocks
        )
        return np.asarray(sum(means))

    @cached_property
    def _on_site(self) -> tuple[Float[np.ndarray, "sites 3"], Float[np.ndarray, "sites 3 3"]]:
        """⟨S^a⟩ and Re⟨S^a S^b⟩, in the state's own frame."""
        means = np.zeros((self.n_sites, 12))
        for vertex, site in enumerate(self.sites):
            if self.group is SU2:
                means[vertex, 3::4] = site.spin * (site.spin + 1) / 3
            else:
                means[vertex] = self._means(vertex, _moment_stacks(self.group, site)).real
        return means[:, :3], means[:, 3:].reshape(-1, 3, 3)

    def _lifted(self, node: int, leg: int, stacks: Stacks, count: int) -> Stacks:
        """From a child's bond to the node's own; every block that the charge allows is there."""
        tensor, found = self.state.tensors[node], {}
        for k, blocks in stacks.items():
            charges, operators = (
                ((k, 0, k), [blocks, None, None]) if leg == 0 else ((0, k, k), [None, blocks, None])
            )
            lifted, space = carried(self.group, tensor, charges, operators, 2), tensor.legs[2]
            size = count * (1 if self.group is SU2 else AXES[self.group][k].shape[1])
            found[k] = {
                (bra, ket): lifted[bra, ket]
                if (bra, ket) in lifted
                else np.zeros((space[bra], size, space[ket]))
                for ket in space
                for bra in self.group.fuse(ket, k)
                if bra in space
            }
        return found

    def _across(
        self, node: int, sides: list[Stacks], counts: list[int], paired: bool = False
    ) -> np.ndarray:
        """Re⟨S^a ⊗ S^b⟩ as [left, right, a, b] for the spins on the children's bonds.

        With `paired`, only for those of equal index. The side with fewer passes through the tensor.
        """
        roots = {sector: root.T for sector, root in self._roots[self.n_sites + node].items()}
        centre: BlockTensor = self.state.tensors[node].absorbing(2, roots)
        few = int(counts[1] <= counts[0])
        total = np.zeros((*counts[paired:], 3, 3))
        for k, blocks in sides[few].items():
            dual = self.group.dual(k)
            charges, operators = (
                ((dual, k, 0), [None, blocks, None])
                if few
                else ((k, dual, 0), [blocks, None, None])
            )
            for pair, partner in carried(self.group, centre, charges, operators, 1 - few).items():
                if (own := sides[1 - few][dual].get(pair)) is None:
                    continue
                left, right = (
                    one.transpose(1, 0, 2).reshape(count, -1, len(one) * one.shape[2])
                    for one, count in zip(
                        (own, partner) if few else (partner, own), counts, strict=True
                    )
                )
                means = (
                    left @ right.mT if paired else np.tensordot(left, right, (2, 2)).swapaxes(1, 2)
                )
                if self.group is SU2:  # S·S′ = −√3 [S ⊗ S′]⁰
                    total -= means.real * np.eye(3) / 3**0.5
                else:
                    axes = AXES[self.group]
                    total += (axes[charges[0]] @ means @ axes[charges[1]].T).real
        return total


def _by_charge(group: Group, operators: Inexact[np.ndarray, "count states states"]) -> Stacks:
    sectors = np.array(group.site_sectors(operators.shape[1]))
    stacks: Stacks = {}
    for bra, ket in product(set(sectors.tolist()), repeat=2):
        if (block := operators[:, sectors == bra][:, :, sectors == ket]).any():
            charge = group.fuse(bra, group.dual(ket))[0]
            stacks.setdefault(charge, {})[bra, ket] = np.real_if_close(block).transpose(1, 0, 2)
    return stacks


@cache
def _spin_stacks(group: Group, site: Site) -> Stacks:
    channels, sector = spin_channels(group, site), site.dimension - 1
    if group is SU2:
        return {2: {(sector, sector): channels[2]}}
    return {charge: _by_charge(group, stack)[charge] for charge, stack in channels.items()}


@cache
def _moment_stacks(group: Group, site: Site) -> Stacks:
    spin = site.operators
    return _by_charge(group, np.concatenate([spin, *(one @ spin for one in spin)]))


def _mapped(stacks: Stacks, function: Callable[[np.ndarray], np.ndarray]) -> Stacks:
    return {
        k: {pair: function(one) for pair, one in blocks.items()} for k, blocks in stacks.items()
    }


def _chosen(stacks: Stacks, places: np.ndarray, count: int) -> Stacks:
    """Those of some of the `count` spins."""

    def chosen(block: np.ndarray) -> np.ndarray:
        shape = len(block), count, -1, block.shape[2]
        return block.reshape(shape)[:, places].reshape(len(block), -1, block.shape[2])

    return stacks if len(places) == count else _mapped(stacks, chosen)


def _weighted(stacks: Stacks, weights: np.ndarray) -> Stacks:
    def weighted(block: np.ndarray) -> np.ndarray:
        return (block[:, None] * weights[:, None, None]).reshape(len(block), -1, block.shape[2])

    return _mapped(stacks, weighted)


def _stacked(parts: list[Stacks]) -> Stacks:
    if len(parts) < 2:
        return parts[0] if parts else {}
    return {
        k: {pair: np.concatenate([block, parts[1][k][pair]], 1) for pair, block in blocks.items()}
        for k, blocks in parts[0].items()
    }


def _meeting_nodes(
    children: Children, places: Int[np.ndarray, "pairs 2"]
) -> Int[np.ndarray, " pairs"]:
    """The lowest node above both leaves, given from left to right; −1 for a leaf and itself.

    One node parts each two neighbouring leaves, and the answer is the last of those in between.
    """
    parting = np.empty(len(children), int)
    parting[spans(children)[children[:, 0], 1] - 1] = np.arange(len(children))
    (start, stop), result, width = places.T, np.full(len(places), -1), 1
    while len(parting):
        # Here parting[p] is the largest of `width` entries from p on.
        fits = (width <= stop - start) & (stop - start < 2 * width)
        result[fits] = np.maximum(parting[start[fits]], parting[stop[fits] - width])
        parting, width = np.maximum(parting[:-width], parting[width:]), 2 * width
    return result
