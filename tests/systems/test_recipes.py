"""Each command of docs/recipes.md runs, and gives what the page says."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import hzlib
from tests.systems.examples import TB2J

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")


@pytest.fixture
def recipe(run, tmp_path):
    """The row of a recipe's last command."""
    (tmp_path / "exchange.out").write_text(TB2J)

    def recipe(title):
        (commands,) = re.findall(rf"(?s)\n## [^\n]*{title}.*?```sh\n(.*?)```", PAGE)
        for command in commands.splitlines():
            status, output, errors = run(*shlex.split(command)[1:], "--json")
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


def test_the_rydberg_chain_is_a_crystal(recipe):
    excited = np.array(recipe("Rydberg")["snapshots"]) > 0
    assert excited.shape == (100, 9)
    assert (excited == (np.arange(9) % 2 == 0)).all(axis=1).mean() > 0.5
