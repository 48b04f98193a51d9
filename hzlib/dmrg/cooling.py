"""Thermodynamics from purifications that are cooled more and more carefully.

The steps are even in x = ln(1 + β/β₀) + β/β₁, in which E and M are smooth. Splines through them
give any temperature, the heat C = −β² dE/dβ and the entropy S = S_∞ + ∫ β dE.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from jaxtyping import Float
from scipy.integrate import cumulative_simpson
from scipy.interpolate import make_interp_spline

from hzlib.clock import Clock, OutOfTime
from hzlib.dmrg.purification import Purification
from hzlib.dmrg.tdvp import Accuracy
from hzlib.notes import Notes
from hzlib.progress import counted
from hzlib.systems.conserved import conserved, in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import U1, group_named

Betas = Float[np.ndarray, " temperatures"]
Curves = Float[np.ndarray, "5 temperatures"]
FIRST_CUTOFF = 1e-7
_FIRST_STEP, _FEWEST_SWEEPS = 0.2, 8
_NEARBY = np.array([1, 0.75, 0.87, 1.15])[:, None]  # two runs may cross by chance at one β


class Cooling:
    """A normalised system in its chain's order. `probe` and curves are as in ed/thermal.py."""

    def __init__(
        self,
        system: Hamiltonian,
        probe: Float[np.ndarray, "sites 3"] | None,
        betas: Betas,
        seed: int,
    ) -> None:
        self.system, self.probe, self.betas, self.seed = system, probe, betas, seed
        spin = system.spins.max()
        self._knee, self._stride = 1.3 / (spin * (spin + 1)), 20 / spin

    def estimates(
        self, rungs: Sequence[Accuracy], clock: Clock, notes: Notes
    ) -> Iterator[tuple[int, Curves, Curves]]:
        """After each rung but the first: χ, the curves and their errors; NaN where none reached.

        A rung's error is a third of the last one's or less, so it is within their difference. The
        cutoff's root is a floor, for what two rungs have in common.
        """
        values, errors = np.full((2, 5, len(self.betas)), np.nan)
        bond, before, hot = 0, None, np.argsort(self.betas)
        for accuracy in rungs:
            # If the first rung cannot reach the end, the second should get as far.
            own = clock.share(0.25) if before is None else clock
            curves, reached = self._rung(accuracy, own, notes)
            if before is not None:
                change = np.fmax.reduce(np.abs(curves - before), axis=1)
                so_far = np.empty_like(change)
                so_far[:, hot] = np.fmax.accumulate(np.abs(curves[:, 0, hot]), axis=1)
                change = np.hypot(0.7 * change, 4 * accuracy.cutoff**0.5 * so_far)
                known = np.isfinite(curves[:, 0] + before[:, 0]).all(0)
                values[:, known], errors[:, known] = curves[:, 0, known], change[:, known]
                bond = max(bond, reached) if known.any() else bond
                yield bond, values, errors
                if clock.expired():
                    return
            before = curves

    def _x(self, betas: np.ndarray) -> np.ndarray:
        return np.log1p(betas / self._knee) + betas / self._stride

    def _rung(self, accuracy: Accuracy, clock: Clock, notes: Notes) -> tuple[np.ndarray, int]:
        """Curves [5, nearby, temperatures], and χ."""
        last, system = self.betas.max(), self.system
        count = 2 * int(
            np.ceil(max(self._x(last) / _FIRST_STEP, _FEWEST_SWEEPS) / accuracy.step / 2)
        )
        fine = np.linspace(0, 1.5 * last, 4001) ** 2 / (1.5 * last)
        # One sweep more, since a spline's slope is poor at its end.
        grid = np.interp(np.arange(count + 2) * self._x(last) / count, self._x(fine), fine)
        grid[count] = last
        wanted = np.minimum(_NEARBY * self.betas, last)

        def run(field: float, share: float) -> np.ndarray:
            return self._measured(field, grid, accuracy, clock.share(share), notes)

        def at(column: np.ndarray, betas: np.ndarray = wanted, slope: int = 0) -> np.ndarray:
            known = np.flatnonzero(np.isfinite(column))
            if len(known) < 4:
                return np.full(betas.shape, np.nan)
            spline = make_interp_spline(
                self._x(grid[known]), column[known], 5 if len(known) > 5 else 3
            )
            return np.where(betas <= grid[known[-1]], spline(self._x(betas), slope), np.nan)

        # With no odd term, time reversal gives M(−h) = −M(h).
        is_odd = not system.field.any() and not any(term.degree % 2 for term in system.terms)
        energy, moment, square, bonds = run(0, 1 if self.probe is None else 1 / (3 - is_odd))
        if self.probe is None:
            susceptibility = wanted * at(square - moment**2)
        else:
            step = 0.1 * accuracy.step**2 / max(last, 1) / system.spins.max()
            up = run(step, 1 / (2 - is_odd))[1]
            down = -up if is_odd else run(-step, 1)[1]
            susceptibility = at((down - up) / (2 * step))
        heat = -(wanted**2) * at(energy, slope=1) * (1 / (wanted + self._knee) + 1 / self._stride)
        gained = cumulative_simpson(
            np.nan_to_num(fine * at(energy, fine, 1)), x=self._x(fine), initial=0
        )
        entropy = np.log(2 * system.spins + 1).sum() + np.interp(wanted, fine, gained)
        curves = at(energy), heat, entropy, -at(moment) * (not is_odd), susceptibility
        return np.array(curves), int(np.nanmax(bonds))

    def _measured(
        self, field: float, grid: np.ndarray, accuracy: Accuracy, clock: Clock, notes: Notes
    ) -> Float[np.ndarray, "4 steps"]:
        """What `cooled` gives with field × M added, and NaN after the time has ended."""
        system, probe = self.system, self.probe
        key = f"purification {system.fingerprint} {probe is None or probe.tobytes().hex()} "
        key += f"{field!r} {grid.tobytes().hex()} {accuracy} {self.seed}"
        if (found := notes.get(key)) is not None:
            return found
        if probe is not None:
            system = dataclasses.replace(system, field=system.field + field * probe)
        symmetry = conserved(system)
        group = U1 if symmetry.zeeman else group_named(symmetry.group)
        if probe is not None:
            probe = probe @ symmetry.rotation.T
        purification = Purification(in_frame(system, symmetry.rotation), group, probe)
        found = np.full((4, len(grid)), np.nan)
        steps = purification.cooled(grid, accuracy, self.seed, clock)
        with suppress(OutOfTime):
            for index, row in enumerate(
                counted(steps, f"cooling at χ ≤ {accuracy.max_bond}", len(grid))
            ):
                found[:, index] = row
            notes[key] = found
        return found
