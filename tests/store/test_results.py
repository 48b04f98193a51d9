import csv
import dataclasses
import datetime
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from hzlib.errors import HzlibError
from hzlib.report.write import write_report
from hzlib.store.results import COLUMNS, Result, describe, failure, load_results, save_results
from hzlib.store.systems import read_systems, save_systems
from hzlib.systems.hamiltonian import Hamiltonian, Reference

SAMPLES = Path(__file__).parents[1] / "samples"
DIMER = Hamiltonian(2, [[0, 1]], [np.eye(3)], np.zeros((2, 3)), tag="dimer")


def summary(folder, results):
    write_report(folder, results, settings={"seed": 3}, seed=3)
    with (folder / "summary.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_stored_system_keeps_everything(tmp_path):
    rng = np.random.default_rng(0)
    full = Hamiltonian(
        3,
        [[2, 0], [1, 2]],
        rng.normal(size=(2, 3, 3)),
        rng.normal(size=(3, 3)),
        offset=0.1,
        tag='a/"ü" $(b)',
        nodes=((0, 1), "x", 7),
        metadata={"when": datetime.date(2020, 1, 2), "size": np.int64(3)},
        positions=rng.normal(size=(3, 2)),
        reference=Reference(-1 / 3, "exact", "a book"),
        parameters={"J2": 0.5},
        warnings=("careful",),
    )
    lonely = Hamiltonian(1, [], [], [[0, 0, 1]], sz=0.5)
    save_systems(tmp_path / "systems.h5", [full, lonely])
    first, second = read_systems(tmp_path / "systems.h5")
    assert second.fingerprint == lonely.fingerprint
    assert first.metadata == {"when": "2020-01-02", "size": 3}
    for name in {field.name for field in dataclasses.fields(full)} - {"metadata"}:
        np.testing.assert_equal(getattr(first, name), getattr(full, name))


def test_a_result_comes_back_as_it_was_saved(tmp_path):
    row = describe(DIMER) | {
        "energy": -1 / 3,
        "converged": True,
        "mc_error": None,
        "warnings": ["One.", "Two."],
        "energies": [-0.75, 0.25],
        "bitstring": "01",
    }
    arrays = {"spin": np.ones((2, 3)), "cuts/entropy": np.arange(3.0)}
    save_results(tmp_path / "results.h5", [Result(row, arrays)])
    (loaded,) = load_results(tmp_path / "results.h5")
    assert loaded.row == dict.fromkeys(COLUMNS) | row
    np.testing.assert_equal(loaded.arrays, arrays)


def test_the_report_opens_with_plain_h5py(tmp_path):
    results = [Result({"tag": tag, "energy": -1.5}, {"spin": np.eye(3)}) for tag in ("a/b", "..")]
    summary(tmp_path, iter(results))
    with h5py.File(tmp_path / "results.h5") as file:
        assert json.loads(file.attrs["config"]) == {"seed": 3} and file.attrs["seed"] == 3
        assert json.loads(file.attrs["versions"])["numpy"] == np.__version__
        assert [group.attrs["tag"] for group in file["systems"].values()] == ["a/b", ".."]
        assert file["systems/00001"].attrs["energy"] == -1.5
        assert (file["systems/00001/spin"][()] == np.eye(3)).all()


def test_the_summary_has_the_fixed_columns_then_the_others(tmp_path):
    swept = dataclasses.replace(DIMER, parameters={"J2": 0.5})
    solved = Result(describe(swept) | {"energy": np.float64(-1 / 3), "cut": 4.0, "tau": np.nan})
    first, second = summary(tmp_path, [solved, failure(DIMER, "It broke.")])
    assert list(first) == [*COLUMNS, "J2", "cut", "error"]
    assert (float(first["energy"]), first["tau"], first["J2"]) == (-1 / 3, "", "0.5")
    assert (second["energy"], second["converged"], second["error"]) == ("", "False", "It broke.")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_text_that_looks_like_a_formula_stays_text(tmp_path, text):
    (row,) = summary(tmp_path, [Result({"tag": text, "warnings": [text], text: -2.0})])
    assert row["tag"] == row["warnings"] == f"'{text}"
    assert row[f"'{text}"] == "-2.0"
    assert load_results(tmp_path / "results.h5")[0].row["tag"] == text


def test_quotes_commas_and_line_breaks_stay_in_their_cell(tmp_path):
    tags = ['a,"b"\nc', "$(d)/é", "nul\0 and \ud800"]
    rows = summary(tmp_path, [Result({"tag": tag}) for tag in tags])
    assert [row["tag"] for row in rows] == [*tags[:2], r"nul\x00 and \ud800"]


def test_files_of_another_kind_are_refused(tmp_path):
    save_systems(tmp_path / "systems.h5", [])
    with pytest.raises(HzlibError, match="systems.h5 is not in the format `hzlib results`"):
        load_results(tmp_path / "systems.h5")


def test_results_of_format_1_still_open():
    (result,) = load_results(SAMPLES / "results-1.h5")
    assert (result.row["tag"], result.row["energy"], result.row["tau"]) == ("dimer", -0.75, None)
    assert result.arrays["spin"].shape == (2, 3)
