"""Nothing in the folder of `--out` is lost, and a failed write costs no result."""

import csv
import json
import resource
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import hzlib
from hzlib.cli.app import main
from hzlib.store.solves import SolveFolder

COMMAND = [sys.executable, "-c", "from hzlib.cli.app import main; main()", "solve"]


@pytest.fixture
def solve(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("hzlib.progress.start_logging", lambda _: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["solve", "--json", "--out", str(tmp_path), *map(str, arguments)])
        output = capsys.readouterr()
        return ending.value.code, [*map(json.loads, output.out.splitlines())], output.err

    return run


def summary(folder):
    with (folder / "report" / "summary.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@contextmanager
def files_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_each_solve_adds_its_rows_and_a_repeated_one_keeps_what_was_measured(solve, tmp_path):
    solve("chain:4,periodic", "--renyi2", 0)
    solve("chain:2", "chain:4,periodic")
    ring, dimer = summary(tmp_path)
    assert (ring["tag"], float(dimer["energy"])) == ("chain_4_periodic", pytest.approx(-0.75))
    assert float(ring["renyi2"]) == pytest.approx(np.log(2))


def test_a_smaller_budget_keeps_the_better_state_and_its_row(solve, tmp_path):
    (full,), (cheap,), (again,) = (
        solve("chain:8", *flags)[1] for flags in ([], ["--max-bond", 2], [])
    )
    assert cheap["energy"] > full["energy"] + 1e-3 and again["seconds"] == full["seconds"]
    states = [hzlib.load(row.state).energy for row in SolveFolder(tmp_path).rows()]
    assert states == [float(row["energy"]) for row in summary(tmp_path)]
    assert states == [full["energy"], cheap["energy"]]


@pytest.mark.parametrize(
    "name", ["report/summary.csv", "report/index.html", "report/results.h5", "report", "states"]
)
def test_a_file_of_someone_elses_is_refused_before_solving(solve, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    status, rows, error = solve("chain:4")
    assert (status, rows, error.count("\n")) == (2, [], 1) and str(tmp_path / name) in error
    assert (tmp_path / name).read_text() == "mine"


def test_a_write_that_fails_at_any_size_costs_no_result(solve, tmp_path):
    solve("chain:2")
    largest = max(path.stat().st_size for path in tmp_path.rglob("*.*"))
    sizes = np.exp(np.random.default_rng(0).uniform(0, np.log(largest), 30)).astype(int)
    for size in sorted(sizes.tolist()):
        with files_up_to(size):
            status, (row,), error = solve("chain:3")
        assert (status, row["energy"]) == (2, pytest.approx(-1))
        assert error.count("\n") == 1 and "Free some space" in error
        assert float(summary(tmp_path)[0]["energy"]) == pytest.approx(-0.75)
        assert not list(tmp_path.rglob("*.part"))
    assert solve("chain:3")[0] == 0 and len(summary(tmp_path)) == 2


def test_a_state_that_cannot_be_saved_leaves_the_earlier_file(tmp_path):
    state, path = hzlib.solve("chain:2"), tmp_path / "state.h5"
    state.save(path)
    with files_up_to(1000), pytest.raises(hzlib.HzlibError, match="state.h5: cannot write"):
        state.save(path)
    assert hzlib.load(path).energy == pytest.approx(-0.75) and len(list(tmp_path.iterdir())) == 1


@pytest.mark.slow
def test_two_runs_at_once_keep_both_sets_of_rows(tmp_path):
    runs = [subprocess.Popen([*COMMAND, f"chain:{n}", "--out", tmp_path]) for n in (2, 3)]
    assert [run.wait() for run in runs] == [0, 0]
    assert {row["tag"] for row in summary(tmp_path)} == {"chain_2", "chain_3"}


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_full_standard_output_is_one_line_of_error(flags):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run([*COMMAND, "chain:2", *flags], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and done.stderr.count(b"\n") == 1 and b"No space" in done.stderr
