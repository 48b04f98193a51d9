"""An operator on a tree: the analogue of an MPO, for any shape and any group.

Each bond has *channels*, each an operator on the sites beneath it with a definite charge. Channel
0 is the identity there, and channel 1 is the sum of the terms that lie wholly there. Under SU(2)
a channel is a whole tensor operator.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Inexact

from hzlib.network.topology import NOWHERE, Topology
from hzlib.tensors.backend import Array, Noise, on_host
from hzlib.tensors.blocks import Space, space_of
from hzlib.tensors.groups import Group, Triple

IDENTITY_CHANNEL = (0, 0, 1)
"""For each leg of a node, the channel in which everything beyond that leg is the identity."""
Factor = Inexact[np.ndarray, "rank channels"]
SiteOperators = dict[int, Inexact[np.ndarray, "channels multiplets multiplets"]]
"""A site's channels of each charge."""


class Channels:
    """The number of a bond's channels of each charge. They are listed by ascending charge."""

    def __init__(self, group: Group, counts: dict[int, int]) -> None:
        self.group, self.counts = group, {k: counts[k] for k in sorted(counts) if counts[k]}
        self.places: dict[int, slice] = {}
        self.size = 0
        for charge, count in self.counts.items():
            self.places[charge] = slice(self.size, self.size + count)
            self.size += count
        self._between: dict[tuple[int, int], slice | None] = {}

    def between(self, bra: int, ket: int) -> slice | None:
        """The channels that lead from the sector `ket` to `bra`, if there are any."""
        try:
            return self._between[bra, ket]
        except KeyError:
            found = [one for k, one in self.places.items() if bra in self.group.fuse(ket, k)]
            self._between[bra, ket] = slice(found[0].start, found[-1].stop) if found else None
            return self._between[bra, ket]

    def within(self, charge: int, bra: int, ket: int) -> slice | None:
        """Where those of one charge are among `between(bra, ket)`."""
        every, own = self.between(bra, ket), self.places[charge]
        if every is None or not every.start <= own.start < every.stop:
            return None
        return slice(own.start - every.start, own.stop - every.start)


class Environment(NamedTuple):
    """The operator's part beyond one leg of a node, in that leg's basis.

    blocks[bra, ket] is [bra, channel, ket], with the channels `between` these sectors. The terms
    that lie wholly beyond the leg have had `shift` taken off.
    """

    space: Space
    channels: Channels
    blocks: dict[tuple[int, int], Array]
    shift: float = 0.0


def channel_weights(channels: Channels, squares: np.ndarray) -> np.ndarray:
    """How much each channel that crosses a bond counts, given its partner's squared norm."""
    own = slice(channels.places[0].start, channels.places[0].start + 2)
    squares[own] = 0
    # In a product state a partner may vanish, although its channel leads somewhere.
    squares += 1e-3 * squares.sum() / len(squares) + 1e-20
    squares[own] = 0
    return np.sqrt(squares / (squares.sum() or 1))


def random_environment(beyond: Environment, widths: Space, noise: Noise) -> Environment:
    """Noise in place of `beyond`, from its states to `widths` rows, by the `channel_weights`."""
    channels, like = beyond.channels, next(iter(beyond.blocks.values()))
    squares = np.zeros(channels.size)
    for pair, block in beyond.blocks.items():
        corner = on_host(block[:8, :, :8])
        squares[channels.between(*pair)] += np.einsum("acb,acb->c", corner, corner.conj()).real
    weights = noise.xp.asarray(channel_weights(channels, squares)[:, None], like.dtype)
    blocks = {
        (bra, ket): noise(width, place.stop - place.start, size) * weights[place]
        for bra, width in widths.items()
        for ket, size in beyond.space.items()
        if (place := channels.between(bra, ket))
    }
    return Environment(widths, channels, blocks)


class Coupling(NamedTuple):
    """Σ_r Π_leg (Σ_c factors[leg][r, c] channel c of charges[leg]); None is the identity."""

    charges: Triple
    factors: tuple[Factor | None, Factor | None, Factor | None]

    def factor(self, leg: int, channels: Channels) -> Factor:
        """With the identity written out."""
        if (factor := self.factors[leg]) is not None:
            return factor
        rank = max(len(one) for one in self.factors if one is not None)
        factor = np.zeros((rank, channels.counts[0]))
        factor[:, IDENTITY_CHANNEL[leg]] = 1
        return factor


@dataclasses.dataclass(frozen=True, eq=False)
class TreeOperator:
    """The operator is the sum of a node's couplings, whichever node that is."""

    group: Group
    topology: Topology
    sites: Sequence[SiteOperators]
    channels: Sequence[Channels]  # of the bond above each vertex
    couplings: dict[int, list[Coupling]]  # of each node
    is_complex: bool
    cache: dict = dataclasses.field(default_factory=dict)  # what the kernels derive from a node

    def leg_channels(self, node: int) -> tuple[Channels, Channels, Channels]:
        left, right, _ = self.topology.neighbours[node]
        return self.channels[left], self.channels[right], self.channels[node]

    def fixed_environment(self, vertex: int, total: int) -> Environment:
        """That of a site, or of `NOWHERE` for a state with this total charge."""
        if vertex == NOWHERE:
            block = np.array([0.0, 1.0]).reshape(1, 2, 1)
            return Environment({total: 1}, self.channels[-1], {(total, total): block})
        if vertex not in self.cache:
            self.cache[vertex] = self._site_environment(vertex)
        return self.cache[vertex]

    def _site_environment(self, site: int) -> Environment:
        sectors = np.array(self.group.site_sectors(self.topology.dimensions[site]))
        channels, space, blocks = self.channels[site], space_of(sectors.tolist()), {}
        operators = np.concatenate([self.sites[site][charge] for charge in channels.counts])
        for bra in space:
            rows = operators[:, sectors == bra]
            for ket in space:
                if place := channels.between(bra, ket):
                    blocks[bra, ket] = rows[place][:, :, sectors == ket].transpose(1, 0, 2)
        return Environment(space, channels, blocks)
