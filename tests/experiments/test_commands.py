"""The commands, and the folder of --out."""

import csv
import json
import re
from pathlib import Path

import pytest

import hzlib
from hzlib.cli.app import main
from hzlib.store.results import load_results


def run(capsys, line, *more):
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), *map(str, more)])
    return capsys.readouterr().out


def test_json_has_each_curve_and_its_error(capsys):
    row = json.loads(run(capsys, "thermal chain:4 --temperatures 0.5,1..2 --json"))
    assert row["temperatures"] == [0.5, 1, 2] and row["specific_heat_error"] == [0, 0, 0]
    assert row["susceptibility"] == hzlib.thermal("chain:4", [0.5, 1, 2]).susceptibility.tolist()
    assert json.loads(run(capsys, "magnetization chain:2 --json"))["fields"] == pytest.approx([1])


def test_out_keeps_the_results_of_every_run(capsys, tmp_path):
    for line in (
        "chain:2 --temperatures 1",
        "chain:3 --temperatures 1,2",
        "chain:2 --temperatures 1",
    ):
        assert "specific_heat" in run(capsys, f"thermal {line} --out", tmp_path)
    with (tmp_path / "thermal" / "thermal.csv").open(encoding="utf-8") as file:
        rows = [(row["n_sites"], row["temperatures"]) for row in csv.DictReader(file)]
    assert rows == [("2", "1.0"), ("3", "1.0"), ("3", "2.0")]
    assert len(load_results(tmp_path / "thermal" / "thermal.h5")) == 2
    assert (tmp_path / "thermal" / "index.html").exists()


def test_a_rerun_goes_on_from_the_folder(tmp_path):
    first = hzlib.magnetisation("chain:6", out=tmp_path)
    assert not hzlib.magnetisation("chain:6", seconds=1e-9).converged
    again = hzlib.magnetisation("chain:6", seconds=1e-9, out=tmp_path)
    assert again.converged and again.fields.tolist() == first.fields.tolist()


def test_someone_elses_file_is_not_replaced(tmp_path):
    (tmp_path / "thermal").mkdir()
    (mine := tmp_path / "thermal" / "thermal.csv").write_text("mine")
    with pytest.raises(hzlib.HzlibError, match="will not replace"):
        hzlib.thermal("chain:2", out=tmp_path)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    "line, message",
    [
        ("thermal chain:4 --temperatures 0,1", "--temperatures"),
        ("thermal chain:4 --axis w", "--axis: write x, y, z"),
        ("thermal chain:4 --fit J", "needs measured"),
        ("thermal chain:60 --method exact", "too many"),
        ("magnetisation chain:4 --tesla 1", "`units`"),
        ("dynamics chain:4 --omega 3..0", "--omega"),
    ],
)
def test_bad_settings_end_with_a_message(capsys, line, message):
    with pytest.raises(SystemExit):
        main(line.split())
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs" / "experiments.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)), names)
    assert names["fit"].fit_J == pytest.approx(12, abs=3 * names["fit"].fit_J_error)
