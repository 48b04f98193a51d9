"""Trying the sectors. The images of one set of strings give an energy for every character."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hzlib.vmc.blocks import Tensors, orthonormal
from hzlib.vmc.group import Symmetries
from hzlib.vmc.sampler import Sampler
from hzlib.vmc.state import Sector
from hzlib.vmc.statistics import weighted_stats

_LEAST_SHARE = 0.05  # of the strings, for a count of down spins to be tried
_MOST_COUNTS = 3
_LEAST_WEIGHT = 1e-8  # below it, a projection is rounding


class Trial(NamedTuple):
    sector: Sector
    tensors: Tensors
    energy: float
    error: float


def tried(
    sampler: Sampler,
    symmetries: Symmetries,
    starts: list[Tensors],
    downs: int | None,
    number: int | None,
    samples: int,
    rng: np.random.Generator,
) -> list[Trial]:
    """Each sector that `downs` and `number` allow, with its best start. The lowest comes first."""
    trials = []
    for tensors in starts:
        for count in _counts(sampler, symmetries, tensors, downs, samples, rng):
            whole = symmetries.sectors(count)
            sectors = [
                (one, np.arange(len(one.flips))) for one in whole if number in (None, one.number)
            ]
            sectors += symmetries.partial_sectors(count) if number is None else []
            if not sectors:
                continue
            terms = sampler.terms(tensors, whole[0], sampler.draw(tensors, whole[0], samples, rng))
            for sector, columns in sectors:
                norms = np.linalg.norm(terms[0][:, columns], axis=1)
                amplitude, applied = (
                    part[:, columns] @ sector.characters.conj() / norms for part in terms
                )
                if np.mean(np.abs(amplitude) ** 2) > _LEAST_WEIGHT:
                    trials.append(Trial(sector, tensors, *weighted_stats(amplitude, applied)[:2]))
    return distinct(trials, symmetries)


def standing(trial: Trial) -> float:
    return trial.energy + 2 * trial.error


def distinct(trials: list[Trial], symmetries: Symmetries) -> list[Trial]:
    """The best of each sector, the lowest first. Two counts that are equivalent count as one."""
    best: dict[tuple, Trial] = {}
    for trial in sorted(trials, key=standing):
        sector = trial.sector
        mirrored = symmetries.mirrored(sector.downs)
        count = sector.downs if mirrored is None else min(sector.downs, mirrored)
        best.setdefault((count, sector.permutations.tobytes(), sector.characters.tobytes()), trial)
    return list(best.values())


def excited(sampler: Sampler, tensors: Tensors, rng: np.random.Generator) -> Iterator[Tensors]:
    """Trees with a local disturbance, whose projections are the waves of that disturbance.

    They are S_z and S_x on one site, and a random function of the S_z in two blocks.
    """
    sizes = [len(sites) for sites in sampler.wiring.blocks]
    first, second = np.argsort(sizes, kind="stable")[:-3:-1]
    table, rows = tensors[first], np.arange(len(tensors[first]))

    def scrambled(block: int) -> np.ndarray:
        signs = 1 - 2 * (np.arange(2 ** sizes[block])[:, None] >> np.arange(sizes[block]) & 1)
        linear, quadratic = rng.normal(size=sizes[block]), rng.normal(size=[sizes[block]] * 2)
        values = 1 + signs @ linear + (signs @ quadratic * signs).sum(axis=1) / sizes[block] ** 0.5
        return values[:, None] * tensors[block]

    for changed in (
        {first: np.where(rows[:, None] & 1, -table, table)},
        {first: table[rows ^ 1]},
        {first: scrambled(first)},
        {first: scrambled(first), second: scrambled(second)},
    ):
        disturbed = [changed.get(vertex, tensor) for vertex, tensor in enumerate(tensors)]
        yield orthonormal(sampler.wiring.children, disturbed)


def _counts(
    sampler: Sampler,
    symmetries: Symmetries,
    tensors: Tensors,
    downs: int | None,
    samples: int,
    rng: np.random.Generator,
) -> list[int]:
    """The commonest counts of down spins in the tree, and only one of two that are equivalent."""
    found = np.concatenate([sampler.strings(tensors, samples, rng) for _ in range(4)]).sum(axis=1)
    shares = np.bincount(found % symmetries.modulus) / len(found)
    counts: list[int] = []
    for count in np.argsort(-shares, kind="stable").tolist():
        wanted = shares[count] > _LEAST_SHARE / 2 and downs in (None, count)
        if wanted and symmetries.mirrored(count) not in counts:
            counts.append(count)
    return counts[:_MOST_COUNTS]
