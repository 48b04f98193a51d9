"""Ground states that are known to be unique, however small the gap above them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hzlib.systems.conserved import Conserved, in_frame
from hzlib.systems.hamiltonian import Hamiltonian


def ground_labels(system: Hamiltonian, found: Conserved) -> dict[str, float] | None:
    """The `total_spin` or `parity` of the one lowest multiplet or state, where that is proved."""
    if system.terms or system.single_ion.any() or system.sz is not None:
        return None
    if found.group == "SU(2)" and not found.zeeman:
        return _lieb_mattis(system)
    return _transverse_ising(in_frame(system, found.rotation)) if found.group == "Z2" else None


def _lieb_mattis(system: Hamiltonian) -> dict[str, float] | None:
    """S = |S_A − S_B|, if J > 0 between two sublattices and J < 0 within them.

    Lieb and Mattis, J. Math. Phys. 3, 749. They exist if the graph's double cover has two parts.
    """
    n_sites, couplings = system.n_sites, system.exchange[:, 2, 2]
    first, second = system.pairs[couplings != 0].T
    second = second + n_sites * (couplings[couplings != 0] > 0)
    ends = np.append(first, first + n_sites), np.append(second, second + n_sites) % (2 * n_sites)
    cover = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(2 * n_sites,) * 2)
    count, parts = connected_components(cover, directed=False)
    if count != 2 or parts[0] == parts[n_sites]:
        return None
    return {"total_spin": abs(float(system.spins @ (1 - 2 * parts[:n_sites])))}


def _transverse_ising(system: Hamiltonian) -> dict[str, float] | None:
    """With one Ising axis and a field across it on every site, Perron–Frobenius applies.

    The state then overlaps that which the fields alone would give, and has its parity.
    """
    fields, sizes = system.field[:, 2], np.abs(system.exchange).max(axis=(1, 2), initial=0)
    directions = system.exchange[sizes > 0] / sizes[sizes > 0, None, None]
    stacked = np.concatenate([directions, directions.mT]).reshape(-1, 3)
    if not len(stacked) or not fields.all() or np.abs(stacked[:, 2]).max() > 1e-12:
        return None
    if np.linalg.matrix_rank(stacked, rtol=1e-12) > 1:
        return None
    return {"parity": 1 - 2 * (round(2 * system.spins[fields > 0].sum()) % 2)}
