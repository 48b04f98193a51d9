"""The kernels of any node: each coupling acts on one leg after another, block by block."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from hzlib.network.fused import Blocks
from hzlib.network.tree_operator import (
    IDENTITY_CHANNEL,
    Coupling,
    Environment,
    TreeOperator,
    random_environment,
)
from hzlib.tensors.backend import Array, Noise, namespace
from hzlib.tensors.blocks import OTHER_LEGS, BlockTensor, Fusion, Matrices, Space
from hzlib.tensors.groups import Group, Triple, scalar
from hzlib.tensors.threads import each

# Intermediate arrays of about this many entries stay in a CPU's cache, or keep a GPU busy.
_CPU_CHUNK, _GPU_CHUNK = 1 << 17, 1 << 26
Tensor = dict[Triple, Array]


class _Term:
    """One coupling with its operators [bra, r, ket] on each leg, or None for the identity."""

    def __init__(
        self,
        group: Group,
        charges: Triple,
        operators: Sequence[Blocks | None],
        sizes: Sequence[int],
    ) -> None:
        self.group, self.charges, self.operators = group, charges, operators
        # Idle legs come first, and the longest leg is the inner one of the first product.
        self.order = tuple(
            sorted(range(3), key=lambda leg: (operators[leg] is not None, sizes[leg]))
        )
        self.active = sum(one is not None for one in operators)
        self._wide: dict[tuple[int, int, int], Array] = {}
        self._links: dict[Triple, list] = {}

    def links(self, ket: Triple) -> list[tuple[Triple, float]]:
        """The blocks that this one leads to, and their scalars."""
        if ket not in self._links:
            self._links[ket] = [
                (bra, value)
                for bra, value in _images(self.group, self.charges, ket)
                if all(
                    one is None or (bra[leg], ket[leg]) in one
                    for leg, one in enumerate(self.operators)
                )
            ]
        return self._links[ket]

    def block(self, leg: int, bra: Triple, ket: Triple) -> Array:
        return self.operators[leg][bra[leg], ket[leg]]  # type: ignore[index]

    def wide(self, leg: int, bra: Triple, ket: Triple, axes: tuple[int, ...]) -> Array:
        """The block in this order of axes, as a matrix. A leg is always asked for in one order."""
        key = leg, bra[leg], ket[leg]
        if key not in self._wide:
            turned = self.block(leg, bra, ket).transpose(axes)
            self._wide[key] = turned.reshape(len(turned), -1)
        return self._wide[key]

    def images(self, ket: Triple, block: Array) -> Iterator[tuple[Triple, Array]]:
        """`block` [t, p, q] has its axes in `order`, and so have the results."""
        (t, p, q), (count, rows, columns) = self.order, block.shape
        halves: dict[int, Array] = {}
        for bra, value in self.links(ket):
            second = self.wide(q, bra, ket, (2, 1, 0))
            chunk = _CPU_CHUNK if isinstance(block, np.ndarray) else _GPU_CHUNK
            step = max(1, chunk // (rows * second.shape[1]))
            if self.active == 1:
                image = (block.reshape(-1, columns) @ second).reshape(count, rows, -1)
            elif self.active == 3:
                image = _three_sided(block, *(self.block(leg, bra, ket) for leg in (t, p, q)))
            elif step < count:
                first, pieces = self.wide(p, bra, ket, (0, 2, 1)), []
                for start in range(0, count, step):
                    half = block[start : start + step].reshape(-1, columns) @ second
                    pieces.append(first @ half.reshape(len(half) // rows, first.shape[1], -1))
                image = namespace(block).concatenate(pieces)
            else:
                # With r beside p, the sum over r is part of the second matrix product.
                first = self.wide(p, bra, ket, (0, 2, 1))
                if bra[q] not in halves:
                    half = block.reshape(-1, columns) @ second
                    halves[bra[q]] = half.reshape(count, first.shape[1], -1)
                image = first @ halves[bra[q]]
            if value != 1:
                image *= value
            yield bra, image


class FactoredBlock:
    """The operators on two legs of `node`, for each channel of the third, `leg`."""

    def __init__(
        self, operator: TreeOperator, node: int, leg: int, environments: Sequence[Environment]
    ) -> None:
        x, y = OTHER_LEGS[leg]
        self.group, self.leg, self.couplings = operator.group, leg, operator.couplings[node]
        self.fusion = Fusion(self.group, leg, environments[x].space, environments[y].space)
        self.channels = operator.leg_channels(node)[leg]
        self._sizes = [sum(one.space.values()) if one else 0 for one in environments]
        self._operators = [
            [None if k == leg else _combined(coupling, k, environments[k]) for k in range(3)]
            for coupling in self.couplings
        ]
        self.calls = 0
        self._terms: tuple[Environment | None, list[_Term]] = None, []

    def _terms_with(self, environment: Environment, crossing: bool = False) -> list[_Term]:
        if self._terms[0] is not environment:
            terms, leg = [], self.leg
            sizes = [*self._sizes[:leg], sum(environment.space.values()), *self._sizes[leg + 1 :]]
            for coupling, others in zip(self.couplings, self._operators, strict=True):
                if not crossing or (coupling.factors[leg] is not None and any(others)):
                    own = [*others[:leg], _combined(coupling, leg, environment), *others[leg + 1 :]]
                    terms.append(_Term(self.group, coupling.charges, own, sizes))
            self._terms = environment, terms
        return self._terms[1]

    def action(
        self, environment: Environment, bra: Space, crossing: bool = False
    ) -> Callable[[Matrices], Matrices]:
        """With `crossing`, only the couplings that join `leg` to another leg."""
        terms = self._terms_with(environment, crossing)

        def apply(matrices: Matrices) -> Matrices:
            images = _applied(terms, self.fusion.tensor(matrices).blocks)
            return self.fusion.matrices(images, bra, next(iter(matrices.values())))

        return apply

    def sketch(
        self, environment: Environment, matrices: Matrices, widths: Space, noise: Noise
    ) -> Matrices:
        return self.action(random_environment(environment, widths, noise), widths, True)(matrices)

    def multiply_adds(self, space: Space) -> float:
        """An estimate, from the sizes of the ket blocks. It also counts `calls`."""
        total, self.calls = 0.0, 0
        ranks = [
            ([k for k in range(3) if one.factors[k] is not None], one.charges, _rank(one))
            for one in self.couplings
        ]
        for sector, size in space.items():
            for key, (_, first, second) in self.fusion.columns.get(sector, {}).items():
                shape = dict(
                    zip((self.leg, *OTHER_LEGS[self.leg]), (size, first, second), strict=True)
                )
                for legs, charges, rank in ranks:
                    count = len(_images(self.group, charges, key))
                    width = sum(shape[leg] for leg in legs)
                    total += size * first * second * rank * width * count**0.75
                    self.calls += 2 * count
        return total

    def diagonal(self, environment: Environment) -> Matrices:
        blocks: Tensor = {}
        keys = [key for sector in environment.space for key in self.fusion.columns.get(sector, ())]
        like = next(iter(environment.blocks.values())).real
        for key in keys:
            _, first, second = self.fusion.columns[key[self.leg]][key]
            shape = [first, second]
            shape.insert(self.leg, environment.space[key[self.leg]])
            blocks[key] = namespace(like).zeros(shape, like.dtype)
        for term, key in product(self._terms_with(environment), keys):
            if value := dict(term.links(key)).get(key):
                legs = [leg for leg in range(3) if term.operators[leg] is not None]
                parts = [term.block(leg, key, key).diagonal(0, 0, 2) for leg in legs]
                if len(parts) == 3:
                    parts[1:] = [
                        (parts[1][:, :, None] * parts[2][:, None]).reshape(len(parts[0]), -1)
                    ]
                total = parts[0].sum(0) if len(parts) == 1 else parts[0].T @ parts[1]
                shape = [size if leg in legs else 1 for leg, size in enumerate(blocks[key].shape)]
                blocks[key] += value * total.real.reshape(shape)
        return self.fusion.matrices(blocks, environment.space, like)

    def projected(self, basis: Matrices) -> Blocks:
        """The channels between the rows of `basis`."""
        leg, channels, like = self.leg, self.channels, next(iter(basis.values()))
        xp, tensor, space = namespace(like), self.fusion.tensor(basis).blocks, {}
        space = {sector: len(rows) for sector, rows in basis.items()}
        blocks = {
            (bra, ket): xp.zeros((space[bra], place.stop - place.start, space[ket]), like.dtype)
            for bra, ket in product(space, space)
            if (place := channels.between(bra, ket))
        }
        inner, crossing = [], []
        for coupling, operators in zip(self.couplings, self._operators, strict=True):
            term = _Term(self.group, coupling.charges, operators, self._sizes)
            if (own := coupling.factors[leg]) is None:
                inner.append(term)
            elif term.active:
                crossing.append((own, term))
        sandwiches = each(
            lambda one: _sandwiched(one[1], leg, tensor),
            crossing,
            lambda one: len(one[0]) * like.size * len(like),
        )
        for (factor, term), found in zip(crossing, sandwiches, strict=True):
            mixing = xp.asarray(factor.T, like.dtype)
            for pair, stack in found.items():
                place = channels.within(term.charges[leg], *pair)
                blocks[pair][:, place] += mixing @ stack.transpose(1, 0, 2)
        images = self.fusion.matrices(_applied(inner, tensor), space, like)
        for sector, rows in basis.items():
            start = channels.within(0, sector, sector).start  # type: ignore[union-attr]
            block = blocks[sector, sector]
            block[:, start + IDENTITY_CHANNEL[leg]] += rows.conj() @ images[sector].T
            block[:, start + 1 - IDENTITY_CHANNEL[leg]] += rows.conj() @ rows.T
        return blocks


def carried(
    group: Group, tensor: BlockTensor, charges: Triple, operators: Sequence[Blocks | None], leg: int
) -> Blocks:
    """Operators [bra, r, ket] on one or both of the other legs, between the states of `leg`."""
    term = _Term(group, charges, operators, [sum(space.values()) for space in tensor.legs])
    return {
        pair: one.transpose(1, 0, 2) for pair, one in _sandwiched(term, leg, tensor.blocks).items()
    }


def _rank(coupling: Coupling) -> int:
    return max(len(factor) for factor in coupling.factors if factor is not None)


def _combined(coupling: Coupling, leg: int, environment: Environment) -> Blocks | None:
    if (factor := coupling.factors[leg]) is None:
        return None
    like = next(iter(environment.blocks.values()))
    factor = namespace(like).asarray(factor, like.dtype)
    return {
        pair: factor @ block[:, place]
        for pair, block in environment.blocks.items()
        if (place := environment.channels.within(coupling.charges[leg], *pair))
    }


@lru_cache(maxsize=1 << 16)
def _images(group: Group, charges: Triple, ket: Triple) -> list[tuple[Triple, float]]:
    bras = (
        bra for bra in product(*map(group.fuse, ket, charges)) if bra[2] in group.fuse(*bra[:2])
    )
    return [(bra, value) for bra in bras if (value := scalar(group, bra, charges, ket))]  # type: ignore[misc]


def _accumulate(total: dict, key: object, array: Array) -> None:
    if key in total:
        total[key] += array
    else:
        total[key] = array


def _applied(terms: Sequence[_Term], tensor: Tensor) -> Tensor:
    by_order = defaultdict(list)
    for term in terms:
        by_order[term.order].append(term)

    def in_order(order: tuple[int, ...]) -> Tensor:
        sums: Tensor = {}
        for ket, block in tensor.items():
            turned = block.transpose(order)
            turned = turned.reshape(-1).reshape(turned.shape)  # one contiguous copy for all terms
            for term in by_order[order]:
                for bra, image in term.images(ket, turned):
                    _accumulate(sums, bra, image)
        back = [order.index(leg) for leg in range(3)]
        return {key: image.transpose(back) for key, image in sums.items()}

    size = sum(block.size for block in tensor.values())
    total: Tensor = {}
    for sums in each(
        in_order, list(by_order), lambda order: 50 * size * by_order[order][-1].active
    ):
        for key, image in sums.items():
            _accumulate(total, key, image)
    return total


def _three_sided(block: Array, third: Array, first: Array, second: Array) -> Array:
    """out[t′, p′, q′] = Σ third[t′, r, t] first[p′, r, p] second[q′, r, q] block[t, p, q]."""
    half = third.reshape(-1, len(block)) @ block.reshape(len(block), -1)
    half = half.reshape(*third.shape[:2], *block.shape[1:]) @ second.transpose(1, 2, 0)
    return first.reshape(len(first), -1) @ half.reshape(len(third), -1, len(second))


def _sandwiched(term: _Term, leg: int, tensor: Tensor) -> Blocks:
    """out[r, o′, o] = Σ conj(T[p′, t′, o′]) A[p′, r, p] B[t′, r, t] T[p, t, o]; B may be absent."""
    t, p = (one for one in term.order if one != leg)
    axes, sums = (p, t, leg), {}
    arrays = [*tensor.values(), *(one for own in term.operators if own for one in own.values())]
    dtype = np.result_type(*{one.dtype for one in arrays})
    turned = {key: one.transpose(axes).reshape(-1, one.shape[leg]) for key, one in tensor.items()}
    for ket, block in tensor.items():
        by_sector = defaultdict(list)
        for bra, value in term.links(ket):
            if bra in tensor:
                by_sector[bra[p]].append((bra, value))
        flat = turned[ket].reshape(block.shape[p], -1)
        chunk = _CPU_CHUNK if isinstance(block, np.ndarray) else _GPU_CHUNK
        for links in by_sector.values():
            first = term.block(p, links[0][0], ket).transpose(1, 0, 2)
            step = max(1, chunk // block.size)
            for start in range(0, len(first), step):
                piece = first[start : start + step]
                half = piece.reshape(-1, len(flat)) @ flat
                half = half.reshape(len(piece), -1, block.shape[t], block.shape[leg])
                for bra, value in links:
                    both = half
                    if term.active == 2:
                        second = term.block(t, bra, ket).transpose(1, 0, 2)
                        both = second[start : start + step, None] @ half
                    stack = turned[bra].conj().T @ both.reshape(len(piece), -1, block.shape[leg])
                    pair = bra[leg], ket[leg]
                    if pair not in sums:
                        shape = len(first), *stack.shape[1:]
                        sums[pair] = namespace(stack).zeros(shape, dtype)
                    sums[pair][start : start + step] += stack if value == 1 else value * stack
    return sums
