"""The rules of the experiments."""

import numpy as np
import pytest

import hzlib
from hzlib.store.results import load_results
from tests.campaign.site import Site
from tests.experiments.oracles import structure_factor


@pytest.mark.slow
def test_an_experiments_settings_rerun_only_it_and_the_report(tmp_path):
    quick = {"train": {"steps": 0}, "evaluate": {"samples": 0}, "batches": 1}
    site = Site(
        tmp_path, systems=["chain:4"], thermal={"data": "chi.csv"}, magnetisation=None, **quick
    )
    (tmp_path / "chi.csv").write_text("T,susceptibility\n1,0.1\n")
    site.run()
    (row,) = site.table("thermal/thermal.csv")
    assert float(row["specific_heat"]) == pytest.approx(
        hzlib.thermal("chain:4", 1).specific_heat[0]
    )
    assert len(site.table("magnetisation/magnetisation.csv")) == 2
    assert not (site.outdir / "dynamics").exists()
    (tmp_path / "chi.csv").write_text("T,susceptibility\n2,0.1\n")
    assert set(site.would_run()) - {"all"} == {"thermal", "report"}
    site.configure(dynamics={"q": [1], "omega": [0.5, 0.66], "broadening": 0.1})
    site.run("dynamics")
    expected = structure_factor(hzlib.hamiltonian("chain:4"), [1], np.array([0.5, 0.66]), 0.1)
    (found,) = load_results(site.outdir / "dynamics" / "dynamics.h5")
    assert found.arrays["structure_factor"] == pytest.approx(expected, abs=1e-8)
