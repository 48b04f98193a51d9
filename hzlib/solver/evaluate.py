"""The evaluate rule: all that is reported about one refined state. A tree needs only NumPy."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from hzlib.config.evaluation import EvaluateSettings
from hzlib.dmrg.extrapolation import accuracy_columns
from hzlib.dmrg.result import RefinedState
from hzlib.ed.exact import exact_reference
from hzlib.errors import HzlibError
from hzlib.levels import snapshots
from hzlib.levels.ground import GroundSpace, ground_space
from hzlib.levels.observables import expectations, observed, operators_of
from hzlib.levels.state import Levels, as_levels
from hzlib.network.block_state import plain as without_symmetry
from hzlib.network.expectation import energy_of
from hzlib.network.sampled import best_bit_string, tree_to_sample
from hzlib.store.results import COLUMNS, Result, describe
from hzlib.store.states import AnyState
from hzlib.systems.hamiltonian import Hamiltonian, Reference
from hzlib.vmc import results as projected
from hzlib.vmc.energies import LARGEST_DEVIATION, sampled_columns, sampled_energies
from hzlib.vmc.state import ProjectedState
from hzlib.vmc.statistics import rounding

_LEAST_BIT_STRINGS = 256
_NEGLIGIBLE = 1e-10  # weight


def evaluate(
    system: Hamiltonian,
    state: AnyState,
    settings: EvaluateSettings,
    *,
    seed: int,
    space: Callable[[], GroundSpace] | None = None,
) -> Result:
    """The row of the summary and the arrays of results.h5. `space` gives a known ground space."""
    if isinstance(state, RefinedState) and state.energies:
        state = as_levels(system, state)
    plain = state.record if isinstance(state, ProjectedState) else state
    system = system.in_sector(plain.system.sz if isinstance(plain, Levels) else plain.sz)
    # Each estimate has its own stream, so that asking for one does not change another.
    chains, bits, swaps = np.random.default_rng(seed).spawn(3)
    problems = _problems(system, settings)
    settings = settings.model_copy(update=dict.fromkeys(problems, ()))
    parts = [_solved(system, plain), Result({"warnings": [*problems.values()]})]
    if isinstance(state, ProjectedState):
        parts += _projected(system, state, settings, chains, swaps)
    else:
        levels = as_levels(system, state)
        if not levels.chosen:  # a reference is for the ground state
            parts.append(_compared(system, state.energy, is_exact=levels.exact))
        if settings.samples and levels.first.has_tree:
            parts.append(_sampled_tree(system, levels, settings.samples, chains))
        if system.cut_offset is not None:
            parts.append(_cuts(system, levels, max(settings.samples, _LEAST_BIT_STRINGS), bits))
        space = cache(space or partial(ground_space, system, state, seed))
        if settings.measures:
            parts.append(Result(*observed(space(), settings, swaps)))
    if settings.snapshots:
        parts.append(take_snapshots(system, state, settings, seed, space))

    row: dict[str, Any] = dict.fromkeys(COLUMNS) | describe(system)
    arrays: dict[str, np.ndarray] = {}
    warnings = [*system.warnings]
    for part in parts:
        row |= part.row
        arrays |= part.arrays
        warnings += part.row.get("warnings", [])
    return Result(row | {"warnings": list(dict.fromkeys(warnings))}, arrays)


def take_snapshots(
    system: Hamiltonian,
    state: AnyState,
    settings: EvaluateSettings,
    seed: int,
    space: Callable[[], GroundSpace] | None,
) -> Result:
    """The array `snapshots`, or a warning that says why there is none."""
    asked = settings.snapshots, settings.basis, np.random.default_rng([seed, 1])
    try:
        if isinstance(state, ProjectedState):
            vector = projected.to_vector(system, state.projection)
            return Result({}, {"snapshots": snapshots.of_vector(system, vector, *asked)})
        assert space is not None
        shots, warnings = snapshots.of_space(space(), *asked)
    except HzlibError as error:
        return Result({"warnings": [f"`snapshots` are withheld. {error}"]})
    return Result({"warnings": warnings}, {"snapshots": shots})


def check_sites(system: Hamiltonian, settings: EvaluateSettings) -> None:
    """Refuse settings that name a site which the system lacks."""
    for problem in _problems(system, settings).values():
        raise HzlibError(f"{system.tag}: {problem}")


def _problems(system: Hamiltonian, settings: EvaluateSettings) -> dict[str, str]:
    measured = [site for rows in settings.measure.values() for *_, sites in rows for site in sites]
    named = {"renyi2": settings.renyi2, "pairs": settings.pairs, "measure": measured}
    shots = snapshots.problem_with(system, settings.snapshots, settings.basis)
    return ({"snapshots": shots} if shots else {}) | {
        name: f"`{name}` names site {largest}, which this system lacks. "
        f"Count sites from 0 to {system.n_sites - 1}, in the input's order."
        for name, sites in named.items()
        if (largest := np.max(np.array(sites, object), initial=0)) >= system.n_sites
    }


def _solved(system: Hamiltonian, state: RefinedState | Levels) -> Result:
    """What was found, and the graph and tree that a report draws."""
    row: dict[str, Any] = {
        "energy": state.energy,
        "energy_error": 0.0,
        "energy_per_site": state.energy / system.n_sites,
        "bond_dimension": state.bond_dimension or None,
        "seconds": state.seconds,
        "converged": state.converged,
        "warnings": [*state.warnings],
    }
    if system.sz is not None:
        row["sz"] = system.sz
    arrays = {
        "pairs": system.pairs,
        "coupling": system.scale * np.linalg.norm(system.exchange / system.scale, axis=(1, 2)),
    }
    if state.bond_dimension:
        arrays["tree/children"] = state.state.children
        arrays["tree/bonds"] = np.array(state.state.dimensions)
    if plain := state.plain if isinstance(state, Levels) else state:
        row |= {"model_energy": plain.model_energy, "method": plain.method, "shape": plain.shape}
        if plain.site_permutations is not None:
            row["site_permutations"] = plain.site_permutations
        if not isinstance(state, Levels) or state.is_plain:
            columns, stages = accuracy_columns(system, plain)
            row, arrays = row | columns, arrays | stages
    if isinstance(state, Levels):
        own, arrays = state.row(), arrays | state.arrays
        row |= own | {"warnings": row["warnings"] + own["warnings"]}
    if system.positions is not None:
        arrays["positions"] = system.positions
    return Result(row, arrays)


def _projected(
    system: Hamiltonian,
    state: ProjectedState,
    settings: EvaluateSettings,
    chains: np.random.Generator,
    direct: np.random.Generator,
) -> list[Result]:
    """A later part overrides an earlier one, so the variance is that of the weighted samples."""
    projection, summary = state.projection, Result(*projected.summary(system, state))
    energy, error = summary.row["energy"], summary.row["energy_error"]
    # A reference is for the ground state.
    parts = [] if projection.chosen else [_compared(system, energy, error)]
    # Chains at each of a family's many points would cost more than training it.
    if settings.samples and "family" not in projection.columns:
        local = projected.chain_energies(system, projection, settings.samples, chains)
        parts.append(Result(sampled_columns(system, local, energy, error)))
    if settings.observables or settings.pairs:
        parts.append(Result(*projected.observed(system, projection, settings, direct)))
    if settings.measure:
        named = operators_of(system, settings.measure)
        operators, samples = [own for own, _ in named.values()], settings.samples
        means, errors = projected.means(system, projection, operators, samples, direct)
        summary.row["expectations"] = expectations(named, means.tolist())
        summary.row["expectations_error"] = dict(zip(named, errors.tolist(), strict=True))
    if settings.renyi2:
        summary.row["warnings"].append(
            "`renyi2` is withheld: a projected state has no estimator for it. Leave out `symmetry`."
        )
    return [*parts, summary]


def _compared(
    system: Hamiltonian, energy: float, error: float = 0.0, *, is_exact: bool = False
) -> Result:
    reference = system.reference or (Reference(energy) if is_exact else exact_reference(system))
    if reference is None:
        return Result({})
    row: dict[str, Any] = {"reference_energy": reference.energy}
    excess = energy - reference.energy
    if abs(reference.energy) > rounding(system):
        row["relative_gap"] = excess / abs(reference.energy)
        if error:
            row["relative_gap_error"] = error / abs(reference.energy)
    # Published energies are rounded, often to eight digits.
    slack = 1e-6 * abs(reference.energy) + rounding(system) + LARGEST_DEVIATION * error
    if reference.kind == "exact" and excess < -slack:
        row["warnings"] = [
            f"The energy lies {-excess:.3g} below the exact reference, which a variational energy "
            "cannot. Check that the reference is for this Hamiltonian, in the same convention."
        ]
    return Result(row)


def _sampled_tree(
    system: Hamiltonian, state: Levels, samples: int, rng: np.random.Generator
) -> Result:
    if not system.is_quadratic_spin_half:
        note = "The sampled columns are left out: the samplers take only spins ½ with pair terms."
        return Result({"warnings": [note]})
    tree, lost = tree_to_sample(state.state)
    local = sampled_energies(system.normalised(), tree, samples, rng)
    if not lost:
        return Result(sampled_columns(system, local, state.energy))
    energy = energy_of(system, without_symmetry(tree)) + system.offset
    result = Result(sampled_columns(system, local, energy))
    result.row["warnings"] += [
        f"The sampled columns are of the state cut to χ = {tree.bond_dimension}, which drops a "
        f"weight of {lost:.1g}: the whole one is too large to sample."
    ] * (lost > _NEGLIGIBLE)
    return result


def _cuts(system: Hamiltonian, state: Levels, samples: int, rng: np.random.Generator) -> Result:
    """A cut is Σw/2 − E: the state's mean one, and that of the best measurement along z."""
    assert system.cut_offset is not None
    if not state.first.has_tree:
        return Result({"cut": system.cut_offset - state.energy})
    lowest, bits = best_bit_string(system, tree_to_sample(state.state)[0], samples, rng)
    row = {
        "cut": system.cut_offset - state.energy,
        "bitstring": "".join("01"[bit] for bit in bits.tolist()),
        "bitstring_cut": system.cut_offset - lowest,
    }
    return Result(row, {"bitstring": bits.astype(np.uint8)})
