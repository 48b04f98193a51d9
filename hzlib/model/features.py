"""What the network reads of a system in its classical frames.

No feature changes when a spin is turned about its classical direction, and each is measured
against the couplings of its own sites. So none depends on the input's axes or units.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.model.bonds import Bonds, of_partners
from hzlib.tensors.backend import Array

SITE_FEATURES = 8
EDGE_FEATURES = 10
AFFINITIES = 2


class Features(NamedTuple):
    """Zero for inert sites and absent bonds."""

    sites: Float[Array, "*systems sites site_features"]
    edges: Float[Array, "*systems sites degree edge_features"]
    # Each bond's share of its site's Σ‖J‖² + ‖h‖², and that of its part that flips both spins.
    affinities: Float[Array, "*systems sites affinities degree"]
    units: Float[Array, "*systems sites"]  # √(Σ‖J‖² + ‖h‖²)


def features_of(framed: Bonds) -> Features:
    """With S± in the frames, a bond has the terms S+S+ (pairing), S+S− (hopping), S+S_z, S_zS_z."""
    exchange = np.ascontiguousarray(np.moveaxis(framed.exchange, (-2, -1), (0, 1)))
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = exchange
    squares = (exchange**2).sum(axis=(0, 1))
    pairing = np.sqrt((xx - yy) ** 2 + (xy + yx) ** 2) / 2
    hopping = np.sqrt((xx + yy) ** 2 + (xy - yx) ** 2) / 2
    determinant = xx * (yy * zz - yz * zy) - xy * (yx * zz - yz * zx) + xz * (yx * zy - yy * zx)
    along, across = framed.field[..., 2], np.linalg.norm(framed.field[..., :2], axis=-1)

    units = np.sqrt(squares.sum(axis=-1) + along**2 + across**2 + 1e-12)
    own, other = units[..., None], of_partners(units, framed.partners)
    flip = np.maximum(-along - zz.sum(axis=-1) / 2, 0) + 0.05 * units  # what flipping one costs
    both = flip[..., None] + of_partners(flip, framed.partners)
    strength = np.sqrt(squares)
    terms = strength, pairing, hopping, zz, np.sqrt(xz**2 + yz**2), np.sqrt(zx**2 + zy**2)
    edges = [2 * term / np.sqrt(own * other) for term in terms]
    edges += [np.arcsinh(2 * pairing / both), np.arcsinh(2 * hopping / both)]
    edges += [5 * determinant / (strength**3 + 1e-12), (own - other) / (own + other)]

    affinities = np.stack([squares, 3 * pairing**2], axis=-2) / units[..., None, None] ** 2
    sums = [term.sum(axis=-1) for term in (strength, pairing, hopping)]
    sites = [2 * term / units for term in (along, across, flip, *sums)]
    sites += [4 * ((pairing / both) ** 2).sum(axis=-1), 2 * affinities[..., 1, :].sum(axis=-1)]
    return Features(
        np.arcsinh(np.stack(sites, axis=-1)) * framed.real[..., None],
        np.stack(edges, axis=-1) * (squares > 0)[..., None],
        affinities,
        units,
    )
