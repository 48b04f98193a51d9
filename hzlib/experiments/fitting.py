"""Least-squares fits of a system's named parameters to measured curves."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from hzlib.clock import OutOfTime
from hzlib.config.experiments import ThermalSettings
from hzlib.experiments.common import Run, is_uniform, strongest_coupling
from hzlib.experiments.data import Data
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import rebuilt
from hzlib.systems.names import BadInput, listed

Model = Callable[[Hamiltonian, np.ndarray, ThermalSettings, Run], tuple[dict, dict]]
_EVALUATIONS = 12  # that a fit is expected to take, for each parameter and one more
log = logging.getLogger(__name__)


def fitted(
    system: Hamiltonian, settings: ThermalSettings, data: Data, run: Run, model: Model
) -> tuple[Hamiltonian, dict[str, Any]]:
    """The system that fits best, and the columns `fit_<name>` with their errors.

    Residuals are weighted by the data's errors. Without them all points of a curve count alike,
    and their scatter about the fit stands for the error.
    """
    names = settings.fit
    start = np.array([_value(system, name) for name in names])
    scales = np.where(start, np.abs(start), 0.1 * strongest_coupling(system))
    temperatures, places = np.unique(data.temperatures, return_inverse=True)
    measured = np.concatenate(list(data.values.values()))
    present = np.isfinite(measured)
    if present.sum() <= len(names):
        raise BadInput(f"{present.sum()} points cannot fix {len(names)} parameters. Give more.")
    sigma = np.concatenate(
        [
            data.errors.get(name, np.full(len(own), np.nanmax(np.abs(own)) or 1))
            for name, own in data.values.items()
        ]
    )[present]
    clock, rungs = run.share(0.8), 0
    seen: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # points, residuals and errors
    share = 1 / (_EVALUATIONS * (len(names) + 1))

    def residuals(point: np.ndarray) -> np.ndarray:
        nonlocal settings, rungs
        if seen:
            clock.check()
        # The first evaluation chooses the method, which then stays, with its random vectors.
        trial = Run(clock if seen else clock.share(share), run.seed, run.notes, rungs=rungs)
        changed = _changed(system, dict(zip(names, (point * scales).tolist(), strict=True)))
        row, arrays = model(changed, temperatures, settings, trial)
        fixed = {"method": row["method"].split(",")[0], "samples": row.get("samples")}
        settings, rungs = settings.model_copy(update=fixed), row.get("refinements", 0)
        values, errors = (
            np.concatenate([arrays[name + suffix][places] for name in data.values])[present]
            for suffix in ("", "_error")
        )
        if not np.isfinite(values).all():
            raise OutOfTime
        seen.append((point.copy(), (values - measured[present]) / sigma, errors / sigma))
        if row["method"] != "exact" or clock.elapsed > 5:
            log.info("%s: %s", system.tag, _text(names, point * scales, seen[-1][1]))
        return seen[-1][1]

    def slopes(point: np.ndarray) -> np.ndarray:
        at = next(one for where, one, _ in reversed(seen) if np.array_equal(where, point))
        step = 1e-6 if settings.method == "exact" else 1e-2
        return (
            np.transpose([residuals(point + step * unit) - at for unit in np.eye(len(point))])
            / step
        )

    try:
        first = residuals(start / scales)
        precision = 1e-6 if settings.method == "exact" else 1e-3
        best = least_squares(
            lambda point: first if np.array_equal(point, start / scales) else residuals(point),
            start / scales,
            slopes,
            xtol=precision,
            ftol=precision,
            gtol=None,
        )
    except OutOfTime:
        point = min(seen, key=lambda one: one[1] @ one[1])[0] * scales if seen else start
        run.falls_short("the time ended during the fit, whose errors are withheld; raise `seconds`")
        row = _columns(names, point, np.full(len(names), np.nan))
    else:
        point, own = best.x * scales, next(e for at, _, e in seen if np.array_equal(at, best.x))
        reduced = float(best.fun @ best.fun) / (len(best.fun) - len(names))
        has_errors = data.errors.keys() == data.values.keys()
        errors = _errors(names, best.jac, max(reduced, has_errors), own, run) * scales
        row = _columns(names, point, errors) | (
            {"reduced_chi_squared": reduced} if has_errors else {}
        )
        if not best.success:
            run.falls_short("the fit did not settle; start it from other values")
        if has_errors and reduced > 1 + 5 * np.sqrt(2 / (len(best.fun) - len(names))):
            run.warnings.append(
                f"the fit misses the data (reduced χ² = {reduced:.3g}), and its errors are widened "
                "to match; try other starting values or another model"
            )
    return _changed(system, dict(zip(names, point.tolist(), strict=True))), row


def _errors(
    names: tuple[str, ...], slopes: np.ndarray, variance: float, own: np.ndarray, run: Run
) -> np.ndarray:
    """From the data's scatter, and from the curves' own errors, taken as one common shift."""
    _, sizes, directions = np.linalg.svd(slopes, full_matrices=False)
    flat = sizes <= 1e-5 * sizes.max()
    inverse = np.linalg.pinv(slopes, 1e-5)
    errors = np.sqrt(variance * np.square(inverse).sum(1) + np.square(np.abs(inverse) @ own))
    if (loose := (np.abs(directions[flat]) > 1e-2).any(0)).any():
        errors[loose] = np.nan
        run.falls_short(
            f"the data do not determine {listed(np.compress(loose, names).tolist())}, so no error "
            "is given; fit fewer parameters, or start from other values"
        )
    return errors


def _columns(names: tuple[str, ...], point: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value, error in zip(names, point.tolist(), errors.tolist(), strict=True):
        row |= {f"fit_{name}": value, f"fit_{name}_error": error if np.isfinite(error) else None}
    return row


def _text(names: tuple[str, ...], point: np.ndarray, residuals: np.ndarray) -> str:
    words = (f"{name} = {value:.6g}" for name, value in zip(names, point, strict=True))
    return f"{', '.join(words)}: squared residuals {residuals @ residuals:.6g}"


def _value(system: Hamiltonian, name: str) -> float:
    """Where the fit starts: the input's own value."""
    given = (system.recipe or {}).get(name)
    if isinstance(given, int | float) and not isinstance(given, bool):
        return float(given)
    g = system.g
    if name == "g" and is_uniform(g) and np.array_equal(g[0], g[0, 0, 0] * np.eye(3)):
        return float(g[0, 0, 0])
    if name == "J" and system.exchange.any():
        entries = system.exchange.ravel()
        return 1.0 if system.recipe else float(entries[np.abs(entries).argmax()])
    remedy = f"Write {name}=VALUE in the spec." if system.recipe else "A file has only J and g."
    raise BadInput(f"`fit`: the input gives no number {name!r} to start from. {remedy}", system.tag)


def _changed(system: Hamiltonian, values: Mapping[str, float]) -> Hamiltonian:
    """In a system that is no spec, J is the strongest coupling, and scales all the others."""
    if system.recipe is not None:
        changed = rebuilt(system, values)
        return dataclasses.replace(changed, parameters=system.parameters, sweep=system.sweep)
    ratios = {name: value / _value(system, name) for name, value in values.items()}
    if "g" in ratios and system.field.any():
        raise BadInput(
            "`fit`: with a field, g can be fitted only in a spec, which says what B is. Write the "
            "system as a lattice or a cell.",
            system.tag,
        )
    exchange, g = ratios.get("J", 1) * system.exchange, ratios.get("g", 1) * system.g
    return dataclasses.replace(system, exchange=exchange, g=g, reference=None)
