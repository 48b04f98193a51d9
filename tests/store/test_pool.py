import json
import shutil
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest

from hzlib.config.pool import PoolSettings
from hzlib.ed.exact import lowest_energies
from hzlib.errors import HzlibError
from hzlib.store import pool_reader
from hzlib.store.manifest import Generator, read_manifest
from hzlib.store.pool import generated_system, read_shard, write_pool, write_shard
from hzlib.store.pool_reader import PoolReader
from hzlib.systems.hamiltonian import Hamiltonian

SETTINGS = PoolSettings(size=23, shard_size=5, min_sites=3, max_sites=6)
SAMPLE = Path(__file__).parents[1] / "samples" / "pool-1"


def changed(**values):
    return SETTINGS.model_copy(update=values)


def dimers(count):
    return [
        Hamiltonian(2, [[0, 1]], [(k + 1) * np.eye(3)], np.zeros((2, 3)), tag=f"mine-{k}")
        for k in range(count)
    ]


def draws(folder, count, *, seed=0, batch=1):
    with PoolReader(folder, seed, batch) as reader:
        return [draw for step in range(count // batch) for draw in reader.batch(step)]


def identities(some):
    return [(draw.index, draw.system.tag, draw.augmented.fingerprint) for draw in some]


def inodes(folder):
    return {path.name: path.stat().st_ino for path in folder.glob("shard-*")}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    write_pool(folder, SETTINGS, seed=7, included=dimers(4))
    return folder


@pytest.fixture
def copy(pool, tmp_path):
    return Path(shutil.copytree(pool, tmp_path / "pool"))


def test_a_shard_written_alone_is_the_one_in_the_pool(pool, tmp_path):
    write_shard(tmp_path, Generator.of(changed(size=1000), 7), "00003", 5)
    alone, within = (read_shard(folder / "shard-00003.h5") for folder in (tmp_path, pool))
    assert [one.fingerprint for one in alone] == [one.fingerprint for one in within]


def test_another_seed_gives_other_systems():
    settings = changed(families=("general",))
    systems = [generated_system(Generator.of(settings, s), k) for s in (0, 1) for k in (0, 1)]
    assert len({system.fingerprint for system in systems}) == 4


def test_the_pool_keeps_to_its_families_and_sizes(tmp_path):
    write_pool(tmp_path, changed(size=40, families=("ladder", "maxcut")), seed=0)
    systems = [draw.system for draw in draws(tmp_path, 40)]
    assert Counter(system.category for system in systems) == {"ladder": 20, "maxcut": 20}
    assert {system.n_sites for system in systems} == {3, 4, 5, 6}


def test_a_stopped_build_keeps_its_valid_shards(pool, copy):
    (copy / "manifest.json").unlink()
    (copy / "shard-00004.h5").unlink()
    (copy / "shard-00001.h5").write_bytes(b"cut short")
    before = inodes(copy)
    with pytest.raises(HzlibError, match="not a complete pool"):
        PoolReader(copy, 0, 1)
    write_pool(copy, SETTINGS, seed=7, included=dimers(4))
    assert all(inodes(copy)[f"shard-0000{k}.h5"] == before[f"shard-0000{k}.h5"] for k in (0, 2, 3))
    assert read_manifest(copy) == read_manifest(pool)


def test_a_larger_pool_keeps_its_full_shards(copy):
    before = inodes(copy)
    write_pool(copy, changed(size=28), seed=7)
    rewritten = {name for name, inode in inodes(copy).items() if before.get(name) != inode}
    assert rewritten == {"shard-00004.h5", "shard-00005.h5"}
    assert len(PoolReader(copy, 0, 1)) == 28


def test_another_generator_is_refused_by_name_unless_forced(pool, copy):
    with pytest.raises(HzlibError, match=r"max_sites is 6 there and 9 here.*pool\.force"):
        write_pool(copy, changed(max_sites=9), seed=7, included=dimers(4))
    assert read_manifest(copy) == read_manifest(pool)
    write_pool(copy, changed(max_sites=9, force=True), seed=7, included=dimers(4))
    assert read_manifest(copy) == read_manifest(pool)


def test_another_schema_is_refused_even_when_forced(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(HzlibError, match="format version 2"):
        PoolReader(copy, 0, 1)
    with pytest.raises(HzlibError, match="format version 2"):
        write_pool(copy, changed(force=True), seed=7)


def test_an_empty_pool_is_refused(tmp_path):
    with pytest.raises(HzlibError, match="pool.size"):
        write_pool(tmp_path, changed(size=0), seed=0)


@pytest.mark.parametrize("batch", [2, 9])
def test_the_batch_size_does_not_change_what_is_at_a_position(pool, batch):
    assert identities(draws(pool, 72, batch=batch)) == identities(draws(pool, 72))


def test_a_reader_can_start_at_any_step(pool):
    whole = identities(draws(pool, 80))
    with PoolReader(pool, 0, 1) as reader:
        for step in 79, 3, 41, 26, 27:
            assert identities(reader.batch(step)) == [whole[step]]


def test_each_epoch_has_each_system_once_in_a_new_order(pool):
    epochs = np.reshape([draw.index for draw in draws(pool, 3 * 27)], (3, 27))
    assert (np.sort(epochs) == np.arange(27)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert [draw.index for draw in draws(pool, 27, seed=1)] != list(epochs[0])


def test_a_draw_names_the_shard_and_row_that_hold_it(pool):
    for draw in draws(pool, 27):
        assert read_shard(pool / draw.shard)[draw.row].tag == draw.system.tag


def test_included_systems_get_their_share_evenly(tmp_path):
    write_pool(tmp_path, changed(include_share=0.5), seed=0, included=dimers(2))
    tags = [draw.system.tag for draw in draws(tmp_path, 46)]
    assert Counter(tags[1:45:2]) == {"mine-0": 11, "mine-1": 11}
    assert len(set(tags[::2])) == 23


def test_a_pool_may_hold_only_included_systems(tmp_path):
    write_pool(tmp_path, changed(size=0), seed=0, included=dimers(3))
    assert Counter(draw.index for draw in draws(tmp_path, 6)) == {0: 2, 1: 2, 2: 2}


def test_augmentation_changes_the_couplings_but_not_the_spectrum(pool):
    for draw in draws(pool, 6):
        assert draw.augmented.fingerprint != draw.system.fingerprint
        np.testing.assert_allclose(np.linalg.det(draw.rotations), 1)
        levels = (lowest_energies(system, 2) for system in (draw.system, draw.augmented))
        np.testing.assert_allclose(*levels, atol=1e-9)


def test_rotations_have_no_favoured_direction(pool):
    rotations = np.concatenate([draw.rotations for draw in draws(pool, 300)])
    assert np.abs(rotations.mean(axis=0)).max() < 4 / np.sqrt(3 * len(rotations))


def test_augmentation_can_be_turned_off(tmp_path):
    write_pool(tmp_path, changed(size=3, augment=False), seed=0)
    assert all(one.augmented.fingerprint == one.system.fingerprint for one in draws(tmp_path, 3))


def test_systems_drawn_on_the_fly_are_those_that_a_pool_would_store(pool, tmp_path):
    write_pool(tmp_path, changed(on_the_fly=True), seed=7, included=dimers(1))
    some = draws(tmp_path, 60, batch=4)
    fresh = [draw for draw in some if draw.shard is None]
    assert list(inodes(tmp_path)) == ["shard-included.h5"]
    assert len({draw.index for draw in fresh}) == len(fresh) == 30
    stored = read_shard(pool / "shard-00000.h5")
    assert [draw.system.fingerprint for draw in fresh[:5]] == [one.fingerprint for one in stored]
    assert identities(some) == identities(draws(tmp_path, 60))


def test_an_epoch_reads_each_shard_once_and_ahead_of_time(pool, monkeypatch):
    loaded, load = [], pool_reader._load
    monkeypatch.setattr(pool_reader, "_load", lambda *a: loaded.append(a[1].file) or load(*a))
    with PoolReader(pool, 0, 1) as reader:
        visited = []
        for step in range(20):
            visited += [draw.shard for draw in reader.batch(step)]
            assert len(reader._cache) <= pool_reader.CACHED_SHARDS
        ahead = set(reader._cache) - set(visited)
    assert len(ahead) == 1
    generated = [name for name in loaded if name != "shard-included.h5"]
    assert len(generated) == len(set(generated))


def wrong_dtype(file):
    file["field"] = file.pop("field")[()].astype(np.float32)


def wrong_shape(file):
    file["pairs"] = file.pop("pairs")[1:]


def wrong_number(file):
    file["exchange"][0, 0, 0] += 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [(wrong_dtype, "`field` is float32"), (wrong_shape, "`pairs` is"), (wrong_number, "digest")],
)
def test_a_damaged_shard_is_named(copy, damage, message):
    with h5py.File(copy / "shard-00002.h5", "r+") as file:
        damage(file)
    with pytest.raises(HzlibError, match=f"shard-00002.h5 is damaged.*{message}"):
        draws(copy, 27)


def test_a_shard_from_elsewhere_is_named(copy):
    shutil.copy(copy / "shard-00001.h5", copy / "shard-00002.h5")
    with pytest.raises(HzlibError, match="shard-00002.h5 is not the shard"):
        draws(copy, 27)


def test_a_pool_of_format_1_still_opens_in_the_same_order():
    some = draws(SAMPLE, 3)
    assert [draw.system.tag for draw in some] == ["xxz_chain-0", "xxz_chain-1", "mine-0"]
    assert lowest_energies(some[2].system)[0] == pytest.approx(-0.75)
