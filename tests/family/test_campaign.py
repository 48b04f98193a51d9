"""A family through Snakemake and the command."""

import json
import os
import signal

import pytest

import hzlib
from hzlib.cli.app import main
from tests.campaign.site import Site, jobs_in, untimed, wait_until
from tests.family.exact import ground_state

pytestmark = pytest.mark.slow
RING = {"tag": "ring", "lattice": "chain", "size": 10, "periodic": True, "train": True}
OPEN = {"tag": "open", "lattice": "chain", "size": 6, "J2": [0.1, 0.2], "train": True}
MODEL, METRICS = (f"train/families/ring/{name}" for name in ("model.eqx", "metrics.csv"))


def test_a_family_is_killed_resumed_extended_and_evaluated(tmp_path, capsys):
    family = {"seconds": 1, "steps": 150, "samples": 8, "bond_dimension": 8}
    site = Site(
        tmp_path / "clone",
        systems=[RING | {"J2": [0.1, 0.3]}, OPEN],
        train={"steps": 0, "checkpoint_every": 20, "family": family},
        batches=1,
    )

    def passed():
        assert process.poll() is None, (site.folder / "snakemake.out").read_text()
        return (site.outdir / METRICS).exists() and len(site.table(METRICS)) > 6 * 25

    process = site.start("train", "--cores", "1")
    wait_until(passed, 900)
    (lock,) = site.outdir.glob("train/state/family-ring/*/.lock")
    os.kill(int(lock.read_text().split()[1]), signal.SIGKILL)
    site.finish(process, fails=True)
    site.run("train", "--cores", "1")
    resumed = (site.outdir / MODEL).read_bytes(), untimed(site.table(METRICS))
    site.run("train", "--cores", "1", "--forcerun", "train")
    assert resumed == ((site.outdir / MODEL).read_bytes(), untimed(site.table(METRICS)))
    history = (site.outdir / MODEL).with_name("history.log").read_text()
    assert history.count("from step 0 to") == 2 and history.count("from step") == 3

    site.configure(systems=[RING | {"J2": [0.1, 0.2, 0.3]}, OPEN])
    assert not {"burn_in", "train"} & set(jobs_in(site.run("--cores", "1")))
    *points, _, alone = site.table("report/summary.csv")
    assert alone["method"] != "family" and "solved point by point" in alone["warnings"]
    for row in points:
        exact = ground_state(hzlib.hamiltonian(f"chain:10,periodic,J2={row['J2']}"))[0]
        assert (row["method"], row["family"]) == ("family", "ring")
        assert -4 * float(row["energy_error"]) < float(row["energy"]) - exact < 2e-3 * abs(exact)
        assert float(row["fidelity_susceptibility_error"]) > 0

    def solve(value, *flags):
        spec, model = f"chain:10,periodic,J2={value}", str(site.outdir / MODEL)
        with pytest.raises(SystemExit):
            main(["solve", spec, "--json", "--model", model, *flags])
        return capsys.readouterr()

    row = json.loads(solve(0.2, "--zero-shot").out)
    assert row["energy"] == pytest.approx(float(points[1]["energy"]), abs=1e-5)
    assert json.loads(solve(0.2, "--max-sweeps", "4").out)["variance"] < row["variance"]
    assert "lies outside" in solve(0.35, "--zero-shot").err
