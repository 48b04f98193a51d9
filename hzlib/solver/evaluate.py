"""The evaluate rule: all that is reported about one refined state. A tree needs only NumPy."""

import math
from typing import Any

import numpy as np

from hzlib.config.evaluation import EvaluateSettings
from hzlib.ed.exact import exact_reference
from hzlib.errors import HzlibError
from hzlib.network.correlations import pair_correlations
from hzlib.network.entanglement import contracted_renyi2, swap_renyi2
from hzlib.network.observables import observables
from hzlib.network.operators import bond_densities
from hzlib.network.sampled import best_bit_string, chain_energies
from hzlib.network.state import Tree, isometric
from hzlib.store.results import COLUMNS, Result, describe
from hzlib.store.states import AnyState, RefinedState, Stage
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc import results as projected
from hzlib.vmc.state import ProjectedState
from hzlib.vmc.statistics import chain_stats, rounding, variance_columns

_LEAST_BIT_STRINGS = 256
_LEAST_SWAPS = 4096
# The sampled energy may lie this many of its errors from the contracted one.
_LARGEST_DEVIATION = 5.0
# No error bar is smaller than this, since samples of an eigenstate share their rounding.
_PRECISION = 1e-14


def evaluate(
    system: Hamiltonian, state: AnyState, settings: EvaluateSettings, *, seed: int
) -> Result:
    """The row of the summary and the arrays of results.h5."""
    plain = state.record if isinstance(state, ProjectedState) else state
    system = system.in_sector(plain.sz)
    # Each estimate has its own stream, so that asking for one does not change another.
    chains, bits, swaps = np.random.default_rng(seed).spawn(3)
    parts = [_solved(system, plain)]
    if isinstance(state, ProjectedState):
        parts += _projected(system, state, settings, chains, swaps)
    else:
        tree = isometric(state.tree)
        parts.append(_compared(system, state.energy))
        if settings.samples:
            local = chain_energies(system.normalised(), tree, settings.samples, chains)
            parts.append(_sampled(system, local, state.energy))
        if system.cut_offset is not None:
            count = max(settings.samples, _LEAST_BIT_STRINGS)
            parts.append(_cuts(system, tree, state.energy, count, bits))
        if settings.observables or settings.pairs or settings.renyi2:
            parts.append(_observed(system, tree, settings, swaps))

    row: dict[str, Any] = dict.fromkeys(COLUMNS) | describe(system)
    arrays: dict[str, np.ndarray] = {}
    warnings = [*system.warnings]
    for part in parts:
        row |= part.row
        arrays |= part.arrays
        warnings += part.row.get("warnings", [])
    return Result(row | {"warnings": list(dict.fromkeys(warnings))}, arrays)


def check_sites(system: Hamiltonian, settings: EvaluateSettings) -> None:
    """Refuse settings that name a site which the system lacks."""
    for name in "renyi2", "pairs":
        if problem := _missing_site(system, settings, name):
            raise HzlibError(f"{system.tag}: {problem}")


def _missing_site(system: Hamiltonian, settings: EvaluateSettings, name: str) -> str | None:
    largest = np.max(np.array(getattr(settings, name), object), initial=0)
    if largest < system.n_sites:
        return None
    return (
        f"`{name}` names site {largest}, which this system lacks. "
        f"Count sites from 0 to {system.n_sites - 1}, in the input's order."
    )


def _solved(system: Hamiltonian, state: RefinedState) -> Result:
    """What refinement found, and the graph and tree that a report draws."""
    row: dict[str, Any] = {
        "energy": state.energy,
        "energy_error": 0.0,
        "energy_per_site": state.energy / system.n_sites,
        "model_energy": state.model_energy,
        "bond_dimension": state.bond_dimension,
        "seconds": state.seconds,
        "converged": state.converged,
        "warnings": [*state.warnings],
        "method": state.method,
        "shape": state.shape,
    }
    if system.sz is not None:
        row["sz"] = system.sz
    if state.site_permutations is not None:
        row["site_permutations"] = state.site_permutations
    if state.energies:
        row |= {"energies": list(state.energies), "degeneracy": state.degeneracy}
        if len(state.energies) > 1:
            row["gap"] = state.energies[1] - state.energies[0]
    if state.degeneracy and state.degeneracy > 1:
        row["warnings"].append(
            f"The ground state is degenerate ({state.degeneracy}-fold among the levels found), so "
            "its observables are not unique: they are those of one state in that space."
        )
    arrays = {
        "pairs": system.pairs,
        "coupling": system.scale * np.linalg.norm(system.exchange / system.scale, axis=(1, 2)),
        "tree/children": state.tree.children,
        "tree/bonds": np.array(state.tree.dimensions),
    }
    for name in Stage._fields:
        arrays[f"stages/{name}"] = np.array([getattr(stage, name) for stage in state.stages])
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
    if settings.samples:
        local = projected.chain_energies(system, projection, settings.samples, chains)
        parts.append(_sampled(system, local, energy, error))
    if problem := _missing_site(system, settings, "pairs"):
        summary.row["warnings"].append(problem)
        settings = settings.model_copy(update={"pairs": ()})
    if settings.observables or settings.pairs:
        parts.append(Result(*projected.observed(system, projection, settings, direct)))
    if settings.renyi2:
        summary.row["warnings"].append(
            "`renyi2` is withheld: a projected state has no estimator for it. Leave out `symmetry`."
        )
    return [*parts, summary]


def _compared(system: Hamiltonian, energy: float, error: float = 0.0) -> Result:
    reference = system.reference or exact_reference(system)
    if reference is None:
        return Result({})
    row: dict[str, Any] = {"reference_energy": reference.energy}
    excess = energy - reference.energy
    if abs(reference.energy) > rounding(system):
        row["relative_gap"] = excess / abs(reference.energy)
        if error:
            row["relative_gap_error"] = error / abs(reference.energy)
    # Published energies are rounded, often to eight digits.
    slack = 1e-6 * abs(reference.energy) + rounding(system) + _LARGEST_DEVIATION * error
    if reference.kind == "exact" and excess < -slack:
        row["warnings"] = [
            f"The energy lies {-excess:.3g} below the exact reference, which a variational energy "
            "cannot. Check that the reference is for this Hamiltonian, in the same convention."
        ]
    return Result(row)


def _sampled(system: Hamiltonian, local: np.ndarray, energy: float, error: float = 0.0) -> Result:
    """Under |ψ|², the mean of E_loc is ⟨H⟩ and the mean of |E_loc − ⟨H⟩|² is the variance."""
    scale, mean = system.scale, chain_stats(local)
    floor = _PRECISION * (system.n_sites * scale + abs(energy))
    row: dict[str, Any] = {
        "mc_energy": system.offset + scale * mean.mean,
        "mc_error": math.hypot(scale * mean.error, floor),
        "tau": mean.tau,
        "r_hat": mean.r_hat,
        **variance_columns(system, mean, energy),
        "warnings": [],
    }
    if scale * np.sqrt(mean.variance) < rounding(system):
        # An eigenstate's local energies differ by rounding alone, which has no time series.
        row |= {"tau": 1.0, "r_hat": 1.0}
    elif mean.drifting:
        row["warnings"].append(
            f"The Markov chains drift or disagree (R-hat {mean.r_hat:.2f}), so `mc_energy` and "
            "`variance` are less certain than their errors say. Ask for more samples."
        )
    deviation = abs(row["mc_energy"] - energy)
    error, kind = math.hypot(error, row["mc_error"]), "weighted" if error else "contracted"
    if not deviation <= _LARGEST_DEVIATION * error + rounding(system):
        row["warnings"].append(
            f"`mc_energy` lies {deviation:.3g} from the {kind} energy, with an error of "
            f"{error:.2g}. The {kind} one is the more reliable; ask for more samples."
        )
    return Result(row)


def _cuts(
    system: Hamiltonian, tree: Tree, energy: float, samples: int, rng: np.random.Generator
) -> Result:
    """A cut is Σw/2 − E: the state's mean one, and that of the best measurement along z."""
    assert system.cut_offset is not None
    lowest, bits = best_bit_string(system, tree, samples, rng)
    row = {
        "cut": system.cut_offset - energy,
        "bitstring": "".join("01"[bit] for bit in bits.tolist()),
        "bitstring_cut": system.cut_offset - lowest,
    }
    return Result(row, {"bitstring": bits.astype(np.uint8)})


def _observed(
    system: Hamiltonian, tree: Tree, settings: EvaluateSettings, rng: np.random.Generator
) -> Result:
    densities = bond_densities(tree)
    numbers, arrays = observables(system, tree, densities) if settings.observables else ({}, {})
    row: dict[str, Any] = {**numbers, "warnings": []}
    if problem := _missing_site(system, settings, "pairs"):
        row["warnings"].append(problem)
    elif settings.pairs:
        pairs = arrays["chosen/pairs"] = np.array(settings.pairs)
        arrays["chosen/correlations"] = pair_correlations(tree, densities, pairs)
    if problem := _missing_site(system, settings, "renyi2"):
        row["warnings"].append(problem)
    elif settings.renyi2:
        entropy = contracted_renyi2(tree, densities, settings.renyi2) or swap_renyi2(
            tree, settings.renyi2, max(settings.samples, _LEAST_SWAPS), rng
        )
        row |= {"renyi2": entropy.value, "renyi2_error": entropy.error}
        if entropy.value is None:
            row["warnings"].append(f"`renyi2` is withheld: {entropy.reason}")
    return Result(row, arrays)
