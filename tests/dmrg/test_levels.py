import numpy as np
import pytest

from hzlib.ed.exact import lowest_energies
from hzlib.errors import HzlibError
from tests.dense import dense_energy, dense_matrix, dense_vector, random_system
from tests.dmrg.cases import chain, free_fermions, solved


@pytest.mark.parametrize("n_sites, count", [(1, 2), (2, 4), (7, 5)])
def test_the_lowest_levels_are_the_dense_ones(n_sites, count):
    system = random_system(n_sites, np.random.default_rng(n_sites), density=1)
    state, exact = solved(system, states=count), np.linalg.eigvalsh(dense_matrix(system))[:count]
    trees = state.tree, *state.excited
    assert state.energies == pytest.approx(exact, abs=1e-9)
    assert [dense_energy(system, tree) for tree in trees] == pytest.approx(exact, abs=1e-9)
    vectors = np.array([dense_vector(tree) for tree in trees])
    assert np.allclose(vectors.conj() @ vectors.T, np.eye(count), atol=1e-6)
    assert state.degeneracy == 1 and state.converged


@pytest.mark.parametrize("count", [2, 4, 5])
def test_the_triangle_is_fourfold_degenerate_however_many_levels_are_asked_for(count):
    state = solved(chain(3, periodic=True), states=count)
    assert state.degeneracy == 4
    assert state.energies == pytest.approx([-0.75, -0.75, -0.75, -0.75, 0.75][:count])


def test_a_count_that_is_cut_short_is_a_lower_bound():
    state = solved(chain(5, (0, 0, 0)), states=2)
    assert state.degeneracy < 32 and "at least" in state.warnings[0]


def test_levels_within_a_sector():
    system = chain(10, (1, 1, 0.4), periodic=True).in_sector(2)
    assert solved(system, states=4).energies == pytest.approx(lowest_energies(system, 4), abs=1e-9)


@pytest.mark.parametrize("jy, hz, degeneracy", [(0, 0.7, 1), (0, 0.1, 2), (1, 0.3, 1)])
@pytest.mark.slow
def test_the_gaps_of_a_long_chain_are_its_lowest_modes(jy, hz, degeneracy):
    system, modes = free_fermions(26, 1, jy, hz)
    state = solved(system, states=3)
    assert state.energies == pytest.approx(2 * np.append(0, modes[:-3:-1]) - modes.sum(), rel=1e-7)
    assert state.degeneracy == degeneracy and state.converged


def test_more_levels_than_states_are_refused():
    with pytest.raises(HzlibError, match="only 4 states"):
        solved(chain(2), states=5)
