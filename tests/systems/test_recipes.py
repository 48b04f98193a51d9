"""Each command of docs/recipes.md runs, and gives what the page says."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import hzlib
from tests.systems.examples import TB2J

_BY_SWEEPS = "--seconds", "600", "--max-sweeps"  # so that the clock decides nothing
PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")


@pytest.fixture
def recipe(run, tmp_path):
    """The row of a recipe's last command."""
    (tmp_path / "exchange.out").write_text(TB2J)

    def recipe(title, *flags):
        (commands,) = re.findall(rf"(?s)\n## [^\n]*{title}.*?```sh\n(.*?)```", PAGE)
        for command in commands.splitlines():
            status, output, errors = run(*shlex.split(command)[1:], "--json", *flags)
            assert status == 0, errors
        return json.loads(output)

    return recipe


def test_the_page_has_these_recipes_and_no_other():
    assert PAGE.count("```sh") == 5


def test_the_rings_triplet_splits_by_the_zeeman_energy(recipe):
    row = recipe("molecular ring")
    assert [level["total_spin"] for level in row["levels"]] == [0, 1, 1, 1]
    assert np.diff(row["energies"][1:]) == pytest.approx([1.98 * 2 * 0.46686448] * 2)


def test_the_material_has_its_exact_energy(recipe):
    row = recipe("TB2J")
    exact = hzlib.exact(hzlib.hamiltonian("exchange.out", spin=1.5, size="2x1x1", periodic="x"))
    assert row["energy"] == pytest.approx(exact.energy, rel=1e-7)


@pytest.mark.slow
def test_the_cylinder_comes_near_its_energy_at_twice_the_bond_dimension(recipe):
    row, closer = recipe("cylinder", *_BY_SWEEPS, "10"), -12.55786
    assert row["energy"] == pytest.approx(closer, rel=2e-3)
    if row.get("energy_extrapolated") is not None:
        assert closer - 0.1 < row["energy_extrapolated"] <= row["energy"]


@pytest.mark.slow
def test_the_kitaev_cluster_lies_between_its_bounds(recipe):
    row = recipe("Kitaev", *_BY_SWEEPS, "3")
    zeeman = -24 * 0.2 / 2
    # Above the sum of the two parts' ground energies, and below the polarised state's.
    assert -4.7642983587 + zeeman < row["energy"] < -36 / 12 + zeeman - 0.5


def test_the_rydberg_chain_is_a_crystal(recipe):
    excited = np.array(recipe("Rydberg")["snapshots"]) > 0
    assert excited.shape == (100, 9)
    assert (excited == (np.arange(9) % 2 == 0)).all(axis=1).mean() > 0.5
