"""One point of a trained family: its branch, energy and derivatives, each from fresh samples."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Inexact

from hzlib.devices import blas_threads
from hzlib.family.fidelity import susceptibility
from hzlib.family.model import FamilyModel
from hzlib.family.probes import BATCH
from hzlib.family.sweep import Place
from hzlib.network import structure
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.translations import periods_of
from hzlib.vmc import factor, kernels
from hzlib.vmc.blocks import Wiring, orthonormal
from hzlib.vmc.descent import at_rest
from hzlib.vmc.kernels import Bits, Projector
from hzlib.vmc.observables import binned, over_partners
from hzlib.vmc.sampler import Sampler, Strings, local_mesh, projector
from hzlib.vmc.state import Projection
from hzlib.vmc.statistics import Stats, ratio, weighted_stats

# Shares of a point's samples. One with all correlations costs several times more.
_FOR_THE_SLOPE, _FOR_THE_FIDELITY, _FOR_THE_PEAK = 1 / 7, 1 / 2, 1 / 16
_LEAST_FOR_THE_PEAK = 64
_STEP = 5e-3  # of x, for a central difference in float32
_ERRORS_APART = 3


def measured(model: FamilyModel, system: Hamiltonian, seed: int) -> Projection:
    """The model's state for this system, with its estimate and the family's columns."""
    layout = model.layout
    place = layout.sweep.place_of(system)
    # Each point has its own samples, so that the errors along a sweep are independent.
    streams = np.random.default_rng([seed, int(system.fingerprint[:12], 16)]).spawn(3)
    point = _Point(model, system, place)
    branch = point.lowest_branch(streams[0])
    state = point.state(branch)
    batches, sums = point.sampled(state, layout.samples, streams[1])
    columns: dict[str, Any] = {"family": layout.sweep.tag, "branch": branch}
    for axis, name in enumerate(layout.sweep.names):
        end = f"_{name}" if len(place) > 1 else ""
        derivatives = {
            "energy_derivative": point.slope(branch, axis, batches, sums),
            "fidelity_susceptibility": point.susceptibility(branch, axis, streams[1]),
        }
        for key, (value, error) in derivatives.items():
            columns |= {f"{key}{end}": value, f"{key}{end}_error": error}
    columns |= point.peak(state, streams[2])
    return dataclasses.replace(state, estimate=weighted_stats(*sums), columns=columns)


class _Point:
    def __init__(self, model: FamilyModel, system: Hamiltonian, place: Place) -> None:
        self._model, self._system, self._place, self._layout = model, system, place, model.layout
        self._sampler = model.layout.sampler(system, local_mesh(blas_threads()))

    def state(self, branch: int) -> Projection:
        layout = self._layout
        tensors = tuple(orthonormal(layout.children, self._model(self._place, branch)))
        parts = self._model.sector(self._place, branch), layout.blocks, layout.children, tensors
        records = np.zeros((0, 4)), np.zeros((0, 2))
        return Projection(layout.rotation, *parts, at_rest(tensors), *records)

    def sampled(
        self, state: Projection, samples: int, rng: np.random.Generator
    ) -> tuple[list[Strings], np.ndarray]:
        """At least this many strings, in batches, with their Ψ and HΨ."""
        sampler, size = self._sampler, self._sampler.rounded(BATCH)
        count = math.ceil(samples / size)
        batches = [sampler.draw(state.tensors, state.sector, size, rng) for _ in range(count)]
        return batches, _sums(sampler, state, batches)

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
                sums[branch] = np.hstack([sums[branch], self.sampled(state, BATCH, rng)[1]])
                found[branch] = weighted_stats(*sums[branch])
            best = min(states, key=lambda branch: found[branch].mean)
            states = {k: one for k, one in states.items() if not _above(found[k], found[best])}
        return best

    def susceptibility(
        self, branch: int, axis: int, rng: np.random.Generator
    ) -> tuple[float, float]:
        line = self._model(self._place, branch), self._model(self._place, branch, axis)
        samples = int(_FOR_THE_FIDELITY * self._layout.samples)
        given = self.state(branch), line, self._model.factor(self._place, branch, axis)
        value, error = susceptibility(self._sampler, *given, samples, rng)
        unit = float(self._layout.sweep.half_widths[axis])
        return value / unit**2, error / unit**2

    def slope(
        self, branch: int, axis: int, batches: list[Strings], sums: np.ndarray
    ) -> tuple[float, float]:
        """dE/dλ and its error, on the samples of the energy.

        dE/dλ = ⟨∂E_loc⟩ + 2 Re⟨(E_loc − E) ∂ log Ψ*⟩ is the slope of the model's own energy. Unlike
        ⟨∂H⟩, its estimator has no variance in a family of eigenstates.
        """
        layout, sampler, state = self._layout, self._sampler, self.state(branch)
        given = self._model(self._place, branch), projector(state.sector)
        change = (
            self._model(self._place, branch, axis),
            self._model.factor(self._place, branch, axis),
        )
        some = batches[: math.ceil(_FOR_THE_SLOPE * len(batches))]
        logs = np.concatenate([sampler.run(_log_slopes, bits, *given, *change) for bits in some])
        first = slice(len(logs))
        (amplitude, applied), weights = sums, np.abs(sums[0]) ** 2
        logs = np.nan_to_num(logs, posinf=0, neginf=0)  # where Ψ vanishes by symmetry
        # A change of norm or phase is no change of the state.
        moved = amplitude[first] * (logs - np.average(logs, weights=weights[first]))
        mean, scale = np.vdot(amplitude, applied).real / weights.sum(), self._system.scale
        energy = layout.sweep.at(self._place).offset + scale * mean

        def beside(step: float) -> np.ndarray:
            """Ψ and (H − E)Ψ there, on the same strings and with the same E."""
            place = self._place + step * np.eye(len(self._place))[axis]
            system, tensors = layout.sweep.at(place), tuple(self._model(place, branch))
            sector = self._model.sector(place, branch)
            there = dataclasses.replace(state, tensors=tensors, sector=sector)
            own, own_applied = _sums(layout.sampler(system, sampler.mesh), there, some)
            return np.array([own, system.scale * own_applied + (system.offset - energy) * own])

        shifted, residual_change = (beside(_STEP) - beside(-_STEP)) / (2 * _STEP)
        residual = scale * (applied - mean * amplitude)[first]
        # |Ψ|² ∂E_loc is written without a division by Ψ, which may vanish.
        parts = amplitude[first].conj() * residual_change
        parts += (2 * moved - shifted).conj() * residual
        unit = float(layout.sweep.half_widths[axis])
        value, error = (float(one) / unit for one in ratio(parts.real, weights[first]))
        return value, error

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


def _sums(
    sampler: Sampler, state: Projection, batches: list[Strings]
) -> Inexact[np.ndarray, "2 samples"]:
    terms = [sampler.terms(state.tensors, state.sector, bits) for bits in batches]
    return np.concatenate(terms, axis=1) @ state.sector.characters.conj().astype(complex)


def _above(first: Stats, second: Stats) -> bool:
    return first.mean - second.mean > _ERRORS_APART * math.hypot(first.error, second.error)


def _log_slopes(
    wiring: Wiring,
    bits: Bits,
    tensors: Sequence[Array],
    group: Projector,
    change: Sequence[Array],
    pairs: factor.Factor,
) -> Inexact[Array, " walkers"]:
    """∂ log Ψ along a change of the tensors, and one of v, `pairs`."""
    logs = partial(kernels.log_amplitudes, wiring, bits, projector=group)
    return jax.jvp(logs, (tensors,), (change,))[1] + factor.logarithm(pairs, bits)
