import numpy as np
import pytest

from hzlib.dmrg.lbfgs import couplings_of, energy_and_gradients
from hzlib.dmrg.problem import pose
from hzlib.dmrg.tangent import Polar, with_matrices
from hzlib.ed.exact import lowest_energies
from hzlib.network.state import random_tree
from tests.dense import dense_energy, random_shape, random_system
from tests.dmrg.cases import chain, solved


@pytest.mark.parametrize("real", [False, True])
def test_the_gradient_through_the_polar_factor_is_the_dense_energys_slope(real):
    rng = np.random.default_rng(0)
    problem = pose(chain(6, (1, 0.5, 2), (0.3, 0, 1), True) if real else random_system(6, rng))
    system, tree = problem.system, random_tree(random_shape(6, rng), 3, rng, real=real)
    maps = couplings_of(problem, tree)
    for node, tensor in enumerate(tree.tensors):
        draws = rng.normal(size=(2, tensor.size // tensor.shape[2], tensor.shape[2], 2))
        matrix, step = draws @ ([1, 0] if real else [1, 1j])
        behind, here, ahead = (
            with_matrices(tree, {node: Polar(matrix + length * step).isometry})
            for length in (-1e-5, 0, 1e-5)
        )
        energy, gradients = energy_and_gradients(problem, maps, here)
        slope = 2 * np.vdot(Polar(matrix).pulled_back(gradients[node]), step).real
        assert energy == pytest.approx(dense_energy(system, here))
        difference = dense_energy(system, ahead) - dense_energy(system, behind)
        assert slope == pytest.approx(difference / 2e-5, abs=1e-7)


@pytest.mark.parametrize(
    "system",
    [chain(2), random_system(7, np.random.default_rng(1)), chain(10, periodic=True).in_sector(1)],
    ids=["dimer", "complex", "sector"],
)
def test_lbfgs_reaches_the_ground_state(system):
    state = solved(system, method="lbfgs")
    assert state.energy == pytest.approx(lowest_energies(system)[0], rel=1e-7)
    assert state.method == "lbfgs" and state.converged


@pytest.mark.slow
def test_vmc_approaches_the_ground_state_from_above():
    system = random_system(5, np.random.default_rng(2))
    state, exact = solved(system, method="vmc", max_sweeps=2), lowest_energies(system)[0]
    assert state.energy == pytest.approx(dense_energy(system, state.tree))
    assert -1e-12 < state.energy - exact < 1e-3 * abs(exact)
