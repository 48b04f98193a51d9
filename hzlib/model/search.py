"""Finds a system's likeliest routes, or draws some, with no route twice.

Routes are the same if swapping subtrees, or an automorphism of H, takes one to the other. A hash
that is blind to both merges them at every leaf. So of two picks that an automorphism fixing the
earlier ones makes equal, only one takes a place in the beam.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64

from hzlib.model.bonds import rows_of
from hzlib.model.problem import Problem
from hzlib.model.router import (
    NEVER,
    POINTED_UP_TO,
    guide_logits,
    log_softmax,
    pick_logs,
    pointer_of,
)
from hzlib.model.weights import Weights
from hzlib.systems.automorphisms import Permutations, site_permutations
from hzlib.systems.hamiltonian import Hamiltonian

_MOST_AUTOMORPHISMS, _LARGEST_SYMMETRIC = 512, 64
_ODD = np.uint64(0x9E3779B97F4A7C15)
Hashes = UInt64[np.ndarray, "systems rows automorphisms"]


class Beam(NamedTuple):
    """The best first. Where a system has too few routes, its first one fills the other places."""

    routes: Int[np.ndarray, "systems width leaves"]
    guides: Int[np.ndarray, "systems width"]  # the one that each route started from
    distinct: Bool[np.ndarray, "systems width"]  # False for those that only fill a place


def automorphisms(system: Hamiltonian) -> Permutations:
    """The verified automorphisms that the search merges routes by."""
    most = _MOST_AUTOMORPHISMS if system.n_sites <= _LARGEST_SYMMETRIC else 1
    return site_permutations(system, most)


def search(
    network: Weights,
    sites: Float[np.ndarray, "systems sites width"],
    problems: Problem,
    groups: Sequence[Permutations],
    width: int,
    temperature: float = 1.0,
    rng: np.random.Generator | None = None,
) -> Beam:
    """Beam search. With `rng` it is stochastic: a draw from π without replacement.

    Draws follow Kool, van Hoof and Welling (arXiv:1903.06059): each partial route is ranked by the
    largest of log π + Gumbel noise over all the routes that it can become.
    """
    guides = problems.guides
    logs = log_softmax(guide_logits(network.router, sites, problems).astype(float) / temperature)
    if problems.bonds.partners is not None:
        guides, logs = guides[None], logs[None]
    count, _, size = guides.shape
    images = _images(groups, size)
    ranks = logs if rng is None else logs + rng.gumbel(size=logs.shape)
    hashes = rows_of(images, guides.reshape(count, -1)).reshape(*guides.shape, -1)
    while hashes.shape[2] > 1:
        hashes = _mixed(hashes[:, :, ::2] + hashes[:, :, 1::2])
    chosen, ranks = _best_distinct(ranks, hashes[:, :, 0], width)
    logs, routes = rows_of(logs, chosen), rows_of(guides, chosen)
    if size <= POINTED_UP_TO:
        pointer, guided = pointer_of(network.router, sites, problems), np.argsort(guides, axis=-1)
        leaf_of, last = np.full(routes.shape, size - 1), np.zeros_like(chosen)
        blocks: list[Hashes] = []  # of the finished blocks that await their siblings
        for leaf in range(size):
            rows = rows_of(guided, chosen), leaf_of, last, np.array([leaf])
            after = logs[..., None] + pick_logs(pointer, problems, *rows, temperature)
            scores = after if rng is None else _with_noise(after, ranks, rng)
            scores = np.where(ranks[..., None] > NEVER / 2, scores, NEVER).reshape(count, -1)
            # Twice the width leaves room for the picks that turn out to be the same.
            picks = np.argsort(-scores, axis=1, kind="stable")[:, : 2 * width]
            parents, picked = np.divmod(picks, size)
            blocks = _with_leaf(
                [rows_of(x, parents) for x in blocks], rows_of(images, picked), leaf
            )
            # Routes that follow different guides may part later, so they merge only at the end.
            states = rows_of(chosen, parents).astype(np.uint64)[..., None] * np.uint64(
                leaf < size - 1
            )
            for block in blocks:
                states = states * _ODD + block
            kept, ranks = _best_distinct(rows_of(scores, picks), states, width)
            parents, last = rows_of(parents, kept), rows_of(picked, kept)
            blocks = [rows_of(block, kept) for block in blocks]
            logs = rows_of(after.reshape(count, -1), rows_of(picks, kept))
            chosen, leaf_of = rows_of(chosen, parents), rows_of(leaf_of, parents)
            np.put_along_axis(leaf_of, last[..., None], leaf, axis=-1)
        routes = np.argsort(leaf_of, axis=-1)
    places = np.arange(width) * (np.arange(width) < (ranks > NEVER / 2).sum(axis=1)[:, None])
    routes, chosen = (rows_of(array, places).astype(np.int32) for array in (routes, chosen))
    return Beam(routes, chosen, places == np.arange(width))


def _images(groups: Sequence[Permutations], size: int) -> UInt64[np.ndarray, "systems sites most"]:
    """A random number for each site's image under each automorphism; 0 for an inert site."""
    numbers = np.random.default_rng(0).integers(1, 2**63, size, np.uint64)
    most = max(map(len, groups))
    images = np.zeros((len(groups), size, most), np.uint64)
    for image, group in zip(images, groups, strict=True):
        image[: group.shape[1]] = numbers[group[np.arange(most) % len(group)].T]
    return images


def _mixed(hashes: Hashes) -> Hashes:
    """A node's hash, from the sum of its children's."""
    hashes = (hashes ^ hashes >> np.uint64(29)) * _ODD
    return hashes ^ hashes >> np.uint64(32)


def _with_leaf(blocks: list[Hashes], site: Hashes, leaf: int) -> list[Hashes]:
    """Each trailing 1 of the leaf's index closes a block."""
    while leaf & 1:
        site, leaf = _mixed(site + blocks.pop()), leaf >> 1
    return [*blocks, site]


def _best_distinct(
    ranks: Float[np.ndarray, "systems rows"], hashes: Hashes, width: int
) -> tuple[Int[np.ndarray, "systems width"], Float[np.ndarray, "systems width"]]:
    """The rows of highest rank, and their ranks. A repeat of a better row has the rank NEVER."""
    order = np.argsort(-ranks, axis=1, kind="stable")
    classes = rows_of(hashes.min(axis=-1), order)
    repeats = np.tril(classes[:, :, None] == classes[:, None, :], -1).any(axis=-1)
    ranks = np.where(repeats, NEVER, rows_of(ranks, order))
    kept = np.argsort(-ranks, axis=1, kind="stable")[:, :width]
    return rows_of(order, kept), rows_of(ranks, kept)


def _with_noise(
    logs: Float[np.ndarray, "systems rows sites"],
    ranks: Float[np.ndarray, "systems rows"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "systems rows sites"]:
    """log π + Gumbel noise, given that the largest in each row is that row's rank."""
    noisy = logs + rng.gumbel(size=logs.shape)
    with np.errstate(divide="ignore"):
        excess = np.log(-np.expm1(noisy - noisy.max(axis=-1, keepdims=True))) - noisy
    return -np.logaddexp(-ranks[..., None], excess)
