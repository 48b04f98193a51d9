"""Parked walkers against a dictionary."""

import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from hzlib.store.parking import Parking
from hzlib.train.processes import ProcessGroup


def walkers(value, size=3):
    return {"quaternions": np.full(size, value, np.float32), "betas": np.float32(value)}


def test_the_newest_walkers_come_back_to_any_number_of_processes(tmp_path):
    rng, newest, files = np.random.default_rng(0), {}, {}
    for step, size in enumerate([1, 3, 3, 2, 1, 2]):
        group = [Parking(tmp_path, ProcessGroup(rank, size), step, files) for rank in range(size)]
        for index in range(40):
            held = [one.get(index) for one in group if one.owns(index)]
            assert [one and one["quaternions"][0] for one in held] == [newest.get(index)]
        for index in rng.integers(40, size=25).tolist():
            newest[index] = np.float32(rng.random())
            for parking in group:
                parking.put(index, walkers(newest[index]))
        files = {name: checksum for one in group for name, checksum in one.flush(step + 1).items()}
        for parking in group:
            parking.close()
        for path in (tmp_path / "walkers").iterdir():
            if f"walkers/{path.name}" not in files:
                path.unlink()


def test_a_checkpoint_writes_only_what_changed_and_drops_what_is_superseded(tmp_path):
    with closing(Parking(tmp_path, ProcessGroup())) as parking:
        for index in range(3):
            parking.put(index, walkers(0))
        (first,) = parking.flush(1)
        written = (tmp_path / first).stat().st_mtime_ns
        parking.put(1, walkers(1))
        (second,) = parking.flush(2).keys() - {first}
        assert sorted(np.load(tmp_path / second)) == ["1/betas", "1/quaternions"]
        assert (tmp_path / first).stat().st_mtime_ns == written
        assert parking.flush(3).keys() == {first, second}
        parking.put(0, walkers(2))
        parking.put(2, walkers(2))
        assert first not in parking.flush(4)


@pytest.mark.slow
def test_host_memory_does_not_grow_with_the_pool(tmp_path):
    with closing(Parking(tmp_path, ProcessGroup())) as parking:
        held = []
        tracemalloc.start()
        for index in range(1600):
            parking.put(index, walkers(index, 1000))
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        assert max(held[-300:]) < 1.3 * max(held[:600])
        assert parking.get(7)["betas"] == 7
