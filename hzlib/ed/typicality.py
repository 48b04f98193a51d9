"""Finite-temperature Lanczos (Jaklič and Prelovšek, Phys. Rev. B 49, 5065), with jackknife errors.

Tr f(H) is the mean of ⟨r|f(H)|r⟩ over vectors r of random signs. Where H does not conserve M, the
same vectors give ln Z at the fields 0 and ±δ, whose differences are the derivatives.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

from hzlib.clock import Clock
from hzlib.ed.basis import Space, count_states
from hzlib.ed.operators import operator_of
from hzlib.ed.quadrature import Coefficients, poles, run_until, shortened
from hzlib.ed.tables import Tables, tables_of
from hzlib.ed.thermal import (
    Betas,
    Curves,
    Probe,
    Traces,
    curves_of,
    probe_operator,
    traces_of,
    without_uniform_field,
)
from hzlib.notes import Notes
from hzlib.systems.hamiltonian import Hamiltonian

GROUP = 8  # vectors that share a byte of random bits
_SINGLE_PRECISION_UP_TO = 2000  # β ‖H‖
_RESOLVED = 0.02  # the most by which ln Z may still be changing


class Typicality:
    """The random vectors of one system, which is normalised."""

    def __init__(self, system: Hamiltonian, probe: Probe, betas: Betas, seed: int) -> None:
        self.betas, self.seed, self.step, self.field = betas, seed, 0.0, 0.0
        self.dimensions = [site.dimension for site in system.sites]
        self.name = f"lanczos {system.fingerprint} {betas.max()!r} {seed}"
        if probe is None:
            system, self.field, mirrored = without_uniform_field(system)
            self.modulus = round(2 * system.spins.sum()) + 1
            self.operators = [operator_of(system).conserving(self.modulus)]
            # The sector that stands for each S_z, from the highest down.
            self.sectors = np.arange(self.modulus)
            self.moments = system.spins.sum() - self.sectors
            if mirrored:
                self.sectors = np.minimum(self.sectors, self.sectors[::-1])
        else:
            self.modulus, self.sectors, self.moments = 1, np.zeros(1, int), np.zeros(1)
            # β δ ‖M‖ = 0.1, so that the differences are right to a part in a thousand at worst.
            self.step = 0.1 / betas.max() / (np.linalg.norm(probe, axis=1) @ system.spins)
            own, moment = operator_of(system), probe_operator(system, probe)
            self.operators = [own, own.plus(moment, self.step), own.plus(moment, -self.step)]
            self.name += f" {probe.tobytes().hex()}"
        self.states = sum(count_states(self.dimensions, self.modulus)[: self.sectors.max() + 1])
        self.double = bool(
            self.step or betas.max() * self.operators[0].bound > _SINGLE_PRECISION_UP_TO
        )

    def memory(self, vectors: int) -> float:
        """Bytes for this many vectors at once: two arrays, their signs twice, and the tables."""
        number = self.operators[-1].dtype.itemsize / (1 if self.double else 2)
        return self.states * ((2 * number + 2) * vectors + 32 * len(self.operators))

    def estimates(
        self, width: int, most: int | None, devices: Sequence[Any], clock: Clock, notes: Notes
    ) -> Iterator[tuple[int, Curves, Curves]]:
        """After each `width` more vectors, while there is time: their count, curves and errors.

        The curves are NaN at temperatures that the Lanczos steps did not reach.
        """
        self._devices = devices
        began, converged = time.monotonic(), True
        if (first := notes.get(f"{self.name} 0")) is None:
            first, converged = self._first(width, clock)
            if converged:
                notes[f"{self.name} 0"] = first
        traces, self.ground = self._traces(first)
        earlier = self._curves(self._traces(shortened(first), self.ground)[0].mean(0))
        truncation = np.abs(self._curves(traces.mean(0)) - earlier)
        unresolved = ~(self._change(first[0]) < _RESOLVED)
        while True:
            values, errors = self._jackknife(traces[:most])
            errors = np.hypot(errors, truncation)
            values[:, unresolved] = errors[:, unresolved] = np.nan
            yield len(traces[:most]), values, errors
            batch = notes.get(key := f"{self.name} {len(traces)}") if converged else None
            if batch is None:
                if not converged or clock.left < time.monotonic() - began:
                    return
                began = time.monotonic()
                runs = (self._steps(k, len(traces), width) for k in range(len(self.operators)))
                batch = np.stack([_taken(run, first.shape[-1]) for run in runs])
                notes[key] = batch
            traces = np.concatenate([traces, self._traces(batch, self.ground)[0]])

    def _first(self, width: int, clock: Clock) -> tuple[np.ndarray, bool]:
        """The first vectors, which also find how many steps all need."""
        tolerance = 1e-7 if self.step else 1e-3

        def has_converged(coefficients: Coefficients) -> bool:
            return bool((self._change(coefficients[:4]) < tolerance).all())

        share = clock.share(1 / len(self.operators))
        own, converged = run_until(self._steps(0, 0, width), has_converged, share)
        others = (self._steps(k, 0, width) for k in range(1, len(self.operators)))
        return np.stack([own, *(_taken(run, own.shape[-1]) for run in others)]), converged

    @cached_property
    def _tables(self) -> list[Tables]:
        from hzlib.ed.matrix_free import chunk_for

        order = range(len(self.dimensions))
        spaces = [Space(self.dimensions, order, self.modulus, k) for k in np.unique(self.sectors)]
        chunk = chunk_for(self._devices, self.states)
        return [tables_of(operator, spaces, chunk) for operator in self.operators]

    def _steps(self, operator: int, first: int, width: int) -> Iterator[np.ndarray]:
        """A vector depends on the seed and its number alone, not on the batches or the devices."""
        from hzlib.ed.matrix_free import recurrence

        tables, groups = self._tables[operator], range(first // GROUP, (first + width) // GROUP)
        bits = np.zeros((*tables.row.shape, len(groups)), np.uint8)
        bits[tables.is_state] = np.transpose(
            [
                np.random.default_rng([self.seed, k]).integers(
                    256, size=self.states, dtype=np.uint8
                )
                for k in groups
            ]
        )
        signs = np.unpackbits(bits, axis=-1).view(np.int8)
        signs *= 2
        signs -= tables.is_state[..., None]
        return recurrence(tables, signs, self._devices, double=self.double)

    def _traces(self, runs: np.ndarray, ground: float | None = None) -> tuple[Traces, float]:
        """Of each vector, and E_0. With a probe, the last two are Z at ±δ in place of M and M²."""
        levels = []
        for energies, weights in map(poles, runs):
            shifted = energies[:, self.sectors] + self.field * self.moments[:, None]
            levels.append(
                [one.reshape(len(one), -1) for one in (shifted, weights[:, self.sectors])]
            )
        ground = float(levels[0][0].min()) if ground is None else ground
        moments = np.repeat(self.moments, runs.shape[-1])
        own, *others = (traces_of(e - ground, w, moments, self.betas) for e, w in levels)
        for place, other in enumerate(others, 3):
            own[:, place] = other[:, 0]
        return own, ground

    def _curves(self, traces: Traces) -> Curves:
        with np.errstate(all="ignore"):  # Z underflows only where it is then withheld
            curves = curves_of(traces, self.betas, self.ground)
            if self.step:
                up, down = (np.log(traces[..., k, :] / traces[..., 0, :]) for k in (3, 4))
                curves[..., 3, :] = (up - down) / (2 * self.step * self.betas)
                curves[..., 4, :] = (up + down) / (self.step**2 * self.betas)
        return curves

    def _change(self, coefficients: Coefficients) -> Float[np.ndarray, " temperatures"]:
        """How much the last steps moved ln Z, and less strictly the entropy and the heat."""
        now, ground = self._traces(coefficients[None])
        before = self._traces(shortened(coefficients)[None], ground)[0]
        with np.errstate(all="ignore"):
            one, other = (curves_of(t.mean(0), self.betas, 0) for t in (now, before))
            change = np.abs(np.log(now[:, 0].mean(0) / before[:, 0].mean(0)))
            return np.maximum(change, np.abs(one - other)[1:3].max(0) / 20)

    def _jackknife(self, traces: Traces) -> tuple[Curves, Curves]:
        """Errors are widened by Student's t, so that two of them cover 95% with few vectors."""
        count = len(traces)
        left_out = self._curves((traces.sum(0) - traces) / (count - 1))
        errors = left_out.std(0) * np.sqrt(count - 1) * stdtrit(count - 1, 0.97725) / 2
        return self._curves(traces.mean(0)), errors


def _taken(steps: Iterator[np.ndarray], count: int) -> Coefficients:
    return np.transpose(list(itertools.islice(steps, count)))
