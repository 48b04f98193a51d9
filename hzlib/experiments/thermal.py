"""χ(T), C(T) and their kin, along one axis or as a powder's average."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import constants
from scipy.integrate import lebedev_rule

from hzlib.config.experiments import ThermalSettings
from hzlib.experiments.common import Run, is_uniform, strongest_coupling, with_errors
from hzlib.experiments.data import Data
from hzlib.experiments.fitting import fitted
from hzlib.experiments.thermal_methods import Estimate, estimate, explain_withheld
from hzlib.notes import Notes
from hzlib.store.results import Result
from hzlib.systems import units
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput

Temperatures = Float[np.ndarray, " temperatures"]
CURVES = ("thermal_energy", "specific_heat", "entropy", "magnetisation", "susceptibility")
# N_A μ_B² / k_B in cm³ K / mol, in the Gaussian units of magnetochemistry.
_CURIE = 0.1 * constants.N_A * constants.value("Bohr magneton") ** 2 / constants.k


def thermal(
    system: Hamiltonian,
    settings: ThermalSettings,
    *,
    seed: int = 0,
    notes: Notes | None = None,
    data: Data | None = None,
) -> Result:
    """With `settings.fit`, of the system whose parameters fit `data` best."""
    run = Run.start(system, settings.seconds, seed, notes)
    if system.sz is not None:
        run.warnings.append("a thermal state holds every sector, so `sz` is not used")
    row: dict[str, Any] = {}
    if data is not None:
        data.check_units(system)
    if settings.fit:
        if data is None:
            raise BadInput("`fit` needs measured `data`. Give their file.", system.tag)
        system, row = fitted(system, settings, data, run, curves)
    temperatures = _temperatures(system, settings, data)
    own, arrays = curves(system, temperatures, settings, run)
    arrays |= {} if data is None else data.arrays()
    return run.result(system, "thermal", own | row, {"temperatures": temperatures} | arrays)


def _temperatures(system: Hamiltonian, settings: ThermalSettings, data: Data | None) -> np.ndarray:
    if settings.temperatures is not None:
        return np.array(settings.temperatures)
    if data is not None:
        return np.unique(data.temperatures)
    unit = strongest_coupling(system) / (units.kelvin(system.units) or 1)
    spin = system.spins.max()
    return np.geomspace(0.2 * unit * spin, 20 / 3 * unit * spin * (spin + 1), 41)


def curves(
    system: Hamiltonian, temperatures: Temperatures, settings: ThermalSettings, run: Run
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The columns that say how they were found, and the curves with their errors."""
    kelvin, n_sites = units.kelvin(system.units), system.n_sites
    energies = temperatures * (kelvin or 1)
    if not 1e-9 < energies.min() / system.scale <= energies.max() / system.scale < 1e9:
        raise BadInput(
            f"`temperatures` must lie within a factor of 1e9 of the couplings, which are about "
            f"{system.scale / (kelvin or 1):.3g}{' K' if kelvin else ''}.",
            system.tag,
        )
    orientations, weights, cruder = _orientations(system, settings.axis)
    found: list[Estimate] = []
    moments = []
    for index, (turned, direction) in enumerate(orientations):
        zeeman = direction @ system.g
        factor = zeeman[0] @ direction
        # Unless g merely scales the spin, the magnetic moment is another operator.
        differs = bool(kelvin) and not is_uniform(np.vstack([zeeman, factor * direction]))
        clock = run.share(1 / (len(orientations) - index))
        probe = np.tile(direction, (n_sites, 1))
        found.append(
            estimate(turned, probe, energies, settings, run, clock.share(1 / (1 + differs)))
        )
        if differs:
            own, factor = estimate(turned, zeeman, energies, settings, run, clock), 1
        else:
            own = found[-1]
        moments.append(np.array([own.values[3:], own.errors[3:]]) * [[factor], [factor**2]])
        for one in found[-1], own:
            explain_withheld(one, temperatures, run)

    pairs = np.concatenate([[(one.values, one.errors) for one in found], moments], axis=2)
    values = np.tensordot(weights, pairs[:, 0], 1)
    # The orientations share their random vectors, so their errors add.
    errors = np.tensordot(weights, np.abs(pairs[:, 1]), 1)
    errors += np.abs(np.tensordot(weights - cruder, pairs[:, 0], 1))
    both = np.stack([values, errors], axis=1)
    named = dict(zip(CURVES, both / n_sites, strict=False))
    if kelvin:
        named["moment"] = both[5] / n_sites
        named["chi_t"] = _CURIE * energies * both[6]
        named["molar_susceptibility"] = named["chi_t"] / temperatures
        named["molar_heat"] = constants.R * both[1]
    row: dict[str, Any] = {
        "method": ", ".join(dict.fromkeys(one.method for one in found)),
        "axis": "powder" if settings.axis is None else list(settings.axis),
    }
    for method, name in ("lanczos", "samples"), ("purification", "bond_dimension"):
        if efforts := [one.effort for one in found if one.method == method]:
            row[name] = max(efforts)
    if "bond_dimension" in row:
        row["refinements"] = max(one.rungs for one in found if one.method == "purification")
    return row, with_errors(**named)


def _orientations(
    system: Hamiltonian, axis: tuple[float, float, float] | None
) -> tuple[list[tuple[Hamiltonian, np.ndarray]], np.ndarray, np.ndarray]:
    """The system and the field's direction in each grain, and two rules of weights for them.

    The difference of the rules is the error of the average.
    """
    one = np.ones(1)
    if axis is not None:
        return [(system, np.array(axis))], one, one
    bare = dataclasses.replace(system, field=0 * system.field, sz=None)
    g = system.g
    is_isotropic = conserved(bare).group == "SU(2)" and (g == g[:, :1, :1] * np.eye(3)).all()
    # A field that B made through the g-tensors, or else one that is the same on all sites.
    for coupling in g, np.broadcast_to(np.eye(3), g.shape):
        applied = np.linalg.lstsq(coupling.mT.reshape(-1, 3), system.field.ravel())[0]
        if np.allclose(applied @ coupling, system.field, 0, 1e-10 * np.abs(system.field).max()):
            break
    else:
        raise BadInput(
            "a powder's grains turn in one applied field, but this system's differs from site to "
            "site. Give the field as `B`, or choose an `axis`.",
            system.tag,
        )
    if is_isotropic:
        directions, weights, cruder = np.eye(3)[2:], one, one
    elif not applied.any():  # χ is then a tensor, and its average a third of its trace
        directions, weights, cruder = np.eye(3), np.full(3, 1 / 3), np.full(3, 1 / 3)
    else:
        directions, weights, cruder = _sphere(not any(term.degree % 2 for term in system.terms))
    fields = np.linalg.norm(applied) * directions @ coupling
    grains = [dataclasses.replace(bare, field=fields[:, k]) for k in range(len(directions))]
    return list(zip(grains, directions, strict=True)), weights, cruder


def _sphere(is_even: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lebedev's 50 points, and the weights of his 26 among them; half, if ±B give the same."""
    (points, weights), (fewer, theirs) = lebedev_rule(11), lebedev_rule(7)
    cruder = (points.T @ fewer > 1 - 1e-9) @ theirs
    kept = points.T @ [1, np.e, np.pi**2] > (0 if is_even else -np.inf)
    return points.T[kept], weights[kept] / weights[kept].sum(), cruder[kept] / cruder[kept].sum()
