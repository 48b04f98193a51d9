"""One point of a trained family: its branch, energy and derivatives, each from fresh samples."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Inexact

from hzlib.devices import blas_threads
from hzlib.family.model import FamilyModel
from hzlib.family.probes import BATCH
from hzlib.family.sweep import Place
from hzlib.network import structure
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.translations import periods_of
from hzlib.vmc import kernels
from hzlib.vmc.blocks import Wiring, orthonormal
from hzlib.vmc.descent import at_rest
from hzlib.vmc.kernels import Bits, Couplings, Projector
from hzlib.vmc.observables import binned, over_partners
from hzlib.vmc.sampler import Sampler, local_mesh, projector
from hzlib.vmc.state import Projection
from hzlib.vmc.statistics import Stats, ratio, weighted_stats

# Shares of a point's samples. One with derivatives or all correlations costs several times more.
_FOR_DERIVATIVES, _FOR_THE_PEAK = 1 / 8, 1 / 16
_LEAST_FOR_THE_PEAK = 64
_ERRORS_APART = 3


def measured(model: FamilyModel, system: Hamiltonian, seed: int) -> Projection:
    """The model's state for this system, with its estimate and the family's columns."""
    layout = model.layout
    place = layout.sweep.place_of(system)
    # Each point has its own samples, so that the errors along a sweep are independent.
    streams = np.random.default_rng([seed, int(system.fingerprint[:12], 16)]).spawn(4)
    point = _Point(model, system, place)
    branch = point.lowest_branch(streams[0])
    state = point.state(branch)
    estimate = weighted_stats(*point.sums(state, layout.samples, streams[1]))
    columns: dict[str, Any] = {"family": layout.sweep.tag, "branch": branch}
    for axis, name in enumerate(layout.sweep.names):
        end = f"_{name}" if len(place) > 1 else ""
        for key, (value, error) in point.derivatives(branch, axis, streams[2]).items():
            columns |= {f"{key}{end}": value, f"{key}{end}_error": error}
    columns |= point.peak(state, streams[3])
    return dataclasses.replace(state, estimate=estimate, columns=columns)


class _Point:
    def __init__(self, model: FamilyModel, system: Hamiltonian, place: Place) -> None:
        self._model, self._system, self._place, self._layout = model, system, place, model.layout
        self._sampler = model.layout.sampler(system, local_mesh(blas_threads()))

    def state(self, branch: int) -> Projection:
        layout = self._layout
        tensors = tuple(orthonormal(layout.children, self._model(self._place, branch)))
        parts = layout.branches[branch].sector, layout.blocks, layout.children, tensors
        records = np.zeros((0, 4)), np.zeros((0, 2))
        return Projection(layout.rotation, *parts, at_rest(tensors), *records)

    def sums(self, state: Projection, samples: int, rng: np.random.Generator) -> np.ndarray:
        """Ψ and HΨ on at least this many samples."""
        sampler, given = self._sampler, (state.tensors, state.sector)
        batches = [sampler.terms(*given, bits) for bits in self._batches(state, samples, rng)]
        return np.concatenate(batches, axis=1) @ state.sector.characters.conj()

    def lowest_branch(self, rng: np.random.Generator) -> int:
        """Those that cover the point are sampled until one is clearly lower, or their time ends."""
        covering = (k for k, one in enumerate(self._layout.branches) if one.covers(self._place))
        states = {branch: self.state(branch) for branch in covering}
        sums: dict[int, np.ndarray] = dict.fromkeys(states, np.zeros((2, 0)))
        found: dict[int, Stats] = {}
        best = min(states)
        for _ in range(math.ceil(self._layout.samples / BATCH)):
            if len(states) == 1:
                break
            for branch, state in states.items():
                sums[branch] = np.hstack([sums[branch], self.sums(state, BATCH, rng)])
                found[branch] = weighted_stats(*sums[branch])
            best = min(states, key=lambda branch: found[branch].mean)
            states = {k: one for k, one in states.items() if not _above(found[k], found[best])}
        return best

    def derivatives(
        self, branch: int, axis: int, rng: np.random.Generator
    ) -> dict[str, tuple[float, float]]:
        """dE/dλ and χ_F = Var(∂ log Ψ / ∂λ), each with its error.

        dE/dλ = Re(⟨∂Ψ|(H − E)Ψ⟩ + ⟨Ψ|∂((H − E)Ψ)⟩) at a fixed E. That is the slope of the model's
        own energy, and unlike ⟨∂H⟩ its estimator has no variance in a family of eigenstates.
        """
        layout, sampler, scale = self._layout, self._sampler, self._system.scale
        state, slope = self.state(branch), layout.sweep.slope(self._place, axis)
        own = Sampler.of(in_frame(slope, layout.rotation), *layout.shape, sampler.mesh)
        changes = self._model(self._place, branch, axis), [one / scale for one in own.couplings]
        given = self._model(self._place, branch), projector(state.sector), sampler.couplings
        batches = [
            sampler.run(_with_derivatives, bits, *given, *changes)
            for bits in self._batches(state, int(_FOR_DERIVATIVES * layout.samples), rng)
        ]
        amplitude, applied, moved, moved_applied = np.concatenate(batches, axis=1).astype(complex)
        weights = np.abs(amplitude) ** 2
        # A change of norm or phase is no change of the state.
        along = np.vdot(amplitude, moved) / weights.sum()
        moved, moved_applied = moved - along * amplitude, moved_applied - along * applied
        energy = np.vdot(amplitude, applied).real / weights.sum()
        parts = moved.conj() * (applied - energy * amplitude)
        parts += amplitude.conj() * (moved_applied - energy * moved)
        unit = float(layout.sweep.half_widths[axis])
        value, error = (scale * float(one) / unit for one in ratio(parts.real, weights))
        spread, doubt = (float(one) / unit**2 for one in ratio(np.abs(moved) ** 2, weights))
        return {
            "energy_derivative": (value + slope.offset / unit, error),
            "fidelity_susceptibility": (spread, doubt),
        }

    def peak(self, state: Projection, rng: np.random.Generator) -> dict[str, Any]:
        """The largest Σ_a S^a(q) among the wavevectors that the lattice allows, and that q / π."""
        system, grid = self._system, np.vstack(structure.wavevectors(self._system, fine=True))
        if len(periods := periods_of(system)) and len(grid):
            grid = grid[np.abs(np.exp(1j * grid @ periods.T) - 1).max(axis=1) < 1e-6]
        if system.positions is None or not len(grid):
            return {}
        samples = max(int(_FOR_THE_PEAK * self._layout.samples), _LEAST_FOR_THE_PEAK)
        weights, *sums = binned(self._sampler, state, samples, rng)
        bins = over_partners(system, state, *sums)[1]
        totals = [structure.from_correlations(one, system.positions, grid).sum(1) for one in bins]
        values, errors = ratio(np.array(totals), weights)
        # Of the equivalent wavevectors, the shortest with the largest components.
        tied = np.flatnonzero(values >= values.max() * (1 - 1e-6))
        best = min(tied, key=lambda k: (round(float(grid[k] @ grid[k]), 6), *-grid[k].round(6)))
        return {
            "structure_factor_peak": float(values[best]),
            "structure_factor_peak_error": float(errors[best]),
            "peak_wavevector": ",".join(f"{q:.4g}" for q in (grid[best] / np.pi).round(9) + 0.0),
        }

    def _batches(self, state: Projection, samples: int, rng: np.random.Generator) -> list[Any]:
        size = self._sampler.rounded(BATCH)
        count = max(math.ceil(samples / size), 1)
        return [self._sampler.draw(state.tensors, state.sector, size, rng) for _ in range(count)]


def _above(first: Stats, second: Stats) -> bool:
    return first.mean - second.mean > _ERRORS_APART * math.hypot(first.error, second.error)


def _with_derivatives(
    wiring: Wiring,
    bits: Bits,
    tensors: Sequence[Array],
    group: Projector,
    couplings: Couplings,
    tensors_change: Sequence[Array],
    couplings_change: Sequence[Array],
) -> tuple[Inexact[Array, " walkers"], ...]:
    """Ψ and HΨ, then how each changes along with the tensors and the couplings."""

    def sums(tensors: Sequence[Array], couplings: Couplings) -> tuple[Array, Array]:
        return kernels.values(wiring, bits, tensors, group, couplings)[:2]

    changes = tensors_change, Couplings(*couplings_change)
    values, derivatives = jax.jvp(sums, (tensors, couplings), changes)
    return *values, *derivatives
