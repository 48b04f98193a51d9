"""Systems in HDF5."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from hzlib.config.pool import PoolSettings
from hzlib.errors import HzlibError
from hzlib.store.pool import write_pool
from hzlib.store.systems import read_systems, record_of, save_systems
from hzlib.systems.load import load_systems, rebuilt
from tests.dense import dense_matrix, random_any_system

SAMPLES = Path(__file__).parents[1] / "samples"


def test_spins_terms_and_geometry_survive_saving(tmp_path):
    rng = np.random.default_rng(0)
    mixed = random_any_system([1, 0.5, 1.5, 0.5], rng)
    systems = [dataclasses.replace(mixed, g=rng.normal(size=(4, 3, 3)))]
    systems += load_systems(["square:3x3,periodic=y,J=1,2"])
    save_systems(tmp_path / "systems.h5", systems)
    table = read_systems(tmp_path / "systems.h5")
    for system, again in zip(systems, table, strict=True):
        assert (again.fingerprint, record_of(again)) == (system.fingerprint, record_of(system))
    assert rebuilt(table[1], {"J": 2}).fingerprint == systems[2].fingerprint
    assert table[1].torus.tolist() == [[0, 3]]


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens(version):
    table = read_systems(SAMPLES / f"systems-{version}.h5")
    assert len(table) == version
    for system in table:
        assert np.linalg.eigvalsh(dense_matrix(system))[0] == pytest.approx(system.reference.energy)


def test_a_pool_refuses_what_the_network_cannot_learn(tmp_path):
    included = load_systems([{"n_sites": 2, "spin": 1, "exchange": [[0, 1, 1]], "tag": "dimer"}])
    with pytest.raises(HzlibError, match="pool.include, dimer: the network"):
        write_pool(tmp_path, PoolSettings(size=0), seed=0, included=included)
