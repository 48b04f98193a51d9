"""Predicts each block's entanglement Hamiltonian K, whose lowest states the block keeps.

The best states to keep are those of the block's density matrix e^(−K). K is close to the block's
own Hamiltonian with weaker terms near its boundary (Bisognano and Wichmann), so it is written

    K = Σ_ij w_ij (D_i S_i)ᵀ J_ij (D_j S_j) + Σ_i f_i · S_i,    D_i = diag(1, 1, d_i),

over the bonds and sites of the block. None of this names a basis or a bond dimension.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hzlib.model.bonds import Bonds, gathered, of_partners
from hzlib.model.dense import bounded, normalised, silu
from hzlib.model.features import EDGE_FEATURES, Features
from hzlib.tensors.backend import Array, namespace

if TYPE_CHECKING:
    from hzlib.model.network import Conditioner

ROUNDS = 3
_RANK = 4  # of the part of log w that is neither site's alone
OUTPUTS = 7 + _RANK
BOUNDARY = EDGE_FEATURES + 7
_LARGEST_LOG_WEIGHT = 2.5
_TIE_BREAK = 0.004


class EntanglementTerms(NamedTuple):
    """The terms of K for the blocks of some levels, with sites in the order of the leaves."""

    left: Float[Array, "*routes levels leaves rank"]
    right: Float[Array, "*routes levels leaves rank"]  # left_i · right_j is symmetric
    along: Float[Array, "*routes levels leaves"]  # d
    fields: Float[Array, "*routes levels leaves 3"]  # f


def bond_weights(
    left: Float[Array, "*rows first rank"], right: Float[Array, "*rows second rank"]
) -> Float[Array, "*rows first second"]:
    """w_ij, from rows of `EntanglementTerms.left` and `EntanglementTerms.right`."""
    return namespace(left).exp(bounded(left @ right.mT, _LARGEST_LOG_WEIGHT))


def entanglement_hamiltonian(
    conditioner: "Conditioner",
    sites: Float[Array, "*routes leaves width"],
    features: Features,
    bonds: Bonds,
    levels: Int[np.ndarray, " levels"],
) -> EntanglementTerms:
    """For the blocks of 2^level leaves. All arguments have their sites in the route's order."""
    xp, size = namespace(sites), sites.shape[-2]
    blocks = np.arange(size) >> levels[:, None]
    outside = (blocks[:, :, None] != of_partners(blocks, bonds.partners)).astype(np.float32)
    affinities = features.affinities[..., None, :, :, :]
    leaving = affinities * outside[:, :, None, :]
    listening = xp.concatenate([affinities - leaving, leaving], axis=-2)

    # Sums over each site's partners, with the levels as rows of small products.
    felt = (outside.swapaxes(0, 1) @ bonds.exchange[..., 2]).swapaxes(-2, -3) / 2
    cut = (leaving[..., 0, :].swapaxes(-2, -3) @ features.edges).swapaxes(-2, -3)
    units = features.units[..., None, :, None]
    sideways = xp.sqrt((felt[..., :2] ** 2).sum(axis=-1, keepdims=True))
    place = np.stack([4 * 0.5**levels, 2.0 ** (levels + 1) / size], axis=1, dtype=np.float32)
    boundary = [cut, leaving.sum(axis=-1), felt[..., 2:] / units, sideways / units]
    boundary += [xp.broadcast_to(place[:, None], (*cut.shape[:-1], 2)), _odd(bonds, levels)]
    nodes = conditioner.embed_boundary(2 * xp.arcsinh(xp.concatenate(boundary, axis=-1)))
    nodes = nodes + conditioner.embed_site(sites)[..., None, :, :]
    for step in conditioner.rounds:
        own = normalised(nodes)
        heard = gathered(listening, 2 * step.send(own), bonds.partners)
        nodes = nodes + step.narrow(silu(step.widen(xp.concatenate([own, heard], axis=-1))))
    return _weights(conditioner.head(normalised(nodes)), bonds.field[..., None, :, :], felt, units)


def _odd(
    bonds: Bonds, levels: Int[np.ndarray, " levels"]
) -> Float[Array, "*routes levels leaves 1"]:
    """½ in a block with an odd number of spins, one of which finds no partner inside."""
    xp, shape = namespace(bonds.real), bonds.real.shape
    counts = [bonds.real.reshape(*shape[:-1], -1, 1 << level).sum(axis=-1) for level in levels]
    odd = [xp.repeat(count % 2, shape[-1] // count.shape[-1], axis=-1) for count in counts]
    return xp.stack(odd, axis=-2)[..., None].astype(np.float32) / 2


def _weights(
    outputs: Float[Array, "*rows outputs"],
    field: Float[Array, "*rows 3"],
    felt: Float[Array, "*rows 3"],
    units: Float[Array, "*rows 1"],
) -> EntanglementTerms:
    """f mixes the site's field, that of classical spins outside, and its classical direction."""
    xp = namespace(outputs)
    site, along, pinning, shared = (outputs[..., at] for at in ([0], 1, [2], slice(7, None)))
    one, signs = xp.ones_like(site), np.resize(np.array([1, -1], np.float32), _RANK)
    fields = (1 + outputs[..., [3, 3, 4]]) * field + (0.5 + outputs[..., [5, 5, 6]]) * felt
    # Without this, rounding would choose between states that a symmetry of K makes equal.
    leaves = np.arange(1, 1 + site.shape[-2], dtype=np.float32)[:, None]
    pinning = pinning + _TIE_BREAK * np.sin(leaves**2)
    fields = fields + pinning * units * np.array([0, 0, 0.25], np.float32)
    return EntanglementTerms(
        xp.concatenate([site, one, shared], axis=-1),
        xp.concatenate([one, site, shared * signs], axis=-1),
        xp.exp(bounded(along / 2, 1.0)),
        xp.exp(bounded(2 * site, _LARGEST_LOG_WEIGHT)) * fields,
    )
