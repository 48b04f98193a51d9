"""Pages in a real browser. Opening one costs seconds, so most tests share one of many systems."""

import dataclasses
import shutil

import numpy as np
import pytest

import hzlib
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.experiments import DynamicsSettings, MagnetisationSettings, ThermalSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.experiments.data import Data
from hzlib.experiments.dynamics import dynamics
from hzlib.experiments.magnetisation import magnetisation
from hzlib.experiments.thermal import thermal
from hzlib.report.write import write_report
from hzlib.solver.solve import Request
from hzlib.store.metrics import write_metrics, write_outcome
from hzlib.store.results import Result, describe, failure
from hzlib.systems.hamiltonian import Reference
from hzlib.train.verdict import Verdict
from tests.report.browser import DESKTOP, HOSTILE, Report

QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]
SQUARE = Reference(-11.2284832, "exact", "VarBench")


@pytest.fixture(scope="session")
def context():
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on the path")
    sync_api.expect.set_options(timeout=20_000)
    with sync_api.sync_playwright() as playwright:
        arguments = [f"--disable-{feature}" for feature in QUIET]
        browser = playwright.chromium.launch(executable_path=chromium, args=arguments)
        context = browser.new_context(viewport=DESKTOP)
        context.set_default_timeout(90_000)
        yield context


@pytest.fixture
def opened(context):
    """Opens a page of the test's own."""
    report = Report(context)
    yield report.open
    report.check()
    report.tab.close()


@pytest.fixture(scope="session")
def shared(context, tmp_path_factory):
    """The page is opened far from its folder, as one that was mailed."""
    folder, inbox = tmp_path_factory.mktemp("results"), tmp_path_factory.mktemp("inbox")
    systems, results = zip(*many_kinds(), strict=True)
    write_report(
        folder / "report",
        results,
        systems=systems,
        settings={"finetune": {"along": "h", "seconds": 7.5}, "odd": HOSTILE},
        seed=0,
        experiments=experiments(),
        metrics=training(folder / "train"),
    )
    report = Report(context).open(shutil.copy(folder / "report" / "index.html", inbox))
    report.folder, report.results = folder / "report", {one.row["tag"]: one for one in results}
    return report


@pytest.fixture
def report(shared):
    yield shared
    shared.check()
    shared.tab.set_viewport_size(DESKTOP)


def experiments():
    """A dimer fitted to the curve of Bleaney and Bowers, and two rings."""
    temperatures = np.geomspace(5, 300, 12)
    chi_t = 3.0012 / (3 + np.exp(50 / temperatures))
    data = Data(temperatures, {"chi_t": chi_t}, {"chi_t": np.full(12, 0.01)})
    dimer = hzlib.hamiltonian("chain:2,J=40,g=2,units=K")
    rings = hzlib.hamiltonians("chain:4,8,periodic")
    spectrum = DynamicsSettings(q=[0, 0.25, 0.5, 0.75, 1], omega="0..4..0.05", broadening=0.1)
    return [
        *(magnetisation(ring, MagnetisationSettings()) for ring in rings),
        thermal(dimer, ThermalSettings(data="measured.csv", fit=["J"]), data=data),
        dynamics(rings[1], spectrum),
    ]


def solved(systems, **settings):
    request = Request(FinetuneSettings(**settings), EvaluateSettings(samples=0, observables=True))
    return list(zip(systems, request(systems), strict=True))


def named(spec, tag, **changes):
    return dataclasses.replace(hzlib.hamiltonian(spec), tag=tag, **changes)


def many_kinds():
    ring = named("chain:8,periodic", "ring")
    broken, stuck = named("chain:3", "failed"), named("chain:3", "stuck")
    dimer = named("chain:2", "dimer")
    stages = {"stages/bond_dimension": np.array([1, 2]), "stages/energy": np.array([-0.25, -0.75])}
    maxcut = {"n_sites": 5, "tag": "maxcut", "cut_offset": 2.5}
    maxcut["exchange"] = [[i, (i + 1) % 5, [0, 0, 2]] for i in range(5)]
    hostile = [
        named("chain:2", text, parameters={HOSTILE[0]: text, "__proto__": k % 2}, warnings=(text,))
        for k, text in enumerate(HOSTILE)
    ]
    labels = dict.fromkeys(("sweep", "units", "category"), HOSTILE[1])
    unconfirmed = "Not converged: no other start has confirmed the energy; raise the budgets."
    return [
        *solved([named("kagome:2x2,periodic", "kagome")]),
        *solved([named("square:4x4,periodic", "square", reference=SQUARE)], seconds=600),
        *solved([ring], states=5),
        *solved([named("cubic:2x2x2", "cube"), named("chain:1,h=1", "lone")]),
        *solved([hzlib.hamiltonian(maxcut), hzlib.hamiltonian({"n_sites": 3, "field": 0})]),
        projected(*solved([named("chain:6,periodic", "projected")])[0]),
        (dimer, Result(describe(dimer) | {"energy": -0.75, "reference_energy": -0.75}, stages)),
        extrapolated(named("chain:3", "extrapolated")),
        (broken, failure(broken, "It broke.")),
        (stuck, Result(describe(stuck) | {"converged": False, "warnings": [unconfirmed]})),
        *solved(hzlib.hamiltonians("chain:4,6,periodic,h=0.1,0.2,3,4"), along="h"),
        *solved(hzlib.hamiltonians("chain:4,tfi,h=0.4,0.6,J_disorder=0.2,seed=1,2"), along="h"),
        *solved([dataclasses.replace(system, **labels) for system in hostile]),
        *map(family_point, hzlib.hamiltonians("square:4x4,periodic,J2=0.4..0.7..0.1")),
        *solved(hzlib.hamiltonians("chain:4,periodic,J2=0.1,0.2"), states=8),
    ]


def projected(system, plain):
    """A result with the columns and arrays of a projected state, which is slow to compile."""
    row = {"energy": -2.79456, "energy_error": 0.012, "mc_energy": -2.8, "mc_error": 0.25}
    kept = {name: one for name, one in plain.arrays.items() if not name.startswith("entropy")}
    sampled = "spin", "correlations", "bond_correlations", "structure_factor/values"
    errors = {f"{name}_error": np.full_like(kept[name], 0.01) for name in sampled}
    history = np.column_stack([np.arange(40.0), -2.7 - 0.002 * np.arange(40)])
    arrays = kept | errors | {"symmetry/history": history}
    return system, Result(plain.row | row | {"tree_energy": -2.7}, arrays)


def extrapolated(system):
    row = {"energy": -9.9, "energy_extrapolated": -10.0, "energy_extrapolated_error": 0.03}
    arrays = {"x": [0.4, 0.2, 0.1], "energy": [-9.6, -9.8, -9.9], "slope": 1.0}
    arrays = {f"extrapolation/{name}": np.array(values) for name, values in arrays.items()}
    return system, Result(describe(system) | row | {"extrapolated_in": "variance"}, arrays)


def family_point(system):
    coupling = system.parameters["J2"]
    row = {"method": "family", "branch": int(coupling > 0.55), "converged": True}
    for name in "energy_derivative", "fidelity_susceptibility", "structure_factor_peak":
        row |= {name: 16 * coupling, f"{name}_error": 0.16}
    return system, Result(describe(system) | row)


def training(folder):
    rows = [
        {"step": step, "system": "kagome", "n_sites": 12, "energy": -4 - step / 99}
        | {"energy_std": 1, "step_walltime": 0.1}
        for step in range(90)
    ]
    write_metrics(metrics := folder / "metrics.csv", rows[0], rows)
    write_outcome(metrics, Verdict("pretrained", 90, 12, 0.00123, False, str(folder / "step-90")))
    return metrics
