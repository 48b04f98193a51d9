"""Builds a route's tree from the leaves up. Each block keeps the lowest states of its K.

A block carries its spins, and a stack of operators: its part of K for each level still to come,
and last its part of H. The root's state is the ground state of H in the space that is left.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int
from scipy.linalg import lapack

from hzlib.model.bonds import Bonds
from hzlib.model.conditioner import EntanglementTerms, bond_weights
from hzlib.systems.spin import SPIN
from hzlib.tensors.backend import Array, namespace

Levels = tuple[Complex[Array, "*routes nodes left right out"], ...]
"""The isometries of a perfect tree, from the bottom level up."""

# An inert leaf is a spin that this much energy holds up: its other state is kept last, and is
# never occupied. So padding needs no masks.
_INERT_GAP = 100.0


class Cut(NamedTuple):
    """The bonds between the two children of each node of a level."""

    across: Float[Array, "*routes nodes open 3 open 3"]
    leaves: Int[np.ndarray, "children open"]  # those whose spins each child carries
    onward: Int[np.ndarray, "nodes handed"] | None  # which of both children's; None for all


def truncating_levels(size: int, bond_dimension: int) -> Int[np.ndarray, " levels"]:
    """The levels below the root whose blocks, of 2^level leaves, have more than χ states."""
    levels = np.arange(1, size.bit_length() - 1)
    return levels[2**levels > np.log2(bond_dimension)]


def grown_tree(
    bonds: Bonds, weights: EntanglementTerms | None, bond_dimension: int
) -> tuple[Levels, Float[Array, "*routes"]]:
    """The isometries and the energy. `weights` are for the `truncating_levels`, if any."""
    xp = namespace(bonds.field)
    inert = np.array([0, _INERT_GAP], np.float32) * ~bonds.real[..., None]
    fields = bonds.field[..., None, :, :]
    if weights is not None:
        fields = xp.concatenate([weights.fields, fields], axis=-3)
    operators = _site_operators(fields) + inert[..., None, :, :, None] * np.eye(2, dtype=np.float32)
    levels = []

    def choose(level: int, pairs: Array) -> tuple[Array, Array]:
        states, is_root = pairs.shape[-1], pairs.shape[-3] == 1
        if states <= bond_dimension and not is_root:
            identity = xp.eye(states, dtype=pairs.dtype)
            levels.append(xp.broadcast_to(identity, pairs[..., 0, :, :, :].shape))
            return None, pairs
        levels.append(_lowest_states(pairs[..., 0, :, :, :], 1 if is_root else bond_dimension))
        return levels[-1], pairs if is_root else pairs[..., 1:, :, :, :]

    energy = _ascent(bonds, weights, operators, choose)
    return tuple(_as_nodes(level) for level in levels), energy


def tree_energies(bonds: Bonds, levels: Levels) -> Float[np.ndarray, "*routes"]:
    """⟨H⟩ of trees of isometries, in the precision of the arguments."""

    def choose(level: int, pairs: Array) -> tuple[Array, Array]:
        return levels[level].reshape(*levels[level].shape[:-3], pairs.shape[-1], -1), pairs

    return _ascent(bonds, None, _site_operators(bonds.field[..., None, :, :]), choose)


def _ascent(
    bonds: Bonds,
    weights: EntanglementTerms | None,
    operators: Complex[Array, "*routes stack leaves 2 2"],
    choose: Callable[[int, Array], tuple[Array | None, Array]],
) -> Float[Array, "*routes"]:
    """`choose` gives a level's isometries (None keeps all states) and the operators that go on."""
    xp = namespace(operators)
    spins = xp.broadcast_to(SPIN.astype(operators.dtype), (*bonds.real.shape, 3, 2, 2))
    for level, cut in enumerate(_cuts(bonds)):
        across = _weighted(cut, weights, operators.shape[-4] - 1)
        basis, operators = choose(level, _pair_operators(operators, spins, across))
        if basis is not None:
            shared = basis[..., None, :, :, :]
            operators = shared.conj().mT @ (operators @ shared)
        if operators.shape[-3] > 1:
            spins = _parents_spins(spins, basis, cut.onward)
    return operators[..., 0, 0, 0, 0].real


def _site_operators(fields: Float[Array, "*sites 3"]) -> Complex[Array, "*sites 2 2"]:
    spin = SPIN.astype(np.result_type(fields.dtype, np.complex64)).reshape(3, 4)
    return (fields.reshape(-1, 3) @ spin).reshape(*fields.shape[:-1], 2, 2)


def _cuts(bonds: Bonds) -> Iterator[Cut]:
    """Dense bonds carry all spins to the root; listed ones only those that still reach out."""
    size = bonds.real.shape[-1]
    if bonds.partners is not None:
        yield from _listed_cuts(bonds, bonds.partners)
        return
    for level in range(1, size.bit_length()):
        leaves = np.arange(size).reshape(-1, 1 << (level - 1))
        across = bonds.exchange[..., leaves[::2, :, None], leaves[1::2, None, :], :, :]
        yield Cut(across.swapaxes(-3, -2), leaves, None)


def _listed_cuts(bonds: Bonds, partners: Int[np.ndarray, "sites degree"]) -> Iterator[Cut]:
    size = len(bonds.real)
    first, places = np.nonzero(partners > np.arange(size)[:, None])
    second, exchange = partners[first, places], bonds.exchange[first, places]
    joined_at = np.frexp(first ^ second)[1]
    last_needed = np.zeros(size, int)
    np.maximum.at(last_needed, np.concatenate([first, second]), np.tile(joined_at, 2))
    leaves = np.arange(size)[:, None]
    for level in range(1, size.bit_length()):
        count = leaves.shape[1]
        slots = np.empty(size, int)
        slots[leaves] = np.arange(count)
        here = joined_at == level
        across = np.zeros((size >> level, count, 3, count, 3), exchange.dtype)
        across[first[here] >> level, slots[first[here]], :, slots[second[here]]] = exchange[here]
        both = leaves.reshape(-1, 2 * count)
        needed = last_needed[both] > level
        onward = np.argsort(~needed, axis=1, kind="stable")[:, : max(needed.sum(axis=1).max(), 1)]
        yield Cut(across, leaves, onward)
        leaves = np.take_along_axis(both, onward, axis=1)


def _weighted(
    cut: Cut, weights: EntanglementTerms | None, count: int
) -> Float[Array, "*routes stack nodes channels channels"]:
    """The cut's couplings in each of the last `count` K, and in H."""
    xp, across = namespace(cut.across), cut.across[..., None, :, :, :, :, :]
    *stack, sites, _, _, _ = across.shape
    across = across.reshape(*stack, 3 * sites, 3 * sites)
    if weights is None or count == 0:
        return across
    left, right = cut.leaves[::2], cut.leaves[1::2]
    factors = bond_weights(
        weights.left[..., -count:, left, :], weights.right[..., -count:, right, :]
    )
    along = weights.along[..., -count:, :, None]
    scales = xp.concatenate([xp.ones_like(along), xp.ones_like(along), along], axis=-1)
    rows = factors[..., :, None, :] * scales[..., left, :][..., None]
    factors = rows[..., None] * scales[..., right, :][..., None, None, :, :]
    factors = factors.reshape(*factors.shape[:-4], 3 * sites, 3 * sites)
    return xp.concatenate([across * factors, across], axis=-4)


def _pair_operators(
    operators: Complex[Array, "*routes stack children size size"],
    spins: Complex[Array, "*routes children channels size size"],
    across: Float[Array, "*routes stack nodes channels channels"],
) -> Complex[Array, "*routes stack nodes size*size size*size"]:
    """O_l ⊗ 1 + 1 ⊗ O_r + Σ_kl across[k, l] S_k ⊗ S_l, as one product of flattened matrices."""
    xp, size = namespace(operators), operators.shape[-1]
    own = operators.reshape(*operators.shape[:-2], 1, size**2)
    spins = spins.reshape(*spins.shape[:-2], size**2)[..., None, :, :, :]
    left, right = own[..., ::2, :, :], own[..., 1::2, :, :]
    one = xp.broadcast_to(np.eye(size, dtype=own.dtype).ravel(), left.shape)
    fields = across.astype(own.dtype) @ spins[..., 1::2, :, :]
    first = xp.concatenate([left, one, xp.broadcast_to(spins[..., ::2, :, :], fields.shape)], -2)
    return _regrouped(first.mT @ xp.concatenate([one, right, fields], axis=-2), size, size)


def _parents_spins(
    spins: Complex[Array, "*routes children channels size size"],
    basis: Complex[Array, "*routes nodes size*size out"] | None,
    onward: Int[np.ndarray, "nodes handed"] | None,
) -> Complex[Array, "*routes nodes handed out out"]:
    """T† (S ⊗ 1) T and T† (1 ⊗ S) T, each through one linear map that serves all the spins."""
    xp, size = namespace(spins), spins.shape[-1]
    tensor = _as_nodes(np.eye(size**2, dtype=spins.dtype) if basis is None else basis)
    out, spins = tensor.shape[-1], spins.reshape(*spins.shape[:-2], size**2)
    lifted = []
    for side, columns in enumerate([tensor.mT, xp.moveaxis(tensor, -3, -1)]):
        columns = columns.reshape(*columns.shape[:-3], size * out, size)
        lifted.append(
            spins[..., side::2, :, :] @ _regrouped(columns.conj() @ columns.mT, size, out)
        )
    both = xp.concatenate(lifted, axis=-2)
    if onward is not None:
        both = both.reshape(len(both), -1, 3 * out**2)[np.arange(len(both))[:, None], onward]
    return both.reshape(*both.shape[:-2], -1, out, out)


def _regrouped(matrix: Array, first: int, second: int) -> Array:
    """M[(i, j), (k, l)] as M[(i, k), (j, l)]."""
    blocks = matrix.reshape(*matrix.shape[:-2], first, second, first, second).swapaxes(-3, -2)
    return blocks.reshape(*matrix.shape[:-2], first**2, second**2)


def _as_nodes(basis: Complex[Array, "*nodes pairs out"]) -> Complex[Array, "*nodes left right out"]:
    size = round(basis.shape[-2] ** 0.5)
    return basis.reshape(*basis.shape[:-2], size, size, -1)


def _lowest_states(
    matrices: Complex[Array, "*nodes size size"], count: int
) -> Complex[Array, "*nodes size count"]:
    if namespace(matrices) is not np:
        from hzlib.model.derivatives import lowest_states

        return lowest_states(matrices, count)
    # NumPy's own eigh would find all the states, and in double precision.
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    states = np.empty((*stack.shape[:2], count), stack.dtype)
    for matrix, found in zip(stack, states, strict=True):
        found[:] = lapack.cheevr(matrix.T, range="I", iu=count)[1][:, :count]
    return states.conj().reshape(*matrices.shape[:-1], count)
