"""The kernels of a node that has a site on one leg, as every node of an MPS has.

The site and the leg beside it are fused into one enlarged block. Then each pair of sectors costs
two matrix products, however many channels and blocks there are.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from hzlib.network.tree_operator import Environment, TreeOperator, random_environment
from hzlib.tensors.backend import Array, Noise, namespace
from hzlib.tensors.blocks import OTHER_LEGS, Fusion, Matrices, Space, triple
from hzlib.tensors.groups import Group, Triple, scalar
from hzlib.tensors.threads import each

Blocks = dict[tuple[int, int], Array]
# A site's bra and ket sectors, the states within those, and the three legs' charges.
_Entry = tuple[int, int, int, int, Triple]


class FusedBlock:
    """The operators on two legs of `node`, for each channel of the third, `leg`.

    `small` is the leg with the site, or the root's; its environment is on the host.
    """

    def __init__(
        self,
        operator: TreeOperator,
        node: int,
        leg: int,
        environments: Sequence[Environment],
        small: int,
    ) -> None:
        x, y = OTHER_LEGS[leg]
        large = environments[x + y - small]
        self.fusion = Fusion(operator.group, leg, environments[x].space, environments[y].space)
        self.channels = operator.leg_channels(node)[leg]
        self.blocks: Blocks = {}
        like = next(iter(large.blocks.values()))
        xp, columns = namespace(like), self.fusion.columns
        entries, weights = _vertex(operator, node, leg, small, environments[small])
        shape, tasks = (-1, self.channels.size, large.channels.size), []

        def states(key: Triple, index: int) -> slice:
            start, first, second = columns[key[leg]][key]
            if small == x:
                return slice(start + index * second, start + (index + 1) * second)
            return slice(start + index, start + first * second, second)

        for (bra, ket), block in large.blocks.items():
            targets, scalars = _targets(operator.group, leg, small, entries, bra, ket)
            maps = (scalars @ weights).reshape(shape)[:, :, large.channels.between(bra, ket)]
            maps = xp.asarray(maps, like.dtype)
            for k, (after, before, row, column) in enumerate(targets):
                pair = after[leg], before[leg]
                place = self.channels.between(*pair)
                assert place is not None
                if pair not in self.blocks:
                    self.blocks[pair] = self._allocated(*pair, place, like)
                where = states(after, row), slice(None), states(before, column)
                tasks.append((self.blocks[pair], where, maps[k, place], block))
        each(_fill, tasks, lambda task: 30 * task[3].size)

    def _allocated(self, bra: int, ket: int, place: slice, like: Array) -> Array:
        shape = self.fusion.space[bra], place.stop - place.start, self.fusion.space[ket]
        return namespace(like).zeros(shape, like.dtype)

    @property
    def calls(self) -> int:
        """The matrix products of one action."""
        return 2 * len(self.blocks)

    def action(self, environment: Environment, bra: Space) -> Callable[[Matrices], Matrices]:
        return bond_action(self.blocks, environment.blocks, bra)

    def sketch(
        self, environment: Environment, matrices: Matrices, widths: Space, noise: Noise
    ) -> Matrices:
        return self.action(random_environment(environment, widths, noise), widths)(matrices)

    def multiply_adds(self, space: Space) -> float:
        return sum(
            space[bra] * block.shape[1] * block.shape[2] * (space[ket] + block.shape[0])
            for (bra, ket), block in self.blocks.items()
            if bra in space and ket in space
        )

    def diagonal(self, environment: Environment) -> Matrices:
        return {
            sector: (
                environment.blocks[sector, sector].diagonal(0, 0, 2).T
                @ self.blocks[sector, sector].diagonal(0, 0, 2)
            ).real
            for sector in environment.space
            if sector in self.fusion.space
        }

    def projected(self, basis: Matrices) -> Blocks:
        """The channels between the rows of `basis`."""

        def sandwiched(pair: tuple[int, int]) -> Array:
            block, bra, ket = self.blocks[pair], basis[pair[0]], basis[pair[1]]
            half = bra.conj() @ block.reshape(len(block), -1)
            return (half.reshape(-1, block.shape[2]) @ ket.T).reshape(len(bra), -1, len(ket))

        pairs = [(bra, ket) for bra, ket in self.blocks if bra in basis and ket in basis]
        found = each(sandwiched, pairs, lambda pair: self.blocks[pair].size * len(basis[pair[0]]))
        return dict(zip(pairs, found, strict=True))


def bond_action(columns: Blocks, rows: Blocks, bra: Space) -> Callable[[Matrices], Matrices]:
    """M′[o′, n′] = Σ rows[o′, c, o] M[o, n] columns[n′, c, n], for the sectors of `bra`."""
    pairs = [
        (after, before, rows[after, before].reshape(-1, rows[after, before].shape[2]), flat.T)
        for (after, before), block in columns.items()
        if (after, before) in rows and after in bra
        for flat in [block.reshape(len(block), -1)]
    ]

    def apply(matrices: Matrices) -> Matrices:
        def term(pair: tuple[int, int, Array, Array]) -> Array:
            after, before, first, second = pair
            return (first @ matrices[before]).reshape(bra[after], -1) @ second

        present = [pair for pair in pairs if pair[1] in matrices]
        terms = each(term, present, lambda pair: bra[pair[0]] * pair[3].size)
        images: Matrices = {}
        for pair, image in zip(present, terms, strict=True):
            if pair[0] in images:
                images[pair[0]] += image
            else:
                images[pair[0]] = image
        return {sector: images[sector] for sector in bra if sector in images}

    return apply


def _fill(task: tuple[Array, tuple, Array, Array]) -> None:
    target, where, weights, block = task
    target[where] = weights @ block


def _vertex(
    operator: TreeOperator, node: int, leg: int, small: int, site: Environment
) -> tuple[tuple[_Entry, ...], np.ndarray]:
    """The MPO tensor: for each entry, a matrix from the large leg's channels to those of `leg`."""
    key = node, leg, small, *site.space
    if key in operator.cache:
        return operator.cache[key]
    channels, large = operator.leg_channels(node), 3 - leg - small
    tensors: dict[Triple, np.ndarray] = {}
    for coupling in operator.couplings[node]:
        out, beside, own = (coupling.factor(one, channels[one]) for one in (leg, large, small))
        tensor = (own.T[:, None] * out.T) @ beside
        tensors[coupling.charges] = tensors.get(coupling.charges, 0) + tensor
    entries, weights = [], []
    shape, dtype = (
        (channels[leg].size, channels[large].size),
        complex if operator.is_complex else float,
    )
    for (bra, ket), block in site.blocks.items():
        for charges, tensor in tensors.items():
            if place := site.channels.within(charges[small], bra, ket):
                where = channels[leg].places[charges[leg]], channels[large].places[charges[large]]
                flat = tensor.reshape(len(tensor), -1)
                for row, column in product(range(len(block)), range(block.shape[2])):
                    if (part := block[row, place, column] @ flat).any():
                        entries.append((bra, ket, row, column, charges))
                        weights.append(np.zeros(shape, dtype))
                        weights[-1][where] = part.reshape(tensor.shape[1:])
    found = tuple(entries), np.array(weights).reshape(len(entries), -1)
    # A large one takes less time to build than to use, and much memory to keep.
    if found[1].size < 1 << 14:
        operator.cache[key] = found
    return found


@lru_cache(maxsize=1 << 14)
def _targets(
    group: Group, leg: int, small: int, entries: tuple[_Entry, ...], bra: int, ket: int
) -> tuple[list[tuple[Triple, Triple, int, int]], np.ndarray]:
    """Where one block of the large leg goes, and with what scalar through each entry."""

    def blocks(own: int, beside: int) -> list[Triple]:
        pair = (own, beside) if small == OTHER_LEGS[leg][0] else (beside, own)
        return [triple(leg, sector, *pair) for sector in group.third(leg, *pair)]

    rows: dict[tuple[Triple, Triple, int, int], np.ndarray] = {}
    for k, (site_bra, site_ket, row, column, charges) in enumerate(entries):
        if bra in group.fuse(ket, charges[3 - leg - small]):
            for after, before in product(blocks(site_bra, bra), blocks(site_ket, ket)):
                if value := scalar(group, after, charges, before):
                    rows.setdefault((after, before, row, column), np.zeros(len(entries)))[k] = value
    return list(rows), np.array(list(rows.values())).reshape(len(rows), len(entries))
