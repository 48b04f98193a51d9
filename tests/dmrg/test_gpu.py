"""Sweeps that move to a GPU: on CuPy where there is one, and everywhere on its stand-in."""

import sys

import numpy as np
import pytest

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import cupy_on_a_gpu
from hzlib.dmrg import climb, gpu
from hzlib.dmrg.excited import lowest
from hzlib.dmrg.solver import conditions_for, refine
from hzlib.errors import HzlibError
from hzlib.network.expectation import energy_of
from tests.dense import dense_matrix, random_system
from tests.dmrg import stand_in
from tests.dmrg.cases import chain, free_fermions

LIBRARIES = pytest.mark.parametrize("library", ["stand-in", "cupy"])


def use(monkeypatch, library):
    if library == "stand-in":
        stand_in.install(monkeypatch)
    elif cupy_on_a_gpu() is None:
        pytest.skip("needs CuPy and a GPU")


def refined(system, **settings):
    return refine(system, FinetuneSettings(seconds=3600, **settings))


@LIBRARIES
@pytest.mark.parametrize(
    "system",
    [random_system(6, np.random.default_rng(0)), chain(8, periodic=True), chain(7, (1, 1, 0.5))],
    ids=["complex", "SU(2)", "U(1)"],
)
def test_two_levels_are_the_dense_ones(monkeypatch, library, system):
    use(monkeypatch, library)
    ground, settings = refined(system, device="gpu"), FinetuneSettings(device="gpu")
    conditions = conditions_for(settings, Clock.start(3600), 0)
    excited = lowest(system, ground.state, ground.state.total, [ground.state], conditions)
    exact = np.linalg.eigvalsh(dense_matrix(system))
    assert ground.device == excited.device == "gpu"
    assert ground.energy == pytest.approx(exact[0]) and excited.energy > ground.energy + 1e-3
    assert np.abs(exact - excited.energy).min() < 1e-9


@LIBRARIES
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("bond", [(1, 1, 1), (1, 0.5, 2)], ids=["SU(2)", "Z2"])
def test_truncated_sweeps_get_as_low_as_on_the_cpu(monkeypatch, library, bond, single):
    use(monkeypatch, library)
    monkeypatch.setattr(climb, "_WORTH_SINGLE", -1 if single else np.inf)
    system, budgets = chain(10, bond), {"max_bond": 10, "max_sweeps": 2}
    state, reference = (refined(system, device=device, **budgets) for device in ("gpu", "cpu"))
    assert (state.device, reference.device) == ("gpu", "cpu")
    assert state.energy == pytest.approx(reference.energy, rel=5e-3)
    assert state.energy == pytest.approx(energy_of(system, state.state), rel=1e-12)


def test_a_small_system_or_a_hidden_gpu_stays_on_the_cpu(monkeypatch):
    use(monkeypatch, "stand-in")
    assert refined(chain(6)).device == "cpu"
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    with pytest.raises(HzlibError, match="sees no GPU"):
        refined(chain(6), device="gpu")


@pytest.mark.parametrize("name, calls", [("asarray", 0), ("empty", 40)])
def test_any_failure_of_the_gpu_hands_the_climb_back_to_the_cpu(monkeypatch, name, calls):
    use(monkeypatch, "stand-in")
    cupy, left, failures = sys.modules["cupy"], iter(range(calls)), []
    monkeypatch.setattr(climb.log, "warning", lambda text, *parts: failures.append(text % parts))
    monkeypatch.setattr(gpu, "is_due", lambda *_: True)
    allocate = getattr(cupy, name)

    def failing(*arguments):
        if next(left, None) is None:
            raise Exception("cannot compile the kernel")  # as CuPy's CompileException is
        return allocate(*arguments)

    setattr(cupy, name, failing)
    system, modes = free_fermions(26, 1, 0.5, 1.3)
    assert refined(system).energy == pytest.approx(-modes.sum(), rel=2e-8)
    assert "the GPU failed" in failures[0] and "cannot compile" in failures[0]
