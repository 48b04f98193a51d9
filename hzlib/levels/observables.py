"""Every observable of a ground space, under the names that results.h5 gives them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hzlib.config.evaluation import EvaluateSettings
from hzlib.errors import HzlibError
from hzlib.levels.ground import GroundSpace
from hzlib.levels.pure import Products
from hzlib.network import structure
from hzlib.network.entanglement import contracted_renyi2, swap_renyi2
from hzlib.network.products import site_products
from hzlib.network.state import subtree_sizes
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.multipoles import expansion
from hzlib.systems.names import quoted, within
from hzlib.systems.terms import read_terms

MOST_SITES_FOR_ALL_PAIRS = 512
_LEAST_SWAPS = 4096
Results = tuple[dict[str, Any], dict[str, np.ndarray]]
"""Columns and arrays, by name."""


def observed(space: GroundSpace, settings: EvaluateSettings, rng: np.random.Generator) -> Results:
    """All that `settings` ask for. What cannot be given is left out, with a warning."""
    row: dict[str, Any] = space.row()
    arrays: dict[str, np.ndarray] = {}
    if settings.renyi2:
        row |= {"renyi2": None, "renyi2_error": None}
    if space.withheld:
        return row | {"warnings": [*row["warnings"], space.withheld]}, arrays
    if settings.observables:
        numbers, arrays = observables(space)
        row |= numbers
        if not space.is_pure:
            row["warnings"].append("Entropies are withheld: a ground space has no mean of them.")
    if settings.pairs:
        pairs = arrays["chosen/pairs"] = np.array(settings.pairs)
        arrays["chosen/correlations"] = space.correlations(pairs)
    try:
        if settings.measure:
            named = operators_of(space.system, settings.measure)
            means = space.expect([products for products, _ in named.values()])
            row["expectations"] = expectations(named, means)
    except HzlibError as error:
        row["warnings"].append(str(error))
    try:
        if settings.renyi2:
            row |= _renyi2(space, settings, rng)
    except HzlibError as error:
        row["warnings"].append(str(error))
    return row, arrays


def observables(space: GroundSpace) -> Results:
    """Spins, correlations, the structure factor and entropies."""
    system, n_sites = space.system, space.system.n_sites
    arrays, fine = {"spin": space.spin()}, n_sites <= MOST_SITES_FOR_ALL_PAIRS
    if fine:
        correlations = arrays["correlations"] = all_correlations(space)
        bonds, total_s2 = correlations[*system.pairs.T], np.einsum("ijaa->", correlations)
    else:
        bonds = space.correlations(system.pairs)
        total_s2 = space.squares(np.ones((1, n_sites))).sum()
    arrays["bond_correlations"] = bonds
    arrays["bond_energies"] = (system.exchange * bonds).sum((1, 2))
    if space.is_pure and space.first.has_tree:
        entropies = space.first.contracted.entropies()
        arrays["entropy/von_neumann"], arrays["entropy/renyi2"] = entropies
        arrays["entropy/sites"] = subtree_sizes(space.first.state.children)
    if space.first.has_tree:
        arrays["tree/children"] = space.first.state.children.copy()
        arrays["tree/bonds"] = np.array(space.first.state.dimensions)
    grid, allowed = structure.wavevectors(system, fine=fine)
    if system.positions is not None and len(grid):
        wavevectors = arrays["structure_factor/wavevectors"] = np.vstack([grid, allowed])
        if fine:
            values = structure.from_correlations(correlations, system.positions, wavevectors)
        elif len(allowed):
            values = structure.from_distances(space.correlations, system.positions, wavevectors)
        else:
            values = structure.from_squares(space.squares, system.positions, grid)
        arrays["structure_factor/values"] = values
    numbers = {
        "exchange_energy": arrays["bond_energies"].sum(),
        "field_energy": (system.field * arrays["spin"]).sum(),
        "total_sz": arrays["spin"][:, 2].sum(),
        "total_s2": total_s2,
    }
    return {name: float(value) for name, value in numbers.items()}, arrays


def all_correlations(space: GroundSpace) -> np.ndarray:
    """Re⟨S_i^a S_j^b⟩ as [i, j, a, b]."""
    first, second = np.triu_indices(n_sites := space.system.n_sites)
    upper = space.correlations(np.column_stack([first, second]))
    result = np.empty((n_sites, n_sites, 3, 3))
    result[first, second], result[second, first] = upper, upper.mT
    return result


def operator_of(system: Hamiltonian, rows: Any) -> tuple[Products, bool]:
    """The sum of rows [coefficient, name, [sites]], and whether it is Hermitian."""
    terms = expansion(read_terms(rows, system.n_sites), system.spins)
    weights = np.array([0, *terms.values()])
    is_hermitian = np.abs(weights.imag).max() <= 1e-12 * np.abs(weights).max()
    return site_products(terms, system.sites), bool(is_hermitian)


def operators_of(
    system: Hamiltonian, measure: Mapping[str, Any]
) -> dict[str, tuple[Products, bool]]:
    named = {}
    for name, rows in measure.items():
        with within(f"`measure` {quoted(name)}"):
            named[name] = operator_of(system, rows)
    return named


def expectations(
    named: Mapping[str, tuple[Products, bool]], means: Sequence[complex]
) -> dict[str, Any]:
    """A number for a Hermitian operator, and [real, imaginary] for any other."""
    both = zip(named.items(), means, strict=True)
    return {name: z.real if real else [z.real, z.imag] for (name, (_, real)), z in both}


def _renyi2(
    space: GroundSpace, settings: EvaluateSettings, rng: np.random.Generator
) -> dict[str, float | None]:
    state, sites = space.pure("`renyi2` is"), settings.renyi2
    entropy = contracted_renyi2(state.tree, state.densities, sites) or swap_renyi2(
        state.tree, sites, max(settings.samples, _LEAST_SWAPS), rng
    )
    if entropy.value is None:
        raise HzlibError(f"`renyi2` is withheld: {entropy.reason}")
    return {"renyi2": entropy.value, "renyi2_error": entropy.error}
