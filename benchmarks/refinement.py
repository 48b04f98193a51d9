"""Refinement against its targets and its peers: python -m benchmarks.refinement [CASE…].

Races are on one core, by CPU time from the start of the process. The large systems run
`hzlib solve` on all cores, by the wall clock. Cases whose files are not in ../shared are skipped.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.refinement_runs import Curve, own_curve, peer_curve
from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.problem import pose
from hzlib.dmrg.sweep import DMRG
from hzlib.ed.exact import lowest_energies
from hzlib.network.block_state import plain
from hzlib.network.bonds import Allowance
from hzlib.network.graph import coupling_graph, spread_order
from hzlib.network.state import chain_shape, random_tree
from hzlib.solver.finetune import finetune
from hzlib.systems.formats.native import to_native
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems

SYSTEMS = Path(__file__).resolve().parents[2] / "shared" / "systems"
# VarBench (varbench/varbench, Apache-2.0), divided by 4 for S = σ/2.
CHAIN_200, SQUARE_6X6 = -88.4415555695, -21.726786042494076


class Bench:
    """Keeps the curves in a file. A peer's curve that is there already is not measured again."""

    def __init__(self, python: str, path: Path | None) -> None:
        self.python, self.path = python, path

    def peer(
        self, peer: str, system: Hamiltonian, seconds: float, enough: float | None = None
    ) -> Curve:
        """`system` must have its sites in a good order."""
        if saved := self._saved().get(system.tag, {}).get(peer):
            return saved
        return self.keep(system, peer, peer_curve(self.python, peer, system, seconds, enough))

    def own(self, system: Hamiltonian, seconds: float, enough: float | None = None) -> Curve:
        return self.keep(system, "hzlib", own_curve(to_native(system), seconds, enough))

    def keep(self, system: Hamiltonian, name: str, value: Curve | float) -> Curve:
        if self.path is not None:
            saved = self._saved()
            saved.setdefault(system.tag, {})[name] = value
            self.path.write_text(json.dumps(saved))
        return value

    def _saved(self) -> dict:
        return json.loads(self.path.read_text()) if self.path and self.path.exists() else {}


def load(entry: str | Path) -> Hamiltonian:
    return load_systems([entry])[0]


def shared(name: str) -> Path:
    (SYSTEMS / name).stat()
    return SYSTEMS / name


def within(reference: float, gap: float) -> float:
    return reference + gap * abs(reference)


def gap_of(energy: float, reference: float) -> float:
    return (energy - reference) / abs(reference)


def time_to(curve: Curve, energy: float) -> float:
    return next((point[0] for point in curve if point[1] <= energy), np.inf)


def show(what: str, value: float, target: float | None = None, detail: str = "") -> None:
    verdict = "" if target is None else f"≤ {target:g}: {'met' if value <= target else 'MISSED'}"
    print(f"{what:58}{value:>13.7g}  {verdict:22}{detail}", flush=True)


def show_ratio(what: str, ours: float, theirs: float, target: float | None = None) -> None:
    show(what, round(ours / theirs, 3), target, f"{ours:.2f} s / {theirs:.2f} s")


def small(_: Bench) -> None:
    gaps, times = [], []
    for system in load_systems([shared("panel.jsonl"), shared("edge_cases.jsonl")]):
        began = time.process_time()
        gaps.append(gap_of(finetune(system, FinetuneSettings()).energy, system.reference.energy))
        times.append(time.process_time() - began)
    show("panel and edge cases: largest gap", max(gaps), 1e-8)
    show("panel and edge cases: furthest below", -min(gaps), 1e-10)
    show("panel and edge cases: median seconds", np.median(times), 1, f"most {max(times):.2f} s")


def honesty(_: Bench) -> None:
    for system in load_systems([shared("varbench.jsonl")]):
        if system.reference.kind == "exact":
            seconds, energy, _, converged, _ = own_curve(to_native(system), 60, seconds=20)[-1]
            gap, detail = gap_of(energy, system.reference.energy), f"{seconds:.1f} s"
            show(f"{system.tag}: gap", gap, 1e-6 if converged else None, f"{detail}, {converged=}")


def against_tenpy(bench: Bench, spec: str, reference: float, gap: float, target: float) -> None:
    system, goal = load(spec), within(reference, gap)
    bench.keep(system, "reference", reference)
    ours = time_to(bench.own(system, 60, within(reference, gap / 5)), goal)
    for peer, bound in ("tenpy", target), ("tenpy_sz", None):
        theirs = time_to(bench.peer(peer, system, 240, goal), goal)
        show_ratio(f"{spec} to {gap:g}: time / {peer}'s", ours, theirs, bound)


def chain(bench: Bench) -> None:
    against_tenpy(bench, "chain:200", CHAIN_200, 1e-8, 0.5)


def square(bench: Bench) -> None:
    against_tenpy(bench, "square:6x6", SQUARE_6X6, 1e-3, 0.25)
    goal = within(SQUARE_6X6, 2e-4)
    ours = own_curve(to_native(load("square:6x6")), 60, goal)
    show("square:6x6 to 0.0002: seconds", round(time_to(ours, goal), 2), 60)


def shuffled(_: Bench) -> None:
    system = load(shared("shuffled_xx_chain_96.json"))
    ordered = system.relabelled(spread_order(coupling_graph(system)))
    goal = within(system.reference.energy, 1e-8)
    times = (time_to(own_curve(to_native(one), 60, goal), goal) for one in (system, ordered))
    show_ratio("XX chain of 96 to 1e-8: time shuffled / in order", *times, 1.5)


def trees_and_networks(bench: Bench) -> None:
    for spec in "chain:16,periodic", "chain:64":
        system = load(spec)
        ours = bench.own(system, 60)
        bench.keep(
            system, "reference", lowest_energies(system)[0] if system.n_sites < 20 else ours[-1][1]
        )
        tree, network = bench.peer("ttnopt", system, 400), bench.peer("netket", system, 90)
        # TTNOpt is timed to its first sweep within a tenth of its final error.
        settled = tree[-1][1] + 0.1 * abs(tree[-1][1] - ours[-1][1])
        for peer, seconds, energy in (
            ("ttnopt", time_to(tree, settled), tree[-1][1]),
            ("netket", 90, max(ours[-1][1], np.mean([point[1] for point in network[-5:]]))),
        ):
            what = f"{spec} to {peer}'s gap of {gap_of(energy, ours[-1][1]):.1e}: time / theirs"
            show_ratio(what, time_to(ours, energy), seconds, 0.1)


def gradients(_: Bench) -> None:
    system = load("chain:16,periodic")
    exact = lowest_energies(system)[0]
    for method, gap in ("lbfgs", 1e-6), ("vmc", 1e-3):
        ours = own_curve(to_native(system), 90, within(exact, gap), method=method)
        show(
            f"ring of 16 by {method} to {gap:g}: seconds",
            round(time_to(ours, within(exact, gap)), 2),
            90,
        )


def scaling(_: Bench) -> None:
    times, rng = [], np.random.default_rng(0)
    for n_sites in 4000, 400:
        layout = Layout(pose(load(f"chain:{n_sites}")), chain_shape(range(n_sites)))
        dmrg = DMRG(layout, plain(random_tree(layout.children, 16, rng, real=True)), rng)
        began = time.process_time()
        dmrg.sweep(Allowance(16), 0.0, lambda _: False)
        times.append(time.process_time() - began)
    show_ratio("one sweep at χ = 16: chain of 4,000 / of 400", *times, 13)


def large(name: str, seconds: float, target: float, _: Bench) -> None:
    """A tenth of the time allowed is left for starting, reading and evaluating."""
    command = [sys.executable, "-c", "from hzlib.cli.app import main; main()", "solve", "--json"]
    command += [str(shared(f"large/{name}.json")), "--seconds", str(0.9 * seconds)]
    began = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    row, usage = json.loads(process.stdout.read()), os.wait4(process.pid, 0)[2]
    show(
        f"{name}: energy",
        row["energy"],
        target,
        f"{row['energy_per_site']:.5f} a site, χ = {row['bond_dimension']}",
    )
    show(f"{name}: seconds", round(time.monotonic() - began, 1), seconds)
    show(f"{name}: GB", round(usage.ru_maxrss / 1e6, 2), 8)


CASES: dict[str, Callable[[Bench], None]] = {
    **{case.__name__: case for case in (small, honesty, chain, shuffled, square)},
    **{case.__name__: case for case in (trees_and_networks, gradients, scaling)},
    "ppp": partial(large, "ppp_ohno_n256", 120, -639.60),
    "rudy256": partial(large, "rudy_n256", 120, 0.99 * -497.5),
    "rudy1024": partial(large, "rudy_n1024", 600, 0.99 * -4040.5),
    "j1j2": partial(large, "j1j2_90x90_obc", 600, -0.465 * 8100),
}


def run_cases(
    parser: argparse.ArgumentParser,
    cases: dict[str, Callable[[Any], None]],
    given: Callable[[argparse.Namespace], Any],
) -> None:
    """Run the cases that are named, or all, on one thread. Each gets `given(arguments)`."""
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"no case is called {unknown.pop()}")
    for name in arguments.cases or cases:
        try:
            with threadpool_limits(1):
                cases[name](given(arguments))
        except FileNotFoundError as error:
            print(f"{name} is skipped: {error.filename} is absent")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--curves", type=Path, help="a JSON file that keeps the curves")
    run_cases(parser, CASES, lambda arguments: Bench(arguments.peers, arguments.curves))


if __name__ == "__main__":
    main()
