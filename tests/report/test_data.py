"""The numbers that the page is given."""

import base64
import json
import re
import subprocess
import sys
import zlib

import numpy as np
import pytest

import hzlib
from hzlib.network.state import chain_shape
from hzlib.report import page
from hzlib.report.advice import grouped_warnings
from hzlib.report.meanings import meanings
from hzlib.report.pictures import pictures
from hzlib.report.training import read_training
from hzlib.store.metrics import write_metrics
from hzlib.store.results import COLUMNS, Result, describe, failure


def data_of(path, systems, results, **options):
    built = page.Page(systems, None)
    for result in results:
        built.add(result)
    built.write(path, settings={}, **options)
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def noise(n_sites, rng):
    """Arrays of a system in which all sites are coupled, and which do not compress."""
    pairs = np.transpose(np.triu_indices(n_sites, 1))
    return {
        "pairs": pairs,
        "coupling": rng.random(len(pairs)),
        "tree/children": chain_shape(rng.permutation(n_sites)),
        "tree/bonds": rng.integers(2, 99, 2 * n_sites - 1),
        "correlations": rng.uniform(-0.25, 0.25, (n_sites, n_sites, 3, 3)),
        "spin": rng.uniform(-0.5, 0.5, (n_sites, 3)),
    }


def test_disorder_averages_have_standard_errors_and_leave_failures_out(tmp_path):
    systems = hzlib.hamiltonians("chain:4,J_disorder=0.1,0.2,seed=1..4")
    energies = [-1.0, -2.0, -3.0, -6.0, -1.0, -2.0, -3.0]
    results = [
        Result(describe(system) | {"energy_per_site": energy, "converged": energy < -1})
        for system, energy in zip(systems[:7], energies, strict=True)
    ]
    data = data_of(tmp_path / "index.html", systems, [*results, failure(systems[7], "It broke.")])
    (sweep,) = data["sweeps"]
    assert sweep["parameters"] == ["J_disorder"]
    first, second = sweep["points"]
    assert first["at"] == [0.1] and first["values"] == [pytest.approx([-3, (14 / 12) ** 0.5, 4])]
    assert second["values"] == [pytest.approx([-2, 3**-0.5, 3])] and second["unconverged"] == 2


def test_warnings_of_one_kind_are_one_entry_and_failures_come_first(tmp_path):
    systems = hzlib.hamiltonians(["chain:2", "chain:3", "chain:4"])
    results = [Result({"tag": "a", "warnings": [f"R-hat is {x}."]}) for x in (1.2, 1.5e3)]
    data = data_of(tmp_path / "index.html", systems, [*results, failure(systems[2], "It broke.")])
    found = [(one["text"], one["rows"], one["varies"]) for one in data["warnings"]]
    assert found == [("It broke.", [2], False), ("R-hat is 1.2.", [0, 1], True)]


def test_numbers_that_json_lacks_do_not_break_the_page(tmp_path):
    row = {"tag": "a", "n_sites": np.int64(2), "energy": np.nan, "energy_error": np.float32("inf")}
    data = data_of(tmp_path / "index.html", [], [Result(row)])
    assert data["rows"][0][:4] == ["a", 2, None, "inf"]


@pytest.mark.parametrize("n_sites", [30, 200])
def test_systems_share_the_bytes_for_pictures(n_sites, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_PICTURE_BYTES", 5 * 8000)
    arrays = noise(n_sites, np.random.default_rng(0))
    systems = hzlib.hamiltonians("chain:2..6")
    results = [Result(describe(system), arrays) for system in systems]
    packed = data_of(tmp_path / "index.html", systems, results)["pictures"][0]
    assert len(packed) < 1.2 * 8000
    drawn = json.loads(zlib.decompress(base64.b64decode(packed)))
    strongest = np.sort(np.argsort(-arrays["coupling"])[: len(drawn["graph"]["pairs"])])
    assert drawn["graph"]["pairs"] == arrays["pairs"][strongest].tolist()
    values = drawn["correlations"]["values"]
    assert values["whole"][2][2] == round(1e4 * arrays["correlations"][2, 1, 2, 2])
    assert ("spins" in drawn) != ("spins" in drawn["omitted"])


def test_a_picture_that_does_not_fit_is_named():
    assert "tree" in pictures(noise(200, np.random.default_rng(0)), 1000)["omitted"]


@pytest.mark.parametrize(
    "spec", ["kagome:2x2,periodic", "triangular:3x4,periodic", "chain:5,periodic", "square:3x3"]
)
def test_a_bond_across_the_boundary_is_drawn_as_long_as_the_others(spec):
    system = hzlib.hamiltonian(spec)
    arrays = {"pairs": system.pairs, "coupling": np.ones(len(system.pairs))}
    graph = pictures(arrays | {"positions": system.positions}, 10**6, system.torus)["graph"]
    vectors = np.diff(graph["places"]["whole"][system.pairs], axis=1)[:, 0]
    if "periodic" in spec:
        vectors[graph["wrapped"]] += graph["shifts"]["whole"]
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), np.linalg.norm(vectors[0]), 1e-8)


def test_a_peak_between_the_grids_points_is_kept():
    grid = np.pi * np.indices((3, 3)).reshape(2, 9).T
    wavevectors, values = np.vstack([grid, [np.pi / 3, 0]]), np.arange(30.0).reshape(10, 3)
    arrays = {"structure_factor/wavevectors": wavevectors, "structure_factor/values": values}
    drawn = pictures(arrays, 10**6)["structure factor"]
    assert drawn["lines"] == [[0, 1, 2]] * 2 and drawn["others"]["whole"].shape == (1, 2)
    assert drawn["peak"] == pytest.approx([1 / 3, 0, 27 + 28 + 29])


def test_the_peak_of_a_sampled_structure_factor_has_an_error(tmp_path):
    systems = hzlib.hamiltonians("chain:2,h=1,2")
    arrays = {
        "structure_factor/wavevectors": np.array([[0.0], [np.pi]]),
        "structure_factor/values": np.array([[0.1] * 3, [0.5] * 3]),
        "structure_factor/values_error": np.array([[0.09] * 3, [0.01] * 3]),
    }
    results = [Result(describe(system), arrays) for system in systems]
    (sweep,) = data_of(tmp_path / "index.html", systems, results)["sweeps"]
    assert sweep["points"][0]["values"] == [pytest.approx([0.75, 0.015, 1])]


def test_a_warning_names_its_setting_and_the_value_that_it_had():
    texts = ["Not converged: χ reached its limit; raise `max_bond`.", "`renyi2` is withheld: no."]
    first, second = grouped_warnings([{"warnings": texts}], {"finetune": {"max_bond": 8}})
    assert re.search(r"finetune\.max_bond, or --max-bond .* It was 8\.", first["advice"])
    assert "To change" not in second["advice"]


def test_columns_have_meanings_also_with_a_name_appended():
    names = [name for name in COLUMNS if not name.endswith("_error")]
    lines = meanings([*names, "energy_derivative_J2", "fit_g", "gap", "unheard_of"], ["gap"])
    assert list(lines) == [*names, "energy_derivative_J2", "fit_g", "gap"]
    assert "swept parameter" in lines["gap"] and "dE/dλ" in lines["energy_derivative_J2"]


def test_a_large_array_file_is_named_but_not_carried(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_LARGEST_CARRIED", 10)
    files = [tmp_path / "summary.csv", tmp_path / "results.h5"]
    for path in files:
        path.write_bytes(bytes(11))
    table, arrays = data_of(tmp_path / "index.html", [], [], files=files)["files"]
    assert zlib.decompress(base64.b64decode(table["content"])) == bytes(11)
    assert arrays == {"name": "results.h5", "size": 11, "content": None}


def test_plotly_is_inlined_whole_without_being_imported(tmp_path):
    program = (
        "import sys, pathlib; from hzlib.report.page import Page; "
        "Page((), None).write(pathlib.Path(sys.argv[1]), settings={}); "
        "assert not {'plotly', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "index.html"], check=True)
    text = (tmp_path / "index.html").read_text("utf-8")
    # Either of these inside Plotly's source would change where its element ends.
    assert "plotly.js v" in text and text.count("</script") == 3 and "<!--" not in text


def test_training_curves_are_short_and_compare_each_system_with_itself(tmp_path):
    rows = [
        {"step": step, "system": ["NA", "007"][step % 2], "n_sites": 2, "skipped": 0}
        | {"energy": -2 * (step % 2 * 100 + step / 1e4), "energy_std": 1, "step_walltime": 0.1}
        for step in range(10_000)
    ]
    skipped = rows[0] | {"energy": 1e9, "skipped": 1}
    write_metrics(tmp_path / "metrics.csv", rows[0], rows, [skipped])
    training = read_training(tmp_path / "metrics.csv")
    steps, means, errors = training.curves["progress"].T
    assert len(steps) == 100 and errors.max() < 1e-3
    np.testing.assert_allclose(means, 0.5 - steps / 1e4, atol=1e-4)
    assert set(training.by_system) == {"NA", "007"}
    write_metrics(tmp_path / "metrics.csv")
    assert read_training(tmp_path / "metrics.csv").curves == {}
