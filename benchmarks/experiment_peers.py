"""QuSpin and TeNPy on the work of benchmarks/experiments.py. Imports nothing of hzlib.

python experiment_peers.py NAME 'JSON of its arguments' prints its results as JSON.
"""

import json
import sys
import time
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline


def lanczos(n_sites: int, pairs: list, steps: int, vectors: int) -> dict[str, Any]:
    """In the sectors S_z ≥ 0, each as a sparse matrix in single precision."""
    from quspin.basis import spin_basis_general
    from quspin.operators import hamiltonian
    from quspin.tools.lanczos import lanczos_iter

    rng, recurring = np.random.default_rng(0), 0.0
    terms = [
        [name, [[J, i, j] for i, j in pairs]] for name, J in (("zz", 1), ("+-", 0.5), ("-+", 0.5))
    ]
    unchecked = dict.fromkeys(("check_symm", "check_herm", "check_pcon"), False)
    for ups in range(n_sites // 2 + 1):
        basis = spin_basis_general(n_sites, Nup=ups, pauli=0)
        matrix = hamiltonian(terms, [], basis=basis, dtype=np.float32, **unchecked)
        began = time.process_time()
        for _ in range(vectors if basis.Ns > steps else 0):
            start = rng.choice(np.float32([-1, 1]), basis.Ns) / np.float32(basis.Ns**0.5)
            # With no second pass for the basis: H and S_z need only the Ritz values and weights.
            lanczos_iter(matrix, start, steps, return_vec_iter=False)
        recurring += time.process_time() - began
    return {"seconds_for_a_vector": recurring / vectors}


def _chain(n_sites: int) -> Any:
    from tenpy.models.spins import SpinChain

    return SpinChain({"L": n_sites, "S": 0.5, "bc_MPS": "finite", "conserve": "Sz"})


def purification(n_sites: int, temperatures: list, step: float, smallest: float) -> dict[str, Any]:
    """TEBD of second order in steps `step` of β, keeping Schmidt values above `smallest`."""
    from tenpy.algorithms.purification import PurificationTEBD
    from tenpy.models.model import CouplingModel
    from tenpy.networks.purification_mps import PurificationMPS

    model, betas = _chain(n_sites), 1 / np.array(temperatures)
    pairs = CouplingModel(model.lat)
    pairs.add_exponentially_decaying_coupling(2.0, 1.0, "Sz", "Sz")
    square = pairs.calc_H_MPO()
    state = PurificationMPS.from_infiniteT(model.lat.mps_sites(), bc="finite")
    options = {"trunc_params": {"chi_max": 400, "svd_min": smallest}, "dt": step / 2, "order": 2}
    engine = PurificationTEBD(state, model, options)
    grid, energies, squares = step * np.arange(round(betas.max() / step) + 2), [0.0], {}
    for beta in grid[1:]:
        engine.run_imaginary(step / 2)
        energies.append(np.sum(model.bond_energies(state)))
        if np.isclose(betas, beta).any():
            squares[round(beta / step)] = square.expectation_value(state).real + n_sites / 4
    return {
        "specific_heat": -(betas**2) * make_interp_spline(grid, energies, 5)(betas, 1) / n_sites,
        "susceptibility": [beta * squares[round(beta / step)] / n_sites for beta in betas],
    }


def evolution(
    n_sites: int, omega: list, broadening: float, step: float, smallest: float
) -> dict[str, Any]:
    """S^zz(π, ω), by fourth-order TEBD, to half the time since all is real."""
    from tenpy.algorithms import dmrg, tebd
    from tenpy.models.model import CouplingModel
    from tenpy.networks.mps import MPS

    model = _chain(n_sites)
    state = MPS.from_product_state(
        model.lat.mps_sites(), ["up", "down"] * (n_sites // 2), unit_cell_width=n_sites
    )
    truncation = {"chi_max": 400, "svd_min": smallest}
    energy = dmrg.run(
        state, model, {"trunc_params": dict(truncation), "max_E_err": 1e-6, "max_S_err": 1e-2}
    )["E"]
    staggered = CouplingModel(model.lat)
    staggered.add_onsite((-1.0) ** np.arange(n_sites), 0, "Sz")
    staggered.calc_H_MPO().apply(
        state, {"compression_method": "SVD", "trunc_params": dict(truncation)}
    )
    weight, state.norm = state.norm**2, 1.0
    options = {"dt": step, "order": 4, "N_steps": round(1 / step), "max_delta_t": 2}
    engine = tebd.TEBDEngine(state, model, options | {"trunc_params": truncation})
    values, bra = [1.0], state.copy()
    for _ in range(int(np.ceil(3.3 / broadening / 2))):
        engine.run()
        values.append(bra.overlap(state))
        bra = state.copy()
        bra._B = [tensor.complex_conj() for tensor in bra._B]
        values.append(bra.overlap(state))
    times = np.arange(len(values))
    windowed = np.array(values) * np.exp(1j * energy * times - (broadening * times) ** 2 / 2)
    windowed[0] /= 2
    return {"zz": weight / n_sites / np.pi * (np.exp(1j * np.outer(omega, times)) @ windowed).real}


if __name__ == "__main__":
    found = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    print(json.dumps(found | {"seconds": time.process_time()}, default=np.ndarray.tolist))
