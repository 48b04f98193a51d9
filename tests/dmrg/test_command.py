import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hzlib import devices
from hzlib.cli.app import main

MODEL = Path(__file__).parents[1] / "samples" / "model-1.eqx"


@pytest.fixture
def solve(capsys, monkeypatch):
    monkeypatch.setattr("hzlib.progress.start_logging", lambda _: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["solve", "--json", *map(str, arguments)])
        output = capsys.readouterr()
        return ending.value.code, [*map(json.loads, output.out.splitlines())], output.err

    return run


def test_the_flags_add_their_columns(solve):
    flags = "--observables", "--renyi2", "0", "--states", 2, "--samples", 256
    status, (row,), _ = solve("chain:4,periodic", *flags)
    assert status == 0 and row["converged"] is True
    assert row["energies"] == pytest.approx([-2, -1]) and row["renyi2"] == pytest.approx(np.log(2))
    assert row["mc_energy"] == pytest.approx(-2, abs=1e-4)
    assert np.trace(row["correlations"][0][1]) == pytest.approx(-0.5)
    assert np.allclose(row["spin"], np.zeros((4, 3)), atol=1e-6)


def test_a_sector_is_solved_and_not_sampled(solve):
    _, (row,), _ = solve("chain:4,periodic", "--sz", 1)
    assert row["energy"] == pytest.approx(-1) and row["mc_energy"] is None


def test_a_second_run_in_the_same_folder_goes_on(solve, tmp_path):
    _, (first,), warnings = solve("chain:10", "--max-bond", 2, "--out", tmp_path)
    second, third = (solve("chain:10", "--out", tmp_path)[1][0] for _ in range(2))
    assert "Not converged" in warnings and second["energy"] < first["energy"]
    assert third["seconds"] == second["seconds"]
    assert (tmp_path / "report" / "summary.csv").exists()


def test_workers_return_the_rows_in_the_order_of_the_input(solve, monkeypatch):
    monkeypatch.setattr(devices, "available_cores", lambda: 2)
    _, rows, _ = solve("chain:18", "chain:2", "chain:4,periodic")
    assert [row["n_sites"] for row in rows] == [18, 2, 4]
    assert [row["energy"] for row in rows[1:]] == pytest.approx([-0.75, -2])


def test_a_model_gives_its_energy_with_or_without_refinement(solve):
    (zero_shot,), (refined,) = (
        solve("chain:4,periodic", "--model", MODEL, *flags)[1] for flags in (["--zero-shot"], [])
    )
    assert zero_shot["energy"] == zero_shot["model_energy"] == refined["model_energy"] > -2 - 1e-12
    assert refined["energy"] == pytest.approx(-2)


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--seconds 0", "--seconds"),
        ("--seconds nan", "--seconds"),
        ("--max-bond 0", "--max-bond"),
        ("--method dmrg", "--method"),
        ("--samples -1", "--samples"),
        ("--sz 0.5", "no state with sz"),
        ("--states 17", "only 16 states"),
        ("--renyi2 a", "--renyi2"),
        ("--renyi2 4", "renyi2"),
        ("--zero-shot --sz 0", "no particular S_z"),
        ("--model absent.eqx", "absent.eqx"),
    ],
)
def test_a_bad_flag_exits_with_two_before_any_work(solve, flags, message):
    status, rows, error = solve("chain:4", *flags.split())
    assert status == 2 and not rows and message in error


def test_a_plain_solve_imports_no_jax():
    code = (
        "import sys, hzlib.solver.finetune, hzlib.dmrg.gradients\n"
        "from hzlib.cli.app import app\n"
        "app(['solve', 'chain:6'], standalone_mode=False)\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_zero_shot_rows_come_in_the_order_of_the_input_whatever_their_batches(solve):
    specs = ["chain:12", "chain:4,periodic", "chain:10", "chain:3"]
    _, rows, _ = solve(*specs, "--zero-shot")
    assert [row["n_sites"] for row in rows] == [12, 4, 10, 3]
    assert all(row["shape"] == "model" and row["energy"] == row["model_energy"] for row in rows)
    assert all(-1e-9 < row["relative_gap"] < 0.01 for row in rows)
