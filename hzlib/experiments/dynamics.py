"""The dynamical structure factor at zero temperature, as neutrons measure it.

S^aa(q, ω) = (1/N) Σ_n |⟨n| Σ_j e^(−iq·r_j) S_j^a |0⟩|² g(ω − E_n + E_0), for a Gaussian g.
"""

import numpy as np
from jaxtyping import Complex, Float
from scipy.special import ndtr

from hzlib import devices
from hzlib.config.experiments import DynamicsSettings
from hzlib.ed.exact import bits, feasible
from hzlib.ed.quadrature import poles, shortened
from hzlib.ed.spectra import Recurrences, excited
from hzlib.experiments.chains import prefers_vectors
from hzlib.experiments.common import (
    Lines,
    Run,
    Spectra,
    check_memory,
    conserves_sz,
    span,
    strongest_coupling,
    with_errors,
)
from hzlib.experiments.evolution import evolved_spectra
from hzlib.notes import Notes
from hzlib.progress import counted
from hzlib.store.results import Result
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput

_EXACT_BITS, _EXACT = 14, 1e-9  # so small a system is run until nothing changes
_SPECTRA_BITS = 4  # a spectrum needs few vectors, so that longer ones pay than for a trace
_MOST_GROUND_STATES = 256
_RESOLVED = 0.1  # of the peak: a value with a larger error is withheld


def dynamics(
    system: Hamiltonian, settings: DynamicsSettings, *, seed: int = 0, notes: Notes | None = None
) -> Result:
    """A degenerate ground state gives the mean over its ground space."""
    run = Run.start(system, settings.seconds, seed, notes)
    q, phases = _wavevectors(system, settings, run)
    broadening = settings.broadening or 0.1 * strongest_coupling(system)
    scale, sources = system.scale, _distinct_axes(system)
    axes = sorted(set(sources))
    method = settings.method if system.n_sites > 2 else "lanczos"
    if method == "auto":
        method = "lanczos" if prefers_vectors(system, _SPECTRA_BITS) else "tdvp"
    find = _from_vectors if method == "lanczos" else evolved_spectra
    row, spectra = find(system.normalised(), phases, axes, broadening / scale, settings, run)

    omega = np.array(settings.omega or _whole_range(spectra, scale, broadening))
    values = np.full((2, len(q), len(omega), 3), np.nan)
    static, inside = np.full((2, len(q), 3), np.nan), np.full((len(q), 3), np.nan)
    for (k, axis), pair in spectra.items():
        for which, lines in enumerate(pair):
            values[which, k, :, axis] = lines.at(omega / scale, broadening / scale) / scale
            static[which, k, axis] = lines.weights.sum()
        gaps = [[omega.min()], [omega.max()]] - scale * pair[0].energies
        below = ndtr(gaps / (pair[0].left * broadening)) @ pair[0].weights
        inside[k, axis] = below[1] - below[0]
    values, static, inside = (array / system.n_sites for array in (values, static, inside))
    values, static, inside = values[..., sources], static[..., sources], inside[:, sources]

    errors = np.abs(values[0] - values[1])
    # The window may miss the peak; no spectrum of this weight is flatter than the second term.
    flat = np.nan_to_num(static[0]).max() / (20 * scale + 10 * broadening)
    peak = max(np.nan_to_num(values[0]).max(), flat)
    if row["method"] == "lanczos" and bits(system) <= _EXACT_BITS and run.converged:
        errors, static[1] = 0 * errors, static[0]
    if (missing := np.isnan(static[0]).any(1)).any():
        run.falls_short(f"the time ended before {missing.sum()} of the {len(q)} q; raise `seconds`")
    if (unresolved := errors > _RESOLVED * peak).any():
        values[0][unresolved] = errors[unresolved] = np.nan
        run.falls_short(
            f"values at ω = {span(omega[unresolved.any((0, 2))])} are withheld: they are not "
            "resolved at this broadening; raise `broadening` or `seconds`"
        )
    totals = static[0].sum(1)
    share = np.divide(inside.sum(1), totals, out=np.ones(len(q)), where=~(totals < 1e-12))
    arrays = with_errors(
        structure_factor=(values[0], errors),
        static_structure_factor=(static[0], np.abs(static[0] - static[1])),
    )
    arrays = {"q": q, "omega": omega, **arrays, "sum_rule": share}
    return run.result(system, "dynamics", row | {"broadening": broadening}, arrays)


def _wavevectors(
    system: Hamiltonian, settings: DynamicsSettings, run: Run
) -> tuple[Float[np.ndarray, "q space"], Complex[np.ndarray, "q sites"]]:
    """q in units of π, and e^(−iq·r_j), with r measured from a site so that it may be real."""
    positions = system.positions
    if positions is None:
        positions = np.arange(system.n_sites)[:, None]
        run.warnings.append("the input has no `positions`, so site j is taken to lie at x = j")
    space = positions.shape[1]
    q = np.array(settings.q or np.linspace(0, 1, 9)[:, None] * np.eye(1, space))
    if q.shape[1] != space:
        raise BadInput(
            f"`q` has {q.shape[1]} components and the positions have {space}. Give one for each "
            f"axis, in units of π, such as {','.join(['1'] * space)}.",
            system.tag,
        )
    return q, np.real_if_close(np.exp(-1j * np.pi * q @ (positions - positions[0]).T), 1e4)


def _distinct_axes(system: Hamiltonian) -> list[int]:
    """For each of x, y and z, the axis that symmetry gives the same spectrum."""
    if not conserves_sz(system):
        return [0, 1, 2]
    found = conserved(system)
    return (
        [2, 2, 2]
        if found.group == "SU(2)" and not found.zeeman and system.sz is None
        else [0, 0, 2]
    )


def _whole_range(spectra: Spectra, scale: float, broadening: float) -> list[float]:
    """From below the elastic line to above all but a thousandth of any spectrum."""
    top = 0.0
    for (energies, weights, _), _ in spectra.values():
        order = np.argsort(-energies)
        above = np.cumsum(weights[order]) > 1e-3 * weights.sum() + 1e-12
        top = max(top, scale * energies[order][above].max(initial=0))
    step = max(broadening / 2, top / 2000)
    return (
        step * np.arange(-np.ceil(3 * broadening / step), (top + 4 * broadening) / step)
    ).tolist()


def _from_vectors(
    system: Hamiltonian,
    phases: Complex[np.ndarray, "q sites"],
    axes: list[int],
    broadening: float,
    settings: DynamicsSettings,
    run: Run,
) -> tuple[dict, Spectra]:
    states = 2 ** bits(system)
    check_memory(system, "lanczos", 150 * states, "Leave `method` out, or give the job more.")
    spectrum = feasible(system, 1, labelled=False).spectrum()
    ground = spectrum.levels[: min(spectrum.degeneracy, _MOST_GROUND_STATES)]
    if len(ground) < spectrum.degeneracy or not spectrum.complete:
        raise BadInput(
            f"there are {spectrum.degeneracy} ground states or more, too many to average over. "
            "Add a weak term that picks some.",
            system.tag,
        )
    recurrences = Recurrences(
        system, conserves_sz(system), devices.local_devices(devices.blas_threads())
    )
    tolerance = _EXACT if bits(system) <= _EXACT_BITS else settings.tolerance / 5
    at_once = int(np.clip(devices.available_memory() / (150 * states), 1, 32))
    batches = [(k, axis) for k in range(0, len(phases), at_once) for axis in axes]
    spectra: Spectra = {}
    for done, (first, axis) in counted(enumerate(batches), "spectra", len(batches)):
        weights, parts = phases[first : first + at_once], []
        name = f"spectrum {system.fingerprint} {axis} {broadening!r} {tolerance} "
        name += weights.tobytes().hex()
        for index, level in enumerate(ground):
            if (found := run.notes.get(key := f"{name} {index}")) is None:
                if done and run.clock.expired():
                    return {"method": "lanczos", "degeneracy": len(ground)}, spectra
                starts = excited(system, level.state().to_vector(), weights, axis)
                clock = run.share(1 / ((len(batches) - done) * len(ground) - index))
                # The first batch also pays for compiling, so it may overdraw its share.
                found, converged = recurrences.run(
                    starts, broadening, tolerance, clock if done else run.share(0.5)
                )
                if converged:
                    run.notes[key] = found
                else:
                    run.falls_short(
                        "the Lanczos steps did not converge; raise `seconds` or `broadening`"
                    )
            parts.append((poles(found), poles(shortened(found))))
        for k in range(len(weights)):
            fine, crude = (
                Lines(
                    np.concatenate([one.energies[k].ravel() for one in own]) - ground[0].energy,
                    np.concatenate([one.weights[k].ravel() for one in own]) / len(ground),
                )
                for own in zip(*parts, strict=True)
            )
            spectra[first + k, axis] = fine, crude
    return {"method": "lanczos", "degeneracy": len(ground)}, spectra
