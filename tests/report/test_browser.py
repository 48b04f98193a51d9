"""The page in a real browser. Skipped unless Chromium is on the path."""

import dataclasses
import shutil

import numpy as np
import pytest

import hzlib
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.report.page import Page
from hzlib.report.write import write_report
from hzlib.solver.solve import Request
from hzlib.store.metrics import write_metrics
from hzlib.store.results import Result, describe, failure

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the path")
sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=60_000)

HOSTILE = [
    "<script>document.title='owned'</script>",
    "</script><img src=x onerror=\"document.title='owned'\"><!--",
    "=1+1",
    "$data ${script} &amp; __proto__",
]
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        arguments = [f"--disable-{feature}" for feature in QUIET]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)


@pytest.fixture
def opened(browser):
    """Opens a page, which must raise no error and ask for nothing but itself."""
    tab, faults = browser.new_page(), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("request", lambda request: "index.html" in request.url or faults.append(request.url))
    yield lambda path: tab.goto(path.as_uri()) and tab
    assert tab.title() == "hzlib report" and faults == []
    tab.close()


def solved(systems, along=None):
    return Request(FinetuneSettings(along=along), EvaluateSettings(samples=0, observables=True))(
        systems
    )


def column(tab, name):
    index = tab.locator("#summary th").all_text_contents().index(name) + 1
    return tab.locator(f"#summary td:nth-child({index})").all_text_contents()


def figure(tab, section, title):
    return tab.locator(f"#{section} figure").filter(has=tab.get_by_text(title, exact=True))


def test_real_results_get_every_picture(opened, tmp_path):
    specs = ["square:3x2", "cubic:2x2x2", "chain:1,h=1", {"n_sites": 3, "field": 0}]
    systems = hzlib.hamiltonians([*specs, "chain:4,tfi,h=0.4..1..0.2,J_disorder=0.2,seed=1,2"])
    rows = [
        {"step": step, "system": "square_3x2", "n_sites": 6, "energy": -2 - step / 99}
        | {"energy_std": 1, "step_walltime": 0.1}
        for step in range(90)
    ]
    write_metrics(tmp_path / "metrics.csv", rows[0], rows)
    results = solved(systems, "h")
    options = {"settings": {"finetune": {"along": "h"}}, "metrics": tmp_path / "metrics.csv"}
    write_report(tmp_path, results, systems=systems, seed=0, **options)
    tab = opened(tmp_path / "index.html")

    for title in "Energy against χ", "Entanglement", "Energy in training":
        expect(figure(tab, "system", title).locator("circle").first).to_be_visible()
    tree = figure(tab, "system", "Tree over the coupling graph")
    assert (tree.locator("circle").count(), tree.locator("polyline").count()) == (6, 10)
    matrix = figure(tab, "system", "Correlations").locator("canvas")
    matrix.hover(position={"x": matrix.bounding_box()["width"] * 5.5 / 6, "y": 5})
    sites, shown = matrix.get_attribute("title").split(": ")
    expected = np.trace(results[0].arrays["correlations"][0, 5])
    assert sites == "sites 0 and 5" and float(shown) == pytest.approx(expected, abs=3e-4)
    assert figure(tab, "training", "Energy per site").locator("circle").count() == 30

    curve = figure(tab, "sweeps", "Fidelity susceptibility")
    hints = curve.locator("circle title").all_text_contents()
    assert [hint.split(":")[0] for hint in hints] == ["h 0.5", "h 0.7", "h 0.9"]
    pair = [result.row["fidelity_susceptibility"] for result in results[6:8]]
    mean, error = map(float, hints[0].splitlines()[0].split(": ")[1].split(" ± "))
    assert error == pytest.approx(np.ptp(pair) / 2, rel=0.05)
    assert mean == pytest.approx(np.mean(pair), abs=error / 10)
    assert curve.locator(".errors").count() == 1 and tab.locator("#sweeps tbody tr").count() == 4

    for row, system in enumerate(systems[1:5], 1):
        tab.locator("#summary td a").nth(row).click()
        expect(tab.locator("#system h2")).to_have_text(f"System {system.tag}")
        assert not any(word in tab.inner_html("main") for word in ("NaN", "undefined", "Infinity"))


def test_hostile_text_stays_text(opened, tmp_path):
    dimer = hzlib.hamiltonian("chain:2")
    systems = [
        dataclasses.replace(
            dimer,
            tag=text,
            parameters={HOSTILE[0]: text, "__proto__": 1},
            **dict.fromkeys(("sweep", "units", "category"), HOSTILE[1]),
            warnings=(text,),
        )
        for text in HOSTILE
    ]
    write_report(tmp_path, solved(systems), systems=systems, settings={"a": HOSTILE}, seed=0)
    tab = opened(tmp_path / "index.html")
    expect(tab.locator("#system h2")).to_have_text(f"System {HOSTILE[0]}")
    assert column(tab, "tag") == column(tab, HOSTILE[0]) == HOSTILE
    assert tab.locator("#warnings p:first-child").all_text_contents() == HOSTILE
    assert HOSTILE[1] in tab.text_content("#sweeps")
    assert tab.locator("script").count() == 2 and tab.locator("img").count() == 0


def test_5000_systems_sort_filter_and_page_in_a_small_document(opened, tmp_path):
    dimer = hzlib.hamiltonian("chain:2")
    energies = np.random.default_rng(0).permutation(5000) - 2500.5
    page = Page([dimer] * 5000, None)
    for row, energy in enumerate(energies):
        described = describe(dimer) | {"tag": f"run {row}", "energy": energy}
        page.add(failure(dimer, "It broke.") if row % 500 == 1 else Result(described))
    page.write(tmp_path / "index.html", settings={})
    tab, kept = opened(tmp_path / "index.html"), np.sort(np.delete(energies, np.s_[1::500]))
    for expected in kept, kept[::-1]:
        tab.get_by_role("button", name="energy").click()
        assert list(map(float, column(tab, "energy"))) == expected[:20].tolist()
    tab.get_by_role("button", name="Last").click()
    assert column(tab, "energy")[-11:] == [str(kept[0]), *[""] * 10]
    assert tab.locator("*").count() < 1000
    tab.get_by_label("Filter by tag").fill("RUN 4999")
    assert column(tab, "tag") == ["run 4999"]
    tab.get_by_label("Filter by tag").fill("")
    tab.get_by_text("list them all").click()
    assert column(tab, "converged") == ["no"] * 10


def test_sampled_values_are_shown_with_their_errors(opened, tmp_path):
    systems = hzlib.hamiltonians("chain:2,h=1,2")
    row = {"energy": -1.23456, "energy_error": 0.012, "mc_energy": -1.3, "mc_error": 0.25}
    row |= {"energy_per_site": -0.61728, "energy_per_site_error": 0.006}
    arrays = {
        "structure_factor/wavevectors": np.array([[0.0], [np.pi]]),
        "structure_factor/values": np.array([[0.1] * 3, [0.5] * 3]),
        "structure_factor/values_error": np.array([[0.09] * 3, [0.01] * 3]),
    }
    page = Page(systems, None)
    page.add(Result(describe(systems[0]) | row, arrays))
    page.add(Result(describe(systems[1]) | {"energy": -2.34567, "energy_error": 0.0}))
    page.write(tmp_path / "index.html", settings={})
    tab = opened(tmp_path / "index.html")
    assert column(tab, "energy") == ["-1.235 ± 0.012", "-2.34567"]
    expect(tab.locator("#system dl")).to_contain_text("mc_energy-1.3 ± 0.25")
    for title, hint in ("Energy per site", "-0.6173 ± 0.006"), ("Peak of S(q) / N", "0.75 ± 0.015"):
        assert hint in figure(tab, "sweeps", title).locator("circle title").text_content()


def test_a_logarithmic_axis_with_one_power_of_ten_is_labelled_all_along(opened, tmp_path):
    write_report(tmp_path, [], settings={}, seed=0)
    ticks = opened(tmp_path / "index.html").evaluate("axis([0.016, 0.5], 0, 1, {log: true}).ticks")
    assert [value for value, _ in ticks] == [0.02, 0.05, 0.1, 0.2, 0.5]


def test_a_report_of_no_systems_opens(opened, tmp_path):
    write_report(tmp_path, [], settings={}, seed=0)
    assert opened(tmp_path / "index.html").text_content("#counts").startswith("0 systems")
