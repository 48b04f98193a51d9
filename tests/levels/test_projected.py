"""The sampled search over sectors, on systems that diagonalisation would otherwise take."""

import numpy as np
import pytest

import hzlib
from hzlib.solver import projection
from hzlib.vmc.group import symmetries_of
from tests.dense import dense_matrix, terms_matrix

approx = pytest.approx
BUDGET = {"symmetry": True, "max_sweeps": 4, "seconds": 6000}


@pytest.mark.parametrize("spec", ["square:3x3,periodic,J2=0.3", "chain:7,periodic,Dz=0.2"])
def test_the_sectors_of_the_group_and_its_subgroups_hold_every_level(spec):
    system = hzlib.hamiltonian(spec)
    symmetries, n_sites, found = symmetries_of(system), system.n_sites, []
    bits = np.indices([2] * n_sites).reshape(n_sites, -1).T
    bits = bits[bits.sum(axis=1) == 3]
    codes = bits @ 2 ** np.arange(n_sites)[::-1]
    matrix = dense_matrix(system)[codes][:, codes]
    for sector in [*symmetries.sectors(3), *(one for one, _ in symmetries.partial_sectors(3))]:
        images = bits[:, sector.permutations] @ 2 ** np.arange(n_sites)[::-1]
        projector = ((images[..., None] == codes) * sector.characters.conj()[:, None]).mean(axis=1)
        weights, vectors = np.linalg.eigh(projector)
        basis = vectors[:, weights > 0.5]
        found += list(np.linalg.eigvalsh(basis.conj().T @ matrix @ basis))
    assert np.abs(np.linalg.eigvalsh(matrix)[:, None] - found).min(axis=1).max() < 1e-10


def test_a_numbered_sector_is_diagonalised_with_the_number_that_a_search_reports():
    lowest = hzlib.solve("chain:6,periodic", symmetry=True).summary()
    rows = [
        hzlib.solve("chain:6,periodic", symmetry=True, sector=k).summary()
        for k in (0, lowest["sector"])
    ]
    assert rows[1]["energy"] == approx(lowest["energy"]) and rows[0]["energy"] > lowest["energy"]
    assert [row["levels"][0]["momentum"] for row in rows] == [[0], [1]]


@pytest.mark.slow
def test_a_momentum_is_found_far_from_the_ground_states_sz(monkeypatch):
    """The ground state is polarised, and the lowest state at π is a bound state of magnons."""
    monkeypatch.setattr(projection, "cheap_diagonalisation", lambda *_: None)
    state = hzlib.solve("chain:8,periodic,xxz,J=-1,delta=2", momentum=1, **BUDGET)
    assert state.energy == approx(-2.237756, rel=0.01) and state.labels["momentum"] == [1]
    assert abs(state.labels["sz"]) < 3


@pytest.mark.slow
def test_an_odd_ring_is_projected_on_its_momentum_and_measured_by_sampling():
    state = hzlib.solve("chain:7,periodic", max_bond=3, **BUDGET)
    assert state.energy == approx(np.linalg.eigvalsh(dense_matrix(state.system))[0], abs=5e-3)
    assert abs(state.labels["momentum"][0]) == approx(4 / 7) and not state.spin().any()
    vector, rows = (
        state.to_vector(),
        [[1, "chirality", [0, 1, 2]], [1, "xx", [0, 3]], [1, "z", [2]]],
    )
    mean, error = state.expect(rows, error=True)
    assert abs(mean - np.vdot(vector, terms_matrix([0.5] * 7, rows) @ vector)) < 4 * error < 0.1
    matrix, errors = state.density_matrix([0, 1], error=True)
    halves = vector.reshape(4, -1)
    assert (np.abs(matrix - halves @ halves.conj().T) <= 4 * errors + 1e-6).all()
    assert state.summary(measure={"a": rows})["expectations_error"]["a"] > 0
