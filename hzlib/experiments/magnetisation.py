"""M(H) at zero temperature: exact steps where H conserves the component, and else a sweep."""

import dataclasses

import numpy as np
from jaxtyping import Float

from hzlib.config.experiments import MagnetisationSettings
from hzlib.ed.thermal import without_uniform_field
from hzlib.experiments.common import Run, is_uniform, probed, saturation, span, with_errors
from hzlib.experiments.ground_states import GroundStates
from hzlib.notes import Notes
from hzlib.progress import counted
from hzlib.store.results import Result
from hzlib.systems import units
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput

Column = Float[np.ndarray, " fields"]
_POINTS = 41


def magnetisation(
    system: Hamiltonian,
    settings: MagnetisationSettings,
    *,
    seed: int = 0,
    notes: Notes | None = None,
) -> Result:
    """−⟨S·ĥ⟩ for a site, just above each field h of the term h ĥ·Σ S_i."""
    run = Run.start(system, settings.seconds, seed, notes)
    direction, magneton = np.array(settings.axis), units.bohr_magneton(system.units)
    zeeman = direction @ system.g
    g = float((zeeman @ direction).mean())
    is_scalar = is_uniform(np.vstack([zeeman, g * direction]))
    probe, grid = np.tile(direction, (system.n_sites, 1)), settings.fields
    if settings.tesla is not None:
        if magneton is None or not g:
            raise BadInput("`tesla` needs a system with `units`, such as meV, and a g.", system.tag)
        probe, grid = zeeman / g, tuple(g * magneton * b for b in settings.tesla)
    bare = _without_applied_field(system, direction, run)
    states = GroundStates(settings.max_bond, run)

    turned, other, size = probed(bare, probe)
    if other is None:
        arrays = _staircase(turned, size, grid, states)
        along = arrays["magnetisation"], arrays["magnetisation_error"]
        cosine = probe[0] @ direction / size
        arrays |= with_errors(magnetisation=(cosine * along[0], cosine * along[1]))
        moment = g * size * np.array(along)
    else:
        fields = np.linspace(0, saturation(bare), _POINTS) if grid is None else np.array(grid)
        spins = np.full((2, len(fields), system.n_sites, 3), np.nan)
        for index, field in counted(enumerate(fields), "fields", len(fields)):
            own = dataclasses.replace(bare, field=bare.field + field * probe)
            spins[:, index] = states.spins(own, probe, 1 / (len(fields) - index))
        if (missing := np.isnan(spins[0, :, 0, 0])).any():
            run.falls_short(f"the time ended before h = {span(fields[missing])}; raise `seconds`")

        def along_each(vectors: np.ndarray) -> np.ndarray:
            sums = -(spins[0] * vectors).sum(2), np.linalg.norm(spins[1] * vectors, axis=2)
            return np.mean(sums, axis=2)

        arrays = with_errors(
            fields=(fields, 0 * fields), magnetisation=tuple(along_each(direction))
        )
        moment = along_each(zeeman)
    if magneton and g and (is_scalar or settings.tesla is not None):
        tesla = tuple(arrays[name] / (g * magneton) for name in ("fields", "fields_error"))
        arrays |= with_errors(tesla=(tesla[0], np.abs(tesla[1])), moment=tuple(moment))
    row = {"method": states.method, "axis": list(settings.axis)}
    return run.result(
        system, "magnetisation", row | {"stepped": "plateau_widths" in arrays}, arrays
    )


def _without_applied_field(system: Hamiltonian, direction: np.ndarray, run: Run) -> Hamiltonian:
    """The curve is against the whole uniform field along the axis, so the input's gives way."""
    if system.sz is not None:
        run.warnings.append("the curve runs through every sector, so `sz` is not used")
    field, along = system.field, system.field @ direction
    for pattern in direction @ system.g, np.tile(direction, (system.n_sites, 1)):
        amount = np.linalg.lstsq((pattern @ direction)[:, None], along)[0]
        rest = field - amount * pattern
        rounding = 1e-12 * np.abs(field).max()
        if np.abs(along).max() > rounding >= np.abs(rest @ direction).max():
            field = np.where(np.abs(rest) > rounding, rest, 0)
            run.warnings.append("the swept field takes the place of the system's own along `axis`")
            break
    return dataclasses.replace(system, field=field, sz=None, reference=None, recipe=None)


def _staircase(
    system: Hamiltonian, size: float, grid: tuple[float, ...] | None, states: GroundStates
) -> dict[str, Column]:
    """From the lowest energy of each S_z = −M, for the term h × size × S_z.

    The ground state minimises E(M) − h size M, so the steps are the slopes of the convex hull of E.
    """
    run, total = states.run, system.spins.sum()
    _, own, mirrored = without_uniform_field(system)
    moments = total - np.arange(round(2 * total) + 1)
    energies = np.full((len(moments), 2), np.nan)
    # The sectors near saturation are the quickest, and leave their time to the others.
    count = (len(moments) + 1) // 2 if mirrored and not own else len(moments)
    order = np.argsort(-np.abs(moments[:count]), kind="stable")
    for done, index in counted(enumerate(order), "sectors", count):
        energies[index] = states.energy(system.in_sector(-moments[index]), 1 / (count - done))
    energies[count:] = energies[: len(moments) - count][::-1]

    known = np.isfinite(energies[:, 0])
    moments, (energy, error) = moments[known][::-1], energies[known][::-1].T
    hull = _lower_hull(moments, energy, 1e-11 * system.scale * system.n_sites)
    widths = size * np.diff(moments[hull])
    steps = np.append(-np.inf, np.diff(energy[hull]) / widths)
    errors = np.append(0, (error[hull][1:] + error[hull][:-1]) / widths)
    steps[np.abs(steps) < 1e-11 * system.scale * system.n_sites] = 0
    values = moments[hull] / system.n_sites
    if not known.all():
        values[np.abs(moments[hull]) <= np.abs(moments[hull]).min()] = np.nan
        run.falls_short(
            "the time ended before the sectors of least magnetisation, so the curve is withheld at "
            "low fields, and may lack a jump; raise `seconds`"
        )
    if grid is not None:
        fields = np.array(grid)
        low, at, high = (
            values[
                np.searchsorted(np.sort(steps + sign * errors), fields + 1e-11 * system.scale) - 1
            ]
            for sign in (1, 0, -1)
        )
        return with_errors(
            fields=(fields, 0 * fields), magnetisation=(at, np.maximum(high - at, at - low))
        )
    first = np.searchsorted(steps, 0, side="right") - 1
    first += values[first] == 0  # else the curve starts with a step at no field
    fields, errors, values = (
        steps[first:].clip(0),
        errors[first:] * (steps[first:] > 0),
        values[first:],
    )
    return with_errors(
        fields=(fields, errors),
        magnetisation=(values, 0 * values),
        plateau_widths=(np.diff(fields, append=np.nan), errors + np.append(errors[1:], np.nan)),
    )


def _lower_hull(x: np.ndarray, y: np.ndarray, rounding: float) -> list[int]:
    """The corners, for ascending x. A point within `rounding` of an edge is none."""
    hull: list[int] = []
    for new in range(len(x)):
        while len(hull) > 1:
            a, b = hull[-2:]
            if y[b] < np.interp(x[b], x[[a, new]], y[[a, new]]) - rounding:
                break
            hull.pop()
        hull.append(new)
    return hull
