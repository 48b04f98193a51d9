"""The projected state Ψ(s) = Σ_g conj(χ_g) ψ(g s) on bit strings s, with HΨ and ∂Ψ.

H commutes with the group, so HΨ(s) = Σ_g conj(χ_g) (Hψ)(g s). The images g s of a few walkers form
the first axis of every array, which turns each node into matrix products. A projector may also
multiply Ψ by the J(s) of `hzlib.vmc.factor`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Inexact, Int

from hzlib.network.arithmetic import matmul
from hzlib.vmc import factor
from hzlib.vmc.blocks import Ports, Sites, Wiring

Bits = Bool[Array, "walkers sites"]
_Vectors = Inexact[Array, "images bond"]
_Signs = Float[Array, "images sites"]  # σ = 2 S_z
# Images in one pass: on a CPU as many as stay in the cache, on a GPU by their χ² numbers.
_CPU_IMAGES = 600
_GPU_NUMBERS = 2**27


class Projector(NamedTuple):
    """(g s)_i = s[permutations[g, i]], with all spins turned over where flips[g]."""

    permutations: Int[Array, "elements sites"]
    flips: Bool[Array, " elements"]
    characters: Inexact[Array, " elements"]
    factor: Inexact[Array, "sites sites"] | None = None


class Couplings(NamedTuple):
    """H = ½ Σ_ij S_iᵀ exchange[:, :, i, j] S_j + Σ_i field[:, i]·S_i, with each pair both ways."""

    exchange: Float[Array, "3 3 sites sites"]
    field: Float[Array, "3 sites"]


class Values(NamedTuple):
    """Ψ(s), HΨ(s) and ∂Ψ(s), each over the root of s's density, Σ_g |ψ(g s)|² min(1, |J|²)."""

    amplitude: Inexact[Array, " walkers"]
    applied: Inexact[Array, " walkers"]
    derivatives: Inexact[Array, "walkers parameters"] | None


def log_amplitudes(
    wiring: Wiring, bits: Bits, tensors: Sequence[Array], projector: Projector
) -> Inexact[Array, " walkers"]:
    """log Ψ(s), complex."""
    images = image_amplitudes(wiring, bits, tensors, projector)
    logs = jnp.log((images * projector.characters.conj()).sum(1) + 0j)
    logs -= bits.shape[1] / 4 * np.log(2)
    return logs if projector.factor is None else logs + factor.logarithm(projector.factor, bits)


def image_amplitudes(
    wiring: Wiring, bits: Bits, tensors: Sequence[Array], projector: Projector
) -> Inexact[Array, "walkers elements"]:
    """2^(N/4) ψ(g s)."""
    tables = _scaled_tables(wiring, tensors)

    def some(bits: Bits) -> Array:
        rows = _rows(wiring, _images(projector, bits))
        ups = [_taken(table, row) for table, row in zip(tables, rows, strict=True)]
        for tensor, (left, right) in zip(tensors[len(tables) :], wiring.children, strict=True):
            ups.append(matmul(ups[left][:, None], _half(tensor, 1, ups[right]))[:, 0])
        return ups[-1].reshape(len(bits), -1)

    return _in_passes(some, tensors, projector, bits)


def values(
    wiring: Wiring,
    bits: Bits,
    tensors: Sequence[Array],
    projector: Projector,
    couplings: Couplings,
    bases: Sequence[Array] | None = None,
) -> Values:
    """With `bases`, also the derivatives by each X in T + X·basisᵀ, flattened and joined."""
    couplings = _dressed(couplings, projector)
    tables = _tables(wiring, tensors, couplings)

    def some(bits: Bits) -> Values:
        found = _passes(wiring, tensors, tables, couplings, projector, bits)
        factors = projector.characters.conj() / found.norm[:, None]
        derivatives = (
            None if bases is None else _derivatives(wiring, tensors, found, bases, factors)
        )
        return Values(
            (found.amplitude * factors).sum(1), (found.applied * factors).sum(1), derivatives
        )

    return _in_passes(some, tensors, projector, bits)


def terms(
    wiring: Wiring, bits: Bits, tensors: Sequence[Array], projector: Projector, couplings: Couplings
) -> tuple[Inexact[Array, "walkers elements"], Inexact[Array, "walkers elements"]]:
    """The amplitude and HΨ of `values` before the sum over the group, and so for every sector."""
    couplings = _dressed(couplings, projector)
    tables = _tables(wiring, tensors, couplings)

    def some(bits: Bits) -> tuple[Array, Array]:
        found = _passes(wiring, tensors, tables, couplings, projector, bits)
        return found.amplitude / found.norm[:, None], found.applied / found.norm[:, None]

    return _in_passes(some, tensors, projector, bits)


def _dressed(couplings: Couplings, projector: Projector) -> Couplings:
    if projector.factor is None:
        return couplings
    return couplings._replace(exchange=factor.dressed(projector.factor, couplings.exchange))


class _Found(NamedTuple):
    amplitude: Inexact[Array, "walkers elements"]
    applied: Inexact[Array, "walkers elements"]
    norm: Inexact[Array, " walkers"]
    rows: list[Int[Array, " images"]]
    ups: list[_Vectors]  # u of each vertex
    downs: dict[int, _Vectors]  # ∂ψ/∂u


class _Tables(NamedTuple):
    """For each bit string of a block. X_i is what u becomes when spin i is turned."""

    up: Inexact[Array, "rows bond"]
    flips: Inexact[Array, "rows pairs"]  # the strengths of the block's own pair flips
    inside: Inexact[Array, "rows bond"]  # what they make of u, if there is no factor
    across: Inexact[Array, "rows 1+ports bond"]  # u, then the X_i of the block's ports
    onward: Inexact[Array, "rows 1+ports bond"]
    turned: Inexact[Array, "rows sites bond"]


def _passes(
    wiring: Wiring,
    tensors: Sequence[Array],
    tables: Sequence[_Tables],
    couplings: Couplings,
    projector: Projector,
    bits: Bits,
) -> _Found:
    """Up go u, and the X_i of the spins that still couple to the outside. Down comes ∂ψ/∂u.

    A bond (i, j) whose ends meet at a node adds c_ij(s) T(X_i, X_j)·∂ψ/∂u to Hψ.
    """
    images = _images(projector, bits)
    signs = 1 - 2 * images.astype(couplings.field.dtype)
    rows, n_blocks = _rows(wiring, images), len(tables)
    ups = [_taken(table.up, row) for table, row in zip(tables, rows, strict=True)]
    held: dict[int, tuple[Array, list[int]]] = {}
    ratios = None
    if projector.factor is not None:
        ratios = factor.flip_ratios(projector.factor, bits)[:, projector.permutations]
        ratios = ratios.reshape(images.shape)

    def stacked(vertex: int, ports: Ports, kind: str) -> Inexact[Array, "images 1+ports bond"]:
        if vertex < n_blocks:
            return _taken(getattr(tables[vertex], kind), rows[vertex])
        vectors, sites = held[vertex]
        places = [0, *map(sites.index, getattr(ports, kind))]
        return vectors if places == list(range(len(sites))) else vectors[:, np.array(places)]

    *nodes, top = zip(tensors[n_blocks:], wiring.children, wiring.ports, strict=True)
    for tensor, (left, right), (first, second) in nodes:
        vectors = matmul(stacked(left, first, "onward"), _half(tensor, 1, ups[right]))
        ups.append(vectors[:, 0])
        if second.onward:
            others = matmul(stacked(right, second, "onward")[:, 1:], _half(tensor, 0, ups[left]))
            vectors = jnp.concatenate([vectors, others], axis=1)
        held[len(ups) - 1] = vectors, [-1, *first.onward, *second.onward]

    downs, applied = {len(ups): jnp.ones_like(ups[0][:, :1])}, jnp.zeros_like(ups[0][:, 0])
    for vertex, node in reversed([*enumerate([*nodes, top], n_blocks)]):
        tensor, (left, right), (first, second) = node
        if node is top:
            through = matmul(stacked(left, first, "across"), tensor[..., 0])
            downs[left] = matmul(ups[right], tensor[..., 0].T)
        else:
            through = matmul(stacked(left, first, "across"), _half(tensor, 2, downs[vertex]))
            downs[left] = matmul(
                _outer(ups[right], downs[vertex]), tensor.reshape(len(tensor), -1).T
            )
        downs[right] = through[:, 0]
        if first.across:
            strengths = _between(wiring, couplings, first.across, second.across, signs)
            if ratios is not None:
                here, there = (ratios[:, np.array([0, *one.across])] for one in (first, second))
                strengths *= here[:, :, None] * there[:, None]
            partners = matmul(strengths, stacked(right, second, "across"))
            applied += (through * partners).reshape(len(through), -1).sum(1)

    single = _single_flips(wiring, couplings, signs) if wiring.single_flips else None
    if single is not None and ratios is not None:
        single *= ratios
    for block, (table, row) in enumerate(zip(tables, rows, strict=True)):
        inside = _inside(wiring, block, table, row, ratios)
        if single is not None:
            strengths = single[:, None, np.array(wiring.blocks[block])]
            inside += matmul(strengths, _taken(table.turned, row))[:, 0]
        applied += (inside * downs[block]).sum(1)

    amplitude = (ups[0] * downs[0]).sum(1).reshape(len(bits), -1)
    spins = 0.5 - bits.astype(signs.dtype)
    diagonal = ((matmul(spins, couplings.exchange[2, 2]) / 2 + couplings.field[2]) * spins).sum(1)
    applied = applied.reshape(amplitude.shape) + diagonal[:, None] * amplitude
    largest = jnp.abs(amplitude).max(axis=1)
    norm = largest * jnp.linalg.norm(amplitude / largest[:, None], axis=1)
    if projector.factor is not None:
        norm /= factor.weight(projector.factor, bits)
    return _Found(amplitude, applied, norm, rows, ups, downs)


def _inside(
    wiring: Wiring,
    block: int,
    table: _Tables,
    rows: Int[Array, " images"],
    ratios: Inexact[Array, "images sites"] | None,
) -> _Vectors:
    """What a block's own pair flips make of u. A factor ties them to the spins outside it."""
    if ratios is None or not wiring.inner[block]:
        return _taken(table.inside, rows)
    sites, pairs = np.array(wiring.blocks[block]), np.array(wiring.inner[block]).T
    masks = (1 << len(sites) - 1 - pairs).sum(axis=0)
    strengths = _taken(table.flips, rows) * ratios[:, sites[pairs[0]]] * ratios[:, sites[pairs[1]]]
    return matmul(strengths[:, None], _taken(table.up, rows[:, None] ^ masks))[:, 0]


def _between(
    wiring: Wiring, couplings: Couplings, first: Sites, second: Sites, signs: _Signs
) -> Inexact[Array, "images 1+first 1+second"]:
    """The pair flips across a node. Row and column 0 belong to u, and are blank."""
    rows, columns = np.indices((1 + len(first), 1 + len(second))).reshape(2, -1)
    ends = np.array([0, *first])[rows], np.array([0, *second])[columns]
    exchange = couplings.exchange[..., *ends] * (rows * columns > 0)
    # Matrix products spread the signs several times as fast as a gather or a broadcast.
    spread = [
        matmul(signs[:, np.array(sites)], jnp.eye(1 + len(sites), dtype=signs.dtype)[1:, places])
        for sites, places in ((first, rows), (second, columns))
    ]
    return _pair_flips(wiring, exchange, *spread).reshape(len(signs), 1 + len(first), -1)


def _pair_flips(
    wiring: Wiring, exchange: Float[Array, "3 3 pairs"], first: _Signs, second: _Signs
) -> Inexact[Array, "images pairs"]:
    """⟨s|H|s with i and j turned⟩ = (Jxx − σ_i σ_j Jyy − i σ_j Jxy − i σ_i Jyx) / 4."""
    exchange = exchange / 4
    strengths = exchange[0, 0] - first * second * exchange[1, 1]
    if wiring.real:
        return strengths
    return strengths - 1j * (second * exchange[0, 1] + first * exchange[1, 0])


def _single_flips(
    wiring: Wiring, couplings: Couplings, signs: _Signs
) -> Inexact[Array, "images sites"]:
    """⟨s|H|s with i turned⟩ = (b_x − i σ_i b_y) / 2, in the field b that spin i feels."""
    along_x, along_y = (
        couplings.field[axis] + matmul(signs / 2, couplings.exchange[2, axis]) for axis in (0, 1)
    )
    return along_x / 2 if wiring.real else (along_x - 1j * signs * along_y) / 2


def _derivatives(
    wiring: Wiring,
    tensors: Sequence[Array],
    found: _Found,
    bases: Sequence[Array],
    factors: Inexact[Array, "walkers elements"],
) -> Inexact[Array, "walkers parameters"]:
    """∂ψ/∂T[a, b, o] = left[a] right[b] down[o]. Its sum over the group is a matrix product."""
    walkers, parts = len(factors), []
    for vertex, (tensor, basis) in enumerate(zip(tensors, bases, strict=True)):
        down = found.downs[vertex]
        if vertex < len(wiring.blocks):
            down = matmul(down, basis) * factors.reshape(-1, 1)
            starts = len(tensor) * jnp.arange(walkers)[:, None]
            places = (found.rows[vertex].reshape(walkers, -1) + starts).ravel()
            part = jnp.zeros((walkers * len(tensor), tensor.shape[1]), down.dtype)
            part = part.at[places].add(down * len(tensor) ** 0.25, mode="promise_in_bounds")
        else:
            left, right = (found.ups[one] for one in wiring.children[vertex - len(wiring.blocks)])
            left = left.reshape(*factors.shape, -1) * factors[:, :, None]
            part = matmul(left.mT, _outer(right, down).reshape(*factors.shape, -1))
            part = matmul(part.reshape(-1, len(basis)), basis)
        parts.append(part.reshape(walkers, -1))
    return jnp.concatenate(parts, axis=1)


def _scaled_tables(wiring: Wiring, tensors: Sequence[Array]) -> list[Array]:
    """A typical |ψ| lies between 2^(−N/2) and 1. With 2^(N/4) more, float32 holds it either way."""
    return [table * len(table) ** 0.25 for table in tensors[: len(wiring.blocks)]]


def _tables(wiring: Wiring, tensors: Sequence[Array], couplings: Couplings) -> list[_Tables]:
    tables = []
    for block, table in enumerate(_scaled_tables(wiring, tensors)):
        sites, rows = np.array(wiring.blocks[block]), jnp.arange(len(table))[:, None]
        masks = 1 << np.arange(len(sites))[::-1]
        signs = jnp.where(rows & masks, -1, 1).astype(couplings.field.dtype)
        i, j = np.array(wiring.inner[block], int).reshape(-1, 2).T
        exchange = couplings.exchange[..., sites[i], sites[j]]
        strengths = _pair_flips(wiring, exchange, signs[:, i], signs[:, j])
        inside = matmul(strengths[:, None], _taken(table, rows ^ (masks[i] | masks[j])))[:, 0]
        node, side = np.argwhere(np.array(wiring.children) == block)[0]
        across, onward = (
            table[rows ^ np.append(0, masks[np.isin(sites, ports)])]
            for ports in wiring.ports[node][side]
        )
        tables.append(_Tables(table, strengths, inside, across, onward, table[rows ^ masks]))
    return tables


def _images(projector: Projector, bits: Bits) -> Bool[Array, "images sites"]:
    return (bits[:, projector.permutations] ^ projector.flips[:, None]).reshape(-1, bits.shape[1])


def _rows(wiring: Wiring, images: Bool[Array, "images sites"]) -> list[Int[Array, " images"]]:
    worth = np.zeros((images.shape[1], len(wiring.blocks)), np.float32)
    for block, sites in enumerate(wiring.blocks):
        worth[sites, block] = 1 << np.arange(len(sites))[::-1]
    return list(matmul(images.astype(worth.dtype), jnp.asarray(worth)).astype(jnp.int32).T)


def _taken(table: Array, rows: Int[Array, " images"]) -> Array:
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _half(tensor: Inexact[Array, "a b c"], leg: int, vectors: _Vectors) -> Array:
    """Each image's matrix on the other two legs."""
    moved = jnp.moveaxis(tensor, leg, 0)
    return matmul(vectors, moved.reshape(len(moved), -1)).reshape(-1, *moved.shape[1:])


def _outer(first: _Vectors, second: _Vectors) -> Inexact[Array, "images pairs"]:
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


def _in_passes(
    function: Callable[[Bits], Any], tensors: Sequence[Array], projector: Projector, bits: Bits
) -> Any:
    bond = max(tensor.shape[-1] for tensor in tensors)
    images = _CPU_IMAGES if jax.default_backend() == "cpu" else _GPU_NUMBERS // bond**2
    most = max(1, min(images // len(projector.flips), len(bits)))
    size = max(size for size in range(1, most + 1) if len(bits) % size == 0)
    results = jax.lax.map(function, bits.reshape(-1, size, bits.shape[1]))
    return jax.tree.map(lambda array: array.reshape(len(bits), *array.shape[2:]), results)
