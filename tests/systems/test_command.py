import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from hzlib.systems.load import load_systems
from tests.dense import SHARED, needs_shared
from tests.systems.examples import FILES


def rows(output):
    return [json.loads(line) for line in output.splitlines()]


@needs_shared
def test_exact_reproduces_the_edge_cases(run):
    path = SHARED / "systems" / "edge_cases.jsonl"
    status, output, errors = run("exact", str(path), "--json")
    expected = {row["tag"]: row["reference"]["energy"] for row in rows(path.read_text())}
    assert (status, errors) == (0, "")
    assert {row["tag"]: row["energy"] for row in rows(output)} == pytest.approx(expected, rel=1e-10)


def test_exact_adds_swept_values_levels_sectors_and_cuts(run):
    swept = rows(run("exact", "chain:2,J=1,2", "--states", "2", "--json")[1])
    assert [row["J"] for row in swept] == [1, 2]
    assert swept[1]["energies"] == pytest.approx([-1.5, 0.5])
    assert rows(run("exact", "chain:2", "--sz", "-1", "--json")[1])[0]["energy"] == 0.25
    assert rows(run("exact", "gset.txt", "--json")[1])[0]["cut"] == pytest.approx(3.501)


def test_a_table_goes_to_standard_output_and_warnings_do_not(run):
    _, output, errors = run("exact", "square:2x3,periodic")
    names, cells = map(str.split, output.splitlines())
    assert dict(zip(names, cells, strict=True))["energy"] == "-5"
    assert "joined twice" in errors


@pytest.mark.parametrize(
    ("name", "convention"),
    [
        ("bonds.csv", "S = σ/2"),
        ("gset.txt", "J_zz = 2w"),
        ("list.json", "qubit 0 is the rightmost"),
        ("operator.data", "J = 4c and h = 2c"),
        ("model.coo", "dimod SPIN"),
        ("model.json", "dimod BINARY"),
        ("graph.graphml", "weight as J"),
        ("pairs.fcidump", "upper bound on full CI"),
        ("spec.yaml", "open, periodic"),
    ],
)
def test_inspect_says_which_convention_was_applied(run, name, convention):
    output = run("inspect", name)[1]
    assert convention in output[output.index("convention") : output.index("shown as")]


def test_convert_writes_what_inspect_prints_and_spares_its_input(run, tmp_path):
    assert run("convert", *FILES, "--out", "all.yaml")[0] == 0
    assert run("inspect", "all.yaml", "--json")[1] == run("inspect", *FILES, "--json")[1]
    status, _, errors = run("convert", "list.json", "--out", "list.json")
    assert (status, (tmp_path / "list.json").read_text()) == (2, FILES["list.json"])
    assert "one of the inputs" in errors


def test_bad_input_exits_with_two_and_its_remedy_works(run, tmp_path):
    (tmp_path / "twice.csv").write_text("i,j,J\n3,7,1\n7,3,1\n")
    status, output, errors = run("exact", "chain:2", "twice.csv")
    assert (status, output) == (2, "")
    assert "twice.csv, line 3: sites 7 and 3 are already coupled on line 2." in errors
    assert "--duplicates once" in errors
    output = run("exact", "twice.csv", "--duplicates", "once", "--json")[1]
    assert rows(output)[0]["energy"] == pytest.approx(-0.75)


def test_each_example_in_the_manual_is_read(run, tmp_path):
    pages = (
        Path(__file__).parents[2] / f"docs/{n}.md" for n in ("inputs", "lattices", "materials")
    )
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    config, *examples = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "instances").mkdir()
    (tmp_path / "instances" / "g.txt").write_text(FILES["gset.txt"])
    assert len(load_systems(yaml.safe_load(config)["systems"])) == 6
    for index, example in enumerate(examples):
        (tmp_path / f"example{index}").write_text(example)
    status, output, errors = run("inspect", "example?", "--json")
    assert (status, errors) == (0, "")
    assert [row["n_sites"] for row in rows(output)] == [3, 3, 24, 24, 24, 12, 16]


def test_control_characters_in_a_tag_do_not_reach_the_terminal(run):
    output = run("inspect", '{"tag": "a\\u001b[2J", "n_sites": 1, "h": 1}')[1]
    assert output.startswith("a\\x1b[2J\n")


@pytest.mark.parametrize("arguments", [["--help"], ["exact", "chain:2"]])
def test_the_command_does_not_import_jax(arguments):
    script = (
        "import atexit, sys; from hzlib.cli.app import main;"
        "atexit.register(lambda: print('jax' in sys.modules)); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()[-1]) == (0, "False")
