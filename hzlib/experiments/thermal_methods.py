"""One system and one direction of the field: which method gives its thermodynamics, and that."""

import logging
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib import devices
from hzlib.clock import Clock, OutOfTime
from hzlib.config.experiments import ThermalSettings
from hzlib.dmrg.cooling import FIRST_CUTOFF, Cooling
from hzlib.dmrg.tdvp import ladder
from hzlib.ed.exact import bits
from hzlib.ed.thermal import Betas, Curves, FullSpectrum, Probe
from hzlib.ed.typicality import GROUP, Typicality
from hzlib.experiments.chains import as_a_chain, largest_bond, one_thread_a_sector, prefers_vectors
from hzlib.experiments.common import Run, check_memory, probed, span
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput

_MOST_EXACT_BITS, _MOST_LANCZOS_BITS = 22, 31
_RESOLVED = 0.05  # of a curve's peak
_SECONDS_BETWEEN_LINES = 10.0
log = logging.getLogger(__name__)


class Estimate(NamedTuple):
    """Of the whole system, in its own units. `effort` is the samples or the bond dimension."""

    values: Curves
    errors: Curves
    method: str
    effort: int = 0
    rungs: int = 0  # how many estimates it took


def estimate(
    system: Hamiltonian,
    probe: Float[np.ndarray, "sites 3"],
    thermal_energies: Float[np.ndarray, " temperatures"],
    settings: ThermalSettings,
    run: Run,
    clock: Clock,
) -> Estimate:
    """The curves at these values of k_B T, with M = Σ_i probe[i]·S_i. NaN is withheld."""
    turned, own, size = probed(system, probe)
    normalised, betas = turned.normalised(), turned.scale / thermal_energies
    method, spectrum = _choice(normalised, own, settings, clock.left)
    if spectrum is not None:
        found = _exact(spectrum, betas, run, clock)
    else:
        found = _refined(method, normalised, own, betas, settings, run, clock)
    units = np.array([turned.scale, 1, 1, size, size**2 / turned.scale])[:, None]
    values = found.values * units
    values[0] += turned.offset
    return found._replace(values=values, errors=found.errors * units)


def _choice(
    system: Hamiltonian, probe: Probe, settings: ThermalSettings, seconds: float
) -> tuple[str, FullSpectrum | None]:
    """A method that was asked for and cannot fit is refused."""
    method = "lanczos" if settings.samples else settings.method
    if method == "purification" and system.n_sites < 3:
        method = "exact"
    if method in ("auto", "exact") and bits(system) <= _MOST_EXACT_BITS:
        spectrum = FullSpectrum(system, probe)
        if method == "exact":
            check_memory(system, method, spectrum.memory, "Leave `method` out.")
        is_cheap = spectrum.seconds < max(seconds / 3, 1)
        if method == "exact" or (is_cheap and spectrum.memory < devices.available_memory()):
            return "exact", spectrum
    if method == "auto":
        return "lanczos" if prefers_vectors(system) else "purification", None
    if method == "exact" or (method == "lanczos" and bits(system) > _MOST_LANCZOS_BITS):
        raise BadInput(
            f"{system.n_sites} spins have 2^{bits(system):.0f} states, too many for the method "
            f"{method}. Leave `method` and `samples` out.",
            system.tag,
        )
    return method, None


def _exact(spectrum: FullSpectrum, betas: Betas, run: Run, clock: Clock) -> Estimate:
    try:
        values = spectrum.curves(betas, clock, run.notes)
    except OutOfTime:
        values = np.full((5, len(betas)), np.nan)
    return Estimate(values, 0 * values, "exact")


def _refined(
    method: str,
    system: Hamiltonian,
    probe: Probe,
    betas: Betas,
    settings: ThermalSettings,
    run: Run,
    clock: Clock,
) -> Estimate:
    """The method's estimates, until one is accurate or there are no more."""
    due = time.monotonic() + _SECONDS_BETWEEN_LINES
    source, unit = _SOURCES[method]
    for count, (effort, values, errors) in enumerate(
        source(system, probe, betas, settings, run, clock), 1
    ):
        worst = _relative_error(system, betas, values, errors)
        if settings.samples or run.rungs:
            if effort >= settings.samples if settings.samples else count >= run.rungs:
                break
        elif worst <= settings.tolerance and (np.isfinite(values).all() or clock.expired()):
            break
        if time.monotonic() > due:
            log.info(
                "%s: %d %s, errors of %.2g%% of the peak", system.tag, effort, unit, 100 * worst
            )
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
    else:
        limit = "`seconds`"
        if method == "purification" and not clock.expired():
            limit = "`max_bond`" if settings.max_bond else "the job's memory"
        if worst > settings.tolerance or settings.samples:
            run.falls_short(
                f"the errors reach {100 * worst:.2g}% of a curve's peak, with {effort} {unit}; "
                f"raise {limit}"
            )
    if method == "purification":
        # Two runs that are this far apart say nothing of the error.
        far = (errors[[1, 4]] > _RESOLVED * _peaks(system, betas, values)[:, None]).any(0)
        far = betas >= betas[far].min(initial=np.inf)
        values[:, far] = errors[:, far] = np.nan
    return Estimate(values, errors, method, effort, count)


def _purified(
    system: Hamiltonian,
    probe: Probe,
    betas: Betas,
    settings: ThermalSettings,
    run: Run,
    clock: Clock,
) -> Iterator[tuple[int, Curves, Curves]]:
    order, width = as_a_chain(system)
    pair = max(site.dimension for site in system.sites) ** 2
    rungs = ladder(
        largest_bond(system, "purification", pair, width, settings.max_bond), FIRST_CUTOFF
    )
    cooling = Cooling(
        system.relabelled(order), None if probe is None else probe[order], betas, run.seed
    )
    with one_thread_a_sector():
        yield from cooling.estimates(rungs, clock, run.notes)


def _sampled(
    system: Hamiltonian,
    probe: Probe,
    betas: Betas,
    settings: ThermalSettings,
    run: Run,
    clock: Clock,
) -> Iterator[tuple[int, Curves, Curves]]:
    vectors = Typicality(system, probe, betas, run.seed)
    check_memory(system, "lanczos", vectors.memory(GROUP), "Give the job more memory.")
    own = devices.local_devices(devices.blas_threads())
    room = min(devices.available_memory(), _device_memory(own))
    # A device is quickest with two groups or more, and a small system can afford many.
    groups = len(own) * int(np.clip(2**19 // vectors.states, 2, 8))
    groups = min(groups, -(-(settings.samples or GROUP * groups) // GROUP))
    while groups > 1 and vectors.memory(GROUP * groups) > 0.8 * room:
        groups //= 2
    while GROUP * groups % len(own):
        own = own[:-1]
    return vectors.estimates(GROUP * groups, settings.samples, own, clock, run.notes)


def _device_memory(own: list) -> float:
    """Of all the GPUs together; the host's devices state none."""
    return sum((device.memory_stats() or {}).get("bytes_limit", np.inf) for device in own)


_SOURCES = {
    "lanczos": (_sampled, "random vectors"),
    "purification": (_purified, "states on a bond"),
}


def _peaks(system: Hamiltonian, betas: Betas, values: Curves) -> Float[np.ndarray, " 2"]:
    """Of the heat and the susceptibility.

    The temperatures may miss a peak, so there is a floor: a part of what free spins would have.
    """
    moment = system.spins @ (system.spins + 1) / 3
    floors = 0.1 * system.n_sites, 0.1 * moment / (1 / betas.min() + moment / system.n_sites)
    return np.maximum(np.nan_to_num(values[[1, 4]]).max(1), floors)


def _relative_error(system: Hamiltonian, betas: Betas, values: Curves, errors: Curves) -> float:
    return float((np.nan_to_num(errors[[1, 4]]).max(1) / _peaks(system, betas, values)).max())


def explain_withheld(found: Estimate, temperatures: np.ndarray, run: Run) -> None:
    if (missing := np.isnan(found.values).any(0)).any():
        reason = {
            "exact": "the time ended before the last sector",
            "lanczos": "the Lanczos steps that fit in the time do not resolve them",
            "purification": "the state is too entangled there for the time and the bond dimension",
        }[found.method]
        run.falls_short(
            f"the values at T = {span(temperatures[missing])} are withheld: {reason}; "
            "raise `seconds`" + " or `max_bond`" * (found.method == "purification")
        )
