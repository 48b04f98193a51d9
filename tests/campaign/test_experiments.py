"""The rules of the experiments."""

import pytest

import hzlib
from tests.campaign.site import Site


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
