"""The report of 5,000 systems, written and then used in Chromium: python -m benchmarks.report"""

import shutil
import tempfile
import time
from pathlib import Path

import hzlib
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.refinement import FinetuneSettings
from hzlib.report.write import write_report
from hzlib.solver.solve import Request
from hzlib.store.results import Result, describe

SPEC = "square:10x10,J_disorder=0.3,J2=0..0.9..0.1,seed=1..500"
_METRICS = "Performance.getMetrics"
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


def write(folder: Path) -> None:
    """Every system is given the arrays of the first, which cost the report as much as its own."""
    systems = hzlib.hamiltonians(SPEC)
    rough = FinetuneSettings(max_bond=6, max_sweeps=2)
    (first,) = Request(rough, EvaluateSettings(samples=0, observables=True))(systems[:1])
    # The correlations of all would take 3.6 GB in results.h5.
    arrays = first.arrays | {"correlations": first.arrays["correlations"][:40, :40]}
    results = (Result(first.row | describe(system), arrays) for system in systems)
    began = time.process_time()
    write_report(folder, results, systems=systems, settings={}, seed=0)
    print(f"all three files of {len(systems)} systems: {time.process_time() - began:.0f} CPU-s")
    print(f"index.html: {(folder / 'index.html').stat().st_size / 1e6:.0f} MB")


def use(page: Path, chromium: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = [f"--disable-{feature}" for feature in QUIET]
        tab = playwright.chromium.launch(executable_path=chromium, args=arguments).new_page()
        tab.wait_for_timeout(5000)  # the browser's own start is no part of it
        meter = tab.context.new_cdp_session(tab)
        meter.send("Performance.enable", {"timeDomain": "threadTicks"})
        began = time.perf_counter()
        tab.goto(page.as_uri(), timeout=0)
        for name, part in ("tables and a system", "#system dl"), ("first figure", ".main-svg"):
            tab.wait_for_selector(part, timeout=0)
            used = {one["name"]: one["value"] for one in meter.send(_METRICS)["metrics"]}
            print(
                f"{name}: {time.perf_counter() - began:.1f} s; {used['ThreadTime']:.1f} CPU-s on "
                f"the page's main thread, {used['ProcessTime']:.1f} on all of its threads"
            )
        sorting = """() => {
            const began = performance.now();
            document.querySelector("#summary th button").click();
            return performance.now() - began;
        }"""
        print(f"sorting by tag: {tab.evaluate(sorting):.0f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        if chromium := shutil.which("chromium"):
            use(Path(folder, "index.html"), chromium)


if __name__ == "__main__":
    main()
