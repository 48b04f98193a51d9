"""Sweeps that move to a GPU: on CuPy where there is one, and everywhere on its stand-in."""

import sys

import numpy as np
import pytest

from hzlib.devices import cupy_on_a_gpu
from hzlib.dmrg import climb
from hzlib.dmrg.sweep import Sweeper
from hzlib.ed.exact import lowest_energies
from tests.dense import dense_energy, random_system
from tests.dmrg import stand_in
from tests.dmrg.cases import chain, free_fermions, solved


@pytest.fixture
def failures(monkeypatch):
    found = []
    monkeypatch.setattr(climb.log, "warning", lambda text, *parts: found.append(text % parts))
    return found


@pytest.fixture
def moves(monkeypatch, failures):
    """The χ of each state that moves. None may have to move back."""
    found, move_to = [], Sweeper.move_to

    def noted(sweeper, xp):
        found.append(sweeper.bond_dimension)
        move_to(sweeper, xp)

    monkeypatch.setattr(Sweeper, "move_to", noted)
    yield found
    assert not failures


def use(monkeypatch, library, least_work):
    if library == "stand-in":
        monkeypatch.delenv("JAX_PLATFORMS", raising=False)
        monkeypatch.setitem(sys.modules, "cupy", stand_in.module())
    elif cupy_on_a_gpu() is None:
        pytest.skip("needs CuPy and a GPU")
    monkeypatch.setattr(climb, "_WORTH_A_GPU", least_work)
    monkeypatch.setattr(climb, "_WORTH_A_GPU_FOR_A_SITE", 0)


@pytest.mark.parametrize("library", ["stand-in", "cupy"])
@pytest.mark.parametrize(
    ("system", "states"),
    [
        (random_system(8, np.random.default_rng(0)), 1),
        (chain(8, periodic=True).in_sector(1), 1),
        (chain(8, (1, 0.5, 2), (0.3, 0, 1)), 2),
    ],
    ids=["complex", "sector", "excited"],
)
def test_the_levels_are_the_exact_ones(monkeypatch, moves, library, system, states):
    use(monkeypatch, library, 0)
    state = solved(system, states=states)
    assert moves and state.converged
    assert (state.energies or [state.energy]) == pytest.approx(lowest_energies(system, states))
    assert dense_energy(system, state.tree) == pytest.approx(state.energy, rel=1e-11)


@pytest.mark.parametrize("library", ["stand-in", "cupy"])
def test_a_climb_goes_on_where_it_was(monkeypatch, moves, library):
    use(monkeypatch, library, 0.036)
    system, modes = free_fermions(32, 1, 1, 0)
    state = solved(system)
    assert max(moves) >= climb.FIRST_BOND
    assert state.energy == pytest.approx(-modes.sum(), rel=2e-8)


def test_a_small_system_or_a_hidden_gpu_stays_on_the_cpu(monkeypatch, moves):
    monkeypatch.setitem(sys.modules, "cupy", stand_in.module())
    solved(chain(16, periodic=True))
    use(monkeypatch, "stand-in", 0)
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    solved(chain(6))
    assert not moves


@pytest.mark.parametrize("calls", [0, 40])
def test_a_full_gpu_hands_the_climb_back_to_the_cpu(monkeypatch, failures, calls):
    use(monkeypatch, "stand-in", 0)
    cupy, left = sys.modules["cupy"], iter(range(calls))
    name = "empty" if calls else "asarray"
    allocate = getattr(cupy, name)

    def failing(*arguments):
        if next(left, None) is None:
            raise MemoryError("Out of memory allocating 1 byte")
        return allocate(*arguments)

    setattr(cupy, name, failing)
    system, modes = free_fermions(26, 1, 0.5, 0.3)
    assert solved(system).energy == pytest.approx(-modes.sum(), rel=2e-8)
    assert "the GPU failed" in failures[0] and "Out of memory" in failures[0]
