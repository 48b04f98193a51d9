"""QuSpin's lowest energy over some sectors. Run by benchmarks.levels, in QuSpin's environment."""

import json
import sys

import numpy as np
from quspin.basis import spin_basis_general
from quspin.operators import hamiltonian


def main() -> None:
    task, lowest = json.load(sys.stdin), np.inf
    n_sites, bonds = task["n_sites"], task["bonds"]
    halves = [[coupling / 2, i, j] for coupling, i, j in bonds]
    terms = [["zz", bonds], ["+-", halves], ["-+", halves]]
    unchecked = {"check_symm": False, "check_herm": False, "check_pcon": False}
    for sector in task["sectors"]:
        maps = {f"g{k}": (np.array(sites), q) for k, (sites, q) in enumerate(sector["maps"])}
        basis = spin_basis_general(n_sites, Nup=n_sites // 2, pauli=0, **maps)
        dtype = np.float64 if sector["real"] else np.complex128
        matrix = hamiltonian(terms, [], basis=basis, dtype=dtype, **unchecked)
        lowest = min(lowest, matrix.eigsh(k=1, which="SA", tol=1e-10, return_eigenvectors=False)[0])
    print(json.dumps({"energy": float(lowest)}))


if __name__ == "__main__":
    main()
