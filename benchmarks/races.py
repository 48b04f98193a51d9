"""Races against block2 and TeNPy, two cores, and extrapolation: python -m benchmarks.races [CASE…].

A peer gets the sites in a good order, and hzlib gets them shuffled. Times are CPU seconds on one
core from the start of the process, except for two cores against one.
"""

import argparse
import sys
import time
import timeit
import tomllib
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.refinement import (
    CHAIN_200,
    SQUARE_6X6,
    SYSTEMS,
    Bench,
    load,
    run_cases,
    shared,
    show,
    show_ratio,
    time_to,
    within,
)
from benchmarks.refinement_runs import own_curve
from hzlib.dmrg.extrapolation import extrapolated
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.problem import families
from hzlib.dmrg.result import Stage
from hzlib.dmrg.shapes import chain_order
from hzlib.dmrg.starts import random_start
from hzlib.dmrg.sweep import DMRG
from hzlib.network.bonds import Allowance
from hzlib.network.graph import coupling_graph
from hzlib.network.state import chain_shape
from hzlib.systems.formats.native import to_native
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems
from hzlib.tensors.threads import sector_threads

KAGOME_36 = -15.781555119  # arXiv:1103.1159
KITAEV_24 = "honeycomb:cluster=2,2,-2,4,kitaev,K=1", -4.7642983587  # by diagonalisation
# VarBench's periodic 6×6 lattices, by J2.
J1J2_6X6 = {0.3: -20.248541, 0.4: -19.070820, 0.5: -18.137148, 0.6: -17.756589, 0.7: -19.080044}


def heisenberg(pairs, tag):
    n_sites, exchange = np.max(pairs) + 1, np.tile(np.eye(3), (len(pairs), 1, 1))
    return Hamiltonian(n_sites, pairs, exchange, np.zeros((n_sites, 3)), tag=tag)


def in_our_order(system):
    return system.relabelled(chain_order(coupling_graph(system), np.random.default_rng(0)))


def system_of(name):
    if name == "cubic_48":
        return in_our_order(
            heisenberg(np.array(nx.random_regular_graph(3, 48, seed=0).edges), name)
        )
    if name == "kagome_36":
        text = (SYSTEMS.parent / "formats/xdiag/kagome.36.J1J2J3.pbc.toml").read_text()
        rows = tomllib.loads(text)["Interactions"]
        return in_our_order(heisenberg([row[2:] for row in rows if row[0] == "J1"], name))
    if ":" in name:
        return load(name)
    return next(one for one in load_systems([shared("races.jsonl")]) if one.tag == name)


def shuffled(system):
    return system.relabelled(np.random.default_rng(0).permutation(system.n_sites))


def race(name, peer, seconds, target, bench):
    """To the last energy that the peer has within `seconds`.

    Our energy is known only at the end of a sweep, and each takes longer than all before it. So a
    second run is given the target's share of the peer's time as its `seconds`.
    """
    system = system_of(name)
    theirs, goal, megabytes = bench.peer(peer, system, seconds)[-1]
    ours = bench.own(shuffled(system), 60, goal)
    show_ratio(f"{system.tag} to {goal:.7f}: time / {peer}'s", time_to(ours, goal), theirs, target)
    given = own_curve(to_native(shuffled(system)), 60, goal, seconds=target * theirs)
    detail = f"{given[-1][0]:.2f} s"
    show(f"  energy − {peer}'s, given {target * theirs:.1f} s", given[-1][1] - goal, 0, detail)
    if peer == "block2":
        tuned = time_to(bench.peer("block2_tuned", system, 1.5 * seconds, goal), goal)
        show_ratio("  the same / block2_tuned's", time_to(ours, goal), tuned, target)
    if name == "j1j2_cylinder_12x6":
        detail = f"{ours[-1][2]:.0f} MB / {megabytes:.0f} MB"
        show(f"{system.tag}: peak memory / {peer}'s", round(ours[-1][2] / megabytes, 2), 1, detail)
    if name == "square:6x6":
        bench.keep(system, "reference", SQUARE_6X6)


def chain(bench):
    system, goal = load("chain:200"), within(CHAIN_200, 1e-8)
    bench.keep(system, "reference", CHAIN_200)
    ours = time_to(bench.own(shuffled(system), 60, goal), goal)
    for peer in "block2", "block2_tuned":
        theirs = time_to(bench.peer(peer, system, 60, goal), goal)
        show_ratio(f"chain of 200 to 1e-8: time / {peer}'s", ours, theirs, 1)


def kagome(bench, seconds=120):
    system = system_of("kagome_36")
    bench.keep(system, "reference", KAGOME_36)
    ours, theirs = (
        bench.own(shuffled(system), seconds)[-1][1],
        bench.peer("block2", system, seconds)[-1][1],
    )
    show(
        f"kagome torus of 36, {seconds} s: energy − block2's",
        ours - theirs,
        0,
        f"{ours:.6f} − {theirs:.6f}",
    )


def cores(_):
    """One sweep of the open 6×6 lattice at 500 multiplets, by the wall clock."""
    system, rng, times = load("square:6x6"), np.random.default_rng(0), []
    layout = Layout(families(system)[0], chain_shape(range(36)))
    dmrg = DMRG(layout, random_start(layout, rng), rng, single=True)
    for count in 16, 40, 100, 250, 500:
        dmrg.sweep(Allowance(count), 0.0, lambda _: False, actions=2)
    for threads in 1, 2:
        with sector_threads(threads):
            began = time.monotonic()
            dmrg.sweep(Allowance(500), 0.0, lambda _: False)
            times.append(time.monotonic() - began)
    show_ratio("a sweep at 500 multiplets: time on two cores / on one", *times[::-1], 1 / 1.5)
    # Two virtual cores may share one core's arithmetic.
    square = np.ones((2000, 2000), np.float32)
    for threads in 1, 2:
        with threadpool_limits(threads):
            times.append(timeit.timeit(lambda: square @ square, number=10))
    show_ratio("  the same for a large matrix product", times[3], times[2])


def extrapolation(bench, seconds=20):
    exact = [
        one for one in load_systems([shared("varbench.jsonl")]) if one.reference.kind == "exact"
    ]
    cases = [
        (one, one.reference.energy)
        for one in exact
        if one.n_sites == 36 and "j1j2" not in one.tag.lower()
    ]
    cases += [
        (load(f"square:6x6,periodic,j1j2,J2={j2}"), energy) for j2, energy in J1J2_6X6.items()
    ]
    cases += [(system_of("kagome_36"), KAGOME_36), (load(KITAEV_24[0]), KITAEV_24[1])]
    covered, closer = 0, []
    for system, reference in cases:
        stages = own_curve(to_native(system), 4 * seconds, seconds=seconds)[-1][4]
        bench.keep(system, "stages", [reference, stages])
        fit, error = extrapolated([Stage(*stage) for stage in stages]), stages[-1][1] - reference
        miss = fit.energy - reference if fit else error
        covered += bool(fit) and abs(miss) <= 2 * fit.error
        closer.append(abs(miss) / error)
        detail = f"extrapolated {miss:+.2e} ± {fit.error:.1e}" if fit else "withheld"
        show(f"{system.tag}: error", error, None, detail)
    show("extrapolation: share not within twice its error", 1 - covered / len(cases), 0.2)
    show("extrapolation: median of its error / that of `energy`", np.median(closer), 0.2)


CASES = {
    "chain": chain,
    "square": partial(race, "square:6x6", "block2", 50, 0.5),
    "j1j2": partial(race, "j1j2_cylinder_12x6", "block2", 50, 0.5),
    "triangular": partial(race, "triangular_cylinder_12x6", "block2", 50, 0.5),
    "ring": partial(race, "ring_100", "block2", 50, 0.5),
    "spin1": partial(race, "spin1_cylinder_10x4", "block2", 50, 0.5),
    "xxz": partial(race, "xxz_cylinder_10x6", "tenpy_sz", 45, 1 / 3),
    "cubic": partial(race, "cubic_48", "tenpy_sz", 45, 1 / 3),
    **{case.__name__: case for case in (kagome, cores, extrapolation)},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--curves", type=Path, help="a JSON file that keeps the curves")
    run_cases(parser, CASES, lambda arguments: Bench(arguments.peers, arguments.curves))


if __name__ == "__main__":
    main()
