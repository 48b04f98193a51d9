"""Trees swept at a few places of a family's box, all on one shape, with their best sectors."""

import dataclasses
import logging
import math
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from hzlib.clock import Clock
from hzlib.errors import HzlibError
from hzlib.family.sweep import Sweep
from hzlib.systems.conserved import in_frame
from hzlib.vmc.blocks import tabulated, widened
from hzlib.vmc.group import Symmetries
from hzlib.vmc.prospects import down_spins
from hzlib.vmc.sampler import Sampler
from hzlib.vmc.start import swept_tree
from hzlib.vmc.trials import Trial, standing, tried

log = logging.getLogger(__name__)

_NOISE = 0.02
BATCH = 128  # samples in one call of a kernel
_SHAPING_BOND = 16
# A sector is a rival if it is this close to the lowest, in parts of what projecting gained.
_REACH = 0.05
_MOST_RIVALS, _MOST_ROUNDS = 1, 8
_NO_WEIGHT = 1e-6


class Probe(NamedTuple):
    """A projected tree. Its sector is the lowest at its place, or a close rival."""

    place: tuple[float, ...]
    trial: Trial
    lowest: bool

    @property
    def sector(self) -> tuple[object, ...]:
        return _key(self.trial)


class Prober:
    """The middle of the box chooses the shape. Sweeps go by their count, and so repeat."""

    def __init__(
        self, sweep: Sweep, symmetries: Symmetries, bond: int, seed: int, mesh: Mesh
    ) -> None:
        self._sweep, self._symmetries, self._bond = sweep, symmetries, bond
        self._rng, self._clock = np.random.default_rng([seed, 0]), Clock.start(1e9)
        self._downs = down_spins(sweep.generic)
        if self._downs is None and symmetries.isotropic:
            self._downs = sweep.n_sites // 2
        given = symmetries.system, self._downs, min(bond, _SHAPING_BOND), self._clock, self._rng
        self._middle = swept_tree(*given)[0]
        blocks, children, _ = tabulated(self._middle)
        self.sampler = Sampler.of(symmetries.system, blocks, children.tolist(), mesh)

    def __call__(self, place: tuple[float, ...]) -> list[Probe]:
        source, rng, wiring = self._sweep.at(np.array(place)), self._rng, self.sampler.wiring
        system = in_frame(source.normalised(), self._symmetries.rotation)
        shape = self._middle.children
        tree, energy = swept_tree(system, self._downs, self._bond, self._clock, rng, shape)
        tensors = widened(wiring.children, tabulated(tree)[2], self._bond, _NOISE, rng)
        own = Sampler.of(system, wiring.blocks, wiring.children, self.sampler.mesh)
        sampler = dataclasses.replace(own, wiring=wiring)
        label, rounds = self._sweep.label(np.array(place)), []
        # Sampling goes on while two sectors are close, so that noise makes no branch.
        for _ in range(_MOST_ROUNDS):
            given = self._downs, None, sampler.rounded(BATCH), rng
            rounds += tried(sampler, self._symmetries, [tensors], *given)
            if not rounds:
                raise HzlibError(f"{source.tag}: no projected state was found at {label}.")
            best, *others = _pooled(rounds)
            reach = best.energy + 2 * best.error + _REACH * abs(best.energy - energy)
            if not (rivals := [trial for trial in others if trial.energy <= reach]):
                break
        numbers = label, source.offset + source.scale * best.energy, source.scale * best.error
        log.info("%s: the start at %s has the energy %.6g ± %.1g", source.tag, *numbers)
        return [Probe(place, trial, trial is best) for trial in (best, *rivals[:_MOST_RIVALS])]

    def fidelity(self, first: Probe, second: Probe) -> float:
        """|⟨a|b⟩|² of two states of one sector, as the mean of b/a under a times the reverse."""
        value = abs(self._mean_ratio(first, second) * self._mean_ratio(second, first))
        return value if math.isfinite(value) else 0.0

    def _mean_ratio(self, under: Probe, other: Probe) -> complex:
        sampler, (sector, tensors, *_) = self.sampler, under.trial
        strings = sampler.draw(tensors, sector, sampler.rounded(BATCH), self._rng)
        weights = np.abs(sampler.terms(tensors, sector, strings)[0] @ sector.characters.conj()) ** 2
        own, others = (
            sampler.log_amplitudes(one.trial.tensors, sector, strings) for one in (under, other)
        )
        kept = weights > _NO_WEIGHT * weights.mean()
        return complex(weights[kept] @ np.exp(others[kept] - own[kept]) / weights.sum())


def _key(trial: Trial) -> tuple[object, ...]:
    sector = trial.sector
    return sector.downs, sector.permutations.tobytes(), sector.characters.tobytes()


def _pooled(trials: list[Trial]) -> list[Trial]:
    """The mean of each sector's trials, the lowest first."""
    by_sector: dict[object, list[Trial]] = {}
    for trial in trials:
        by_sector.setdefault(_key(trial), []).append(trial)
    means = [
        own[0]._replace(
            energy=sum(one.energy for one in own) / len(own),
            error=math.hypot(*(one.error for one in own)) / len(own),
        )
        for own in by_sector.values()
    ]
    return sorted(means, key=standing)
