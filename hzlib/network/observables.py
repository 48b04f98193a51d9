"""Every contracted observable of one state, under the names that results.h5 gives them."""

import numpy as np
from jaxtyping import Float

from hzlib.network.correlations import (
    Densities,
    all_correlations,
    collective_squares,
    pair_correlations,
    spins,
)
from hzlib.network.entanglement import cut_entropies
from hzlib.network.state import Tree, subtree_sizes
from hzlib.systems.hamiltonian import Hamiltonian

MOST_SITES_FOR_ALL_PAIRS = 512


def observables(
    system: Hamiltonian, tree: Tree, densities: Densities
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Numbers and arrays, in the input's site order, frame and units, of a tree of isometries."""
    arrays = {"spin": spins(tree, densities)}
    if system.n_sites <= MOST_SITES_FOR_ALL_PAIRS:
        correlations = arrays["correlations"] = all_correlations(tree, densities)
        bonds = correlations[*system.pairs.T]
        total_s2 = np.einsum("ijaa->", correlations)
    else:
        bonds = pair_correlations(tree, densities, system.pairs)
        total_s2 = collective_squares(tree, densities, np.ones((1, system.n_sites))).sum()
    arrays["bond_correlations"] = bonds
    arrays["bond_energies"] = (system.exchange * bonds).sum((1, 2))
    arrays["entropy/von_neumann"], arrays["entropy/renyi2"] = cut_entropies(densities)
    arrays["entropy/sites"] = subtree_sizes(tree.children)
    if system.positions is not None:
        arrays |= _structure_factor(system.positions, tree, densities, arrays.get("correlations"))
    numbers = {
        "exchange_energy": arrays["bond_energies"].sum(),
        "field_energy": (system.field * arrays["spin"]).sum(),
        "total_sz": arrays["spin"][:, 2].sum(),
        "total_s2": total_s2,
    }
    return {name: float(value) for name, value in numbers.items()}, arrays


def _structure_factor(
    positions: Float[np.ndarray, "sites space"],
    tree: Tree,
    densities: Densities,
    correlations: Float[np.ndarray, "sites sites 3 3"] | None,
) -> dict[str, np.ndarray]:
    # scipy.spatial takes a tenth of a second to import.
    from hzlib.network import structure

    grid = structure.wavevectors(positions, fine=correlations is not None)
    if not len(grid):
        return {}
    phases = grid @ (positions - positions[0]).T
    if correlations is None:
        values = structure.contracted(tree, densities, phases)
    else:
        values = structure.from_correlations(correlations, phases)
    return {"structure_factor/wavevectors": grid, "structure_factor/values": values}
