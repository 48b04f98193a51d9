"""The family's step, its checkpoints, and what is measured on its model."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hzlib
from hzlib.config.training import FamilySettings
from hzlib.errors import HzlibError
from hzlib.family.budget import Machine
from hzlib.family.points import measured
from hzlib.family.starts import start_of
from hzlib.store.families import load_trained, save_family
from tests.dense import dense_matrix
from tests.family.cases import family, random_model, trained, trainer_on
from tests.family.exact import ground_state, heisenberg_matrix, model_vector, susceptibility

SAMPLE = Path(__file__).parents[1] / "samples" / "family-1.eqx"


@pytest.fixture(scope="module")
def trainer():
    return trainer_on(1, random_model())


def test_ten_steps_and_ten_more_equal_twenty(trainer, tmp_path):
    whole = trained(trainer, tmp_path / "whole", 20)
    half = trained(trainer, tmp_path / "parts", 10)
    resumed = trained(trainer, tmp_path / "parts", 20)
    assert all(map(np.array_equal, whole.tensors, resumed.tensors))
    assert np.array_equal(whole.factors, resumed.factors) and whole.factors[:, 0, 1].all()
    assert not np.array_equal(half.tensors[0], whole.tensors[0])
    with (tmp_path / "parts" / "metrics.csv").open() as file:
        assert [int(row["step"]) for row in csv.DictReader(file)] == np.repeat(
            range(20), 3
        ).tolist()


def test_training_finds_the_ground_states_between_the_anchors(trainer, tmp_path):
    model = trained(trainer, tmp_path, 400)
    for place in np.array([[-1], [-0.4], [0.5]]):
        exact = ground_state(model.layout.sweep.at(place))[0]
        assert 0 <= model_vector(model, place, 0)[1] - exact < 1e-3 * abs(exact)
    columns = model.tensors[0].mT @ model.tensors[0]
    assert columns == pytest.approx(np.broadcast_to(np.eye(6), columns.shape), abs=0.02)


@pytest.mark.slow
def test_one_and_two_devices_agree(trainer, tmp_path):
    # Three anchors of seven samples divide evenly in neither way.
    one = trained(trainer, tmp_path / "one", 6)
    trained(trainer, tmp_path / "two", 2)
    two = trained(trainer_on(2, random_model()), tmp_path / "two", 6)
    for first, second in zip((*one.tensors, one.factors), (*two.tensors, two.factors), strict=True):
        assert first == pytest.approx(second, abs=1e-4)


@pytest.mark.slow
def test_a_point_has_the_numbers_of_the_model_s_dense_vector():
    model = random_model(spread=0.3, samples=2**15)
    system = hzlib.hamiltonian("chain:8,periodic,J2=0.3")
    found, place, step = measured(model, system, 0), model.layout.sweep.place_of(system), 1e-3
    below, (vector, energy), above = (model_vector(model, place + k * step, 0) for k in (-1, 0, 1))
    step *= 2 * model.layout.sweep.half_widths[0]
    first, second = np.triu_indices(8, 1)
    peaks = []
    for q in np.arange(5) * np.pi / 4:
        exchange = np.multiply.outer(np.cos(q * (first - second)) / 4, np.eye(3))
        wave = type(system)(8, np.c_[first, second], exchange, np.zeros((8, 3)), 0.75)
        peaks.append(vector @ heisenberg_matrix(wave, 4)[1] @ vector)
    expected = {
        "energy_derivative": (above[1] - below[1]) / step,
        "fidelity_susceptibility": susceptibility(below[0], above[0], step),
        "structure_factor_peak": max(peaks),
    }
    assert abs(found.estimate.mean - energy / system.scale) < 4 * found.estimate.error
    for name, value in expected.items():
        assert abs(found.columns[name] - value) < 4 * found.columns[f"{name}_error"] < abs(value)
    assert float(found.columns["peak_wavevector"]) == np.argmax(peaks) / 4


@pytest.mark.slow
def test_a_4x4_family_follows_the_ground_state_across_a_level_crossing(tmp_path):
    spec = "square:4x4,periodic,h=0.68,J2={}"
    settings = FamilySettings(seconds=60, bond_dimension=16)
    start = start_of(*family(spec.format("0.1,0.45")), settings, Machine(1, False), 0)
    model = trained(trainer_on(1, start.model, 24), tmp_path, 500)
    # Enough samples that the errors are a small part of the 15% asked of χ_F.
    model = replace(model, layout=replace(model.layout, samples=2**12))
    save_family(model, path := tmp_path / "model.eqx")
    sweep = model.layout.sweep
    anchor, sectors = sweep.values(model.layout.anchors[1])["J2"], []
    for value in 0.1, anchor, 0.37, 0.42:
        system, beside = (hzlib.hamiltonian(spec.format(value + step)) for step in (0, 1e-3))
        (exact, vector), downs = min(
            ((ground_state(system, downs), downs) for downs in (8, 9)), key=lambda one: one[0][0]
        )
        row = hzlib.prepare(system, path).summary()
        sectors.append(downs)
        assert (row["method"], row["sector_spin"]) == ("family", 8 - downs)
        assert -4 * row["energy_error"] < row["energy"] - exact < 1e-3 * abs(exact)
        moved, dense = ground_state(beside, downs)
        slope = (moved - exact) / 1e-3
        assert (
            abs(row["energy_derivative"] - slope) < 4 * row["energy_derivative_error"] < slope / 8
        )
        expected, places = (
            susceptibility(vector, dense, 1e-3),
            map(sweep.place_of, (system, beside)),
        )
        own = [model_vector(model, place, row["branch"])[0] for place in places]
        found, error = row["fidelity_susceptibility"], row["fidelity_susceptibility_error"]
        assert found == pytest.approx(expected, rel=0.15)
        assert abs(found - susceptibility(*own, 1e-3)) < 3 * error < 0.15 * expected
    assert sectors == [9, 9, 8, 8]


def test_a_model_file_of_version_1_opens_and_a_damaged_one_is_refused(tmp_path):
    model, path = load_trained(SAMPLE), tmp_path / "model.eqx"
    place = model.layout.sweep.place_of(system := hzlib.hamiltonian("chain:8,periodic,J2=0.3"))
    assert model_vector(model, place, 0)[1] == pytest.approx(ground_state(system)[0], rel=1e-3)
    for damaged in SAMPLE.read_bytes()[:-4], SAMPLE.read_bytes().replace(b"0.4", b"0.5", 1):
        path.write_bytes(damaged)
        with pytest.raises(HzlibError, match="checksum"):
            load_trained(path)


@pytest.mark.slow
def test_two_couplings_of_a_complex_hamiltonian_are_learnt_and_a_point_is_refined(tmp_path):
    spec = "chain:8,periodic,J2={},Dz={}"
    settings = FamilySettings(seconds=1, bond_dimension=6)
    start = start_of(*family(spec.format("0.1,0.2", "0.2,0.3")), settings, Machine(1, False), 0)
    model = trained(trainer_on(1, start.model, 4), tmp_path, 150)
    save_family(model, path := tmp_path / "model.eqx")
    system = hzlib.hamiltonian(spec.format(0.13, 0.27))
    exact, *beside = (
        np.linalg.eigvalsh(dense_matrix(hzlib.hamiltonian(spec.format(*at))))[0]
        for at in [(0.13, 0.27), (0.131, 0.27), (0.13, 0.271)]
    )
    row = hzlib.prepare(system, path).summary()
    assert np.iscomplexobj(model.tensors[0])
    assert -4 * row["energy_error"] < row["energy"] - exact < 1e-3 * abs(exact)
    for name, energy in zip(("J2", "Dz"), beside, strict=True):
        slope, error = (row[f"energy_derivative_{name}{end}"] for end in ("", "_error"))
        assert abs(slope - (energy - exact) / 1e-3) < 4 * error < 0.2
    refined = hzlib.solve(system, model=path, max_sweeps=4, seconds=1e4).summary()
    assert refined["method"] == "family" and refined["variance"] < row["variance"]
