"""A campaign that only solves: no training, and what runs again after each change."""

import subprocess
import sys

import numpy as np
import pytest

import hzlib
from hzlib.campaign.batches import refined_states
from hzlib.cli.app import main
from tests.campaign.site import Site

RING = {"lattice": "chain", "size": 4, "periodic": True, "model": "j1j2"}
FROM_EVALUATE = {"evaluate": 1, "report": 1}
FROM_FINETUNE = FROM_EVALUATE | {"finetune": 1}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("campaign") / "clone")
    site.settings = {"finetune": {"along": "J2", "seconds": 600}, "evaluate": {"samples": 0}}
    site.configure(systems=[RING | {"J2": "0.1..0.3..0.2"}])
    site.output = site.run()
    return site


@pytest.fixture
def site(finished, tmp_path):
    return finished.copy(tmp_path / "moved")


def test_a_config_that_only_names_systems_trains_nothing_and_says_so(finished):
    assert "No training: the config names `systems`" in finished.output
    assert not (finished.outdir / "pool").exists() and not finished.table("train/metrics.csv")
    # The ring of four has E = −2 + J2, since each diagonal is a bond both ways round.
    energies = [float(row["energy"]) for row in finished.table("report/summary.csv")]
    assert energies == pytest.approx([-1.9, -1.7])


def test_each_state_opens_from_python(finished):
    files = [path for _, path in refined_states(finished.outdir)]
    assert [hzlib.load(path).energy for path in files] == pytest.approx([-1.9, -1.7])


def test_comments_layout_and_snakemakes_own_folder_rerun_nothing(site):
    site.edit_code("network/state.py", '# a comment\n\n"""and a docstring"""\n')
    site.edit_code("cli/app.py")
    (site.folder / ".snakemake").rename(site.folder / "elsewhere")
    assert "Nothing to be done" in site.run("--dry-run")


def test_other_pretrained_weights_rerun_what_uses_them(site):
    site.edit_code("model/pretrained.eqx", " ")
    assert site.would_run() == FROM_FINETUNE | {"initial_model": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "jobs"),
    [("campaign/batches.py", FROM_FINETUNE), ("campaign/jobs/evaluate.py", FROM_EVALUATE)],
)
def test_the_code_of_a_job_counts(site, module, jobs):
    site.edit_code(module)
    assert site.would_run() == jobs


@pytest.mark.slow
def test_halving_a_sweeps_step_solves_only_the_new_point(site):
    site.configure(systems=[RING | {"J2": "0.1..0.3..0.1"}])
    site.run()
    assert "1 systems to do, 2 done before" in site.log("finetune-0")
    assert [row["fidelity_midpoint"] for row in site.table("report/summary.csv")] == [
        "",
        "0.15",
        "0.25",
    ]


@pytest.mark.slow
def test_a_forced_rule_sets_its_states_aside_until_they_are_cleaned_away(site, capsys):
    before = {path.name for path in site.outdir.glob("finetune/states/*")}
    assert "The earlier run is kept" in site.run("finetune", "--forcerun", "finetune")
    assert "2 systems to do" in site.log("finetune-0")
    assert {path.name for path in site.outdir.glob("finetune/replaced/states-*/*")} == before
    with pytest.raises(SystemExit):
        main(["clean", str(site.outdir)])
    assert "Deleted" in capsys.readouterr().out and not any(site.outdir.glob("*/replaced/*"))
    assert len(refined_states(site.outdir)) == 2


def test_a_solve_refuses_a_campaigns_folder(site, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["solve", "chain:4", "--out", str(site.outdir)])
    shown = capsys.readouterr()
    assert "is a campaign's folder" in shown.err and not shown.out


@pytest.mark.slow
def test_a_write_that_fails_at_any_size_costs_no_result(site):
    """The jobs are called as their rules call them, but with a limit on the size of a file."""
    jobs = {
        "load_systems": ["output=results/systems.h5"],
        "finetune": ["systems=results/systems.h5", "model=results/train/model.eqx", "output=new/f"],
        "evaluate": [
            "systems=results/systems.h5",
            "refined=results/finetune/batch-0.json",
            "output=new/e",
        ],
        "report": ["systems=results/systems.h5", "summary=results/report/summary.csv"],
    }
    site.edit_code("campaign/batches.py")  # so that each system's files are written again
    kept = [path for path in site.outdir.rglob("*.*") if path.suffix in (".h5", ".csv", ".html")]
    before = [path.read_bytes() for path in kept]
    rng = np.random.default_rng(0)
    rules = ["load_systems", "report"] * 11 + ["finetune", "evaluate"] * 4
    for rule, size in zip(rules, rng.integers(100, 8000, 30), strict=True):
        job = [sys.executable, "-m", "hzlib.campaign", "results", rule, *jobs[rule], "--part=0"]
        done = subprocess.run(
            ["prlimit", f"--fsize={size}", *job],
            cwd=site.folder,
            env=site.environment | {"PYTHONDONTWRITEBYTECODE": "1"},
            capture_output=True,
            text=True,
        )
        assert "cannot write there (File too large)" in done.stderr, done.stderr
        assert "Traceback" not in done.stderr and done.returncode in (0, 2)
        assert [path.read_bytes() for path in kept] == before
        assert not list(site.folder.rglob("*.part"))
    site.run()
    energies = [float(row["energy"]) for row in site.table("report/summary.csv")]
    assert energies == pytest.approx([-1.9, -1.7])
