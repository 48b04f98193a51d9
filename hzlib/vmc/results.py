"""What evaluate reports about a projected state. All of it is sampled, and has an error."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Complex

from hzlib.config.evaluation import EvaluateSettings
from hzlib.devices import blas_threads
from hzlib.errors import HzlibError
from hzlib.network.products import Factors
from hzlib.systems.characters import places_in
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spectrum import with_axis
from hzlib.systems.translations import translations_among
from hzlib.vmc.state import ProjectedState, Projection, Sector
from hzlib.vmc.statistics import ratio, unseen_error, variance_columns

LEAST_SAMPLES = 512
_LEAST_EFFECTIVE = 100
_MOST_SITES_WRITTEN_OUT = 24
Results = tuple[dict[str, Any], dict[str, np.ndarray]]
"""Columns and arrays, by name."""


def summary(system: Hamiltonian, state: ProjectedState) -> Results:
    """The columns that replace those of the plain tree, and the sector."""
    projection, scale = state.projection, system.scale
    assert projection.estimate is not None
    found, sector = projection.estimate, projection.sector
    energy = system.offset + scale * found.mean
    error = scale * math.hypot(found.error, unseen_error(found), 1e-14 * system.n_sites)
    row: dict[str, Any] = {
        "energy": energy,
        "energy_error": error,
        "energy_per_site": energy / system.n_sites,
        "energy_per_site_error": error / system.n_sites,
        **variance_columns(system, found, energy),
        "bond_dimension": projection.bond_dimension,
        "tree_energy": state.energy,
        "effective_samples": found.effective_samples,
        "group_order": len(sector.flips) * min(sector.modulus, 2),
        **projection.columns,
        "warnings": [],
    }
    # A subgroup numbers its sectors in another way than `sector` does.
    if np.count_nonzero(~sector.flips) == state.plain.site_permutations:
        row["sector"] = sector.number
    if sector.modulus > 2:
        row["sector_spin"] = system.n_sites / 2 - sector.downs
    if found.effective_samples < _LEAST_EFFECTIVE:
        row["warnings"].append(
            f"The energy rests on {found.effective_samples:.0f} effective samples, so its error is "
            "itself uncertain. Raise `seconds`."
        )
    row["levels"] = [{"energy": energy, **labels(system, projection)}]
    arrays = sector_arrays(sector, projection.rotation) | {
        "symmetry/trials": projection.trials * [1, 1, scale, scale] + [0, 0, system.offset, 0],
        "symmetry/history": projection.history * [1, scale] + [0, system.offset],
    }
    return row, arrays


def sector_arrays(sector: Sector, rotation: np.ndarray) -> dict[str, np.ndarray]:
    own = {} if sector.factor is None else {"symmetry/factor": sector.factor}
    return own | {
        "symmetry/rotation": rotation,
        "symmetry/permutations": sector.permutations.astype(np.int16),
        "symmetry/flips": sector.flips,
        "symmetry/characters": sector.characters,
    }


def sector_labels(system: Hamiltonian, sector: Sector) -> dict[str, Any]:
    """Those of sz, parity and momentum that the sector fixes, in its own frame."""
    found: dict[str, Any] = {}
    if sector.modulus > 2:
        found["sz"] = system.n_sites / 2 - sector.downs
    elif sector.modulus == 2:
        found["parity"] = 1 - 2 * sector.downs
    group = sector.permutations[~sector.flips]
    if shifts := translations_among(system, group):
        phases = sector.characters[places_in(group, shifts.permutations)]
        found["momentum"] = shifts.momenta[
            (shifts.characters @ phases.conj()).real.argmax()
        ].tolist()
    return found


def labels(system: Hamiltonian, projection: Projection) -> dict[str, Any]:
    return with_axis(sector_labels(system, projection.sector), projection.rotation)


def means(
    system: Hamiltonian,
    projection: Projection,
    operators: Sequence[Sequence[tuple[complex, Factors]]],
    samples: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each operator, and its error."""
    from hzlib.vmc.products import sampled_means

    samples = max(samples, LEAST_SAMPLES)
    return sampled_means(_sampler(system, projection), projection, operators, samples, rng)


def to_vector(system: Hamiltonian, projection: Projection) -> np.ndarray:
    if system.n_sites > _MOST_SITES_WRITTEN_OUT:
        raise HzlibError(
            f"{system.tag}: a projected state is written out for up to {_MOST_SITES_WRITTEN_OUT} "
            "sites. Measure it with `expect`."
        )
    from hzlib.vmc.products import projected_vector

    return projected_vector(projection)


def chain_energies(
    system: Hamiltonian, projection: Projection, samples: int, rng: np.random.Generator
) -> Complex[np.ndarray, "steps chains"]:
    """Local energies of (H − offset) / scale."""
    from hzlib.vmc import chains

    return chains.chain_energies(_sampler(system, projection), projection, samples, rng)


def observed(
    system: Hamiltonian,
    projection: Projection,
    settings: EvaluateSettings,
    rng: np.random.Generator,
) -> Results:
    """Under the names of the contracted observables, each with its `_error`."""
    from hzlib.network import structure
    from hzlib.vmc.observables import binned, over_partners

    sampler = _sampler(system, projection)
    weights, spin, correlations = binned(
        sampler, projection, max(settings.samples, LEAST_SAMPLES), rng
    )
    spin, correlations = over_partners(system, projection, spin, correlations)
    bonds = correlations[:, *system.pairs.T]
    bond_energies = (system.exchange * bonds).sum((2, 3))
    sums = {
        "spin": spin,
        "correlations": correlations,
        "bond_correlations": bonds,
        "bond_energies": bond_energies,
        "exchange_energy": bond_energies.sum(1),
        "field_energy": (system.field * spin).sum((1, 2)),
        "total_sz": spin[:, :, 2].sum(1),
        "total_s2": np.einsum("nijaa->n", correlations),
    }
    row: dict[str, Any] = {}
    arrays: dict[str, np.ndarray] = {}
    grid = np.vstack(structure.wavevectors(system, fine=True))
    if system.positions is not None and len(grid):
        values = [structure.from_correlations(one, system.positions, grid) for one in correlations]
        sums["structure_factor/values"] = np.array(values)
        arrays["structure_factor/wavevectors"] = grid
    if not settings.observables:
        sums, arrays = {}, {}
    if settings.pairs:
        pairs = arrays["chosen/pairs"] = np.array(settings.pairs)
        sums["chosen/correlations"] = correlations[:, *pairs.T]
    for name, parts in sums.items():
        for key, value in zip((name, f"{name}_error"), ratio(parts, weights), strict=True):
            if value.ndim:
                arrays[key] = value
            else:
                row[key] = float(value)
    return row, arrays


def _sampler(system: Hamiltonian, projection: Projection) -> Any:
    from hzlib.vmc.sampler import local_mesh, sampler_for

    own = in_frame(system.normalised(), projection.rotation)
    return sampler_for(own, projection, local_mesh(blas_threads()))
