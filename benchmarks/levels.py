"""`exact` against QuSpin, and the cost of degeneracy: python -m benchmarks.levels [CASE…]

QuSpin runs if --peer-python names a Python that has it. Each solver gets one thread and the same
sectors, and is timed from the start of its process.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import hzlib
from hzlib.config.refinement import ExactSettings
from hzlib.ed.exact import search_of
from hzlib.levels.ground import GroundSpace, ground_space
from hzlib.levels.observables import observables
from hzlib.levels.pure import measured
from hzlib.systems.automorphisms import generated

# A spec, a momentum if only one is solved, and whether QuSpin runs too.
DIAGONALISED = {
    "ring24": ("chain:24,periodic", None, True),
    "kagome27": ("kagome:3x3,periodic", None, True),
    "kagome27k": ("kagome:3x3,periodic", "2/3,0", True),
    "ring30k": ("chain:30,periodic", "14/15", False),
}
SOLVED = (
    "chain:16,periodic",
    "square:4x4,periodic,J2=0.5",
    "chain:20,periodic,J2=0.3",
    "chain:32,periodic,tfi,J=-1,h=0.3",
    "chain:40,J2=0.2",
    "chain:40,xxz,delta=2",
    "chain:32,periodic,J2=0.5",
    "ladder:20",
)
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def timed(command: list[str], given: str = "", most: float = 1e6) -> tuple[float, float, float]:
    """The energy that a process prints within `most` CPU seconds, those, and its peak in GB."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | ONE_THREAD, **pipes) as process:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (round(most), round(most)))
        process.stdin.write(given)
        process.stdin.close()
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    energy = json.loads(output.splitlines()[-1])["energy"] if output else np.nan
    return energy, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def quspin_task(spec: str, momentum: str | None) -> dict[str, Any]:
    """The sectors that `exact` solves, as QuSpin's maps and quantum numbers."""
    system = hzlib.hamiltonian(spec)
    wanted = ExactSettings(momentum=momentum).momentum
    search = search_of(system, momentum=wanted)
    group, generators = search.symmetry.permutations, {}
    reached = group[:1]
    for place, element in enumerate(group):
        if not (reached == element).all(axis=1).any():
            generators[place] = len(generated(group[:1], [element], len(group)))
            reached = generated(reached, [element], len(group))
    sectors = []
    for block in search.blocks:
        row = search.symmetry.characters[block.images[0].character]
        turns = np.angle(row) / (2 * np.pi)
        maps = [(group[k].tolist(), round(turns[k] * n) % n) for k, n in generators.items()]
        maps += [((-1 - group[0]).tolist(), (1 - block.flip) // 2)] if block.flip else []
        sectors.append({"maps": maps, "real": not row.imag.any()})
    couplings = zip(system.exchange[:, 2, 2].tolist(), system.pairs.tolist(), strict=True)
    bonds = [[coupling, *pair] for coupling, pair in couplings]
    return {"n_sites": system.n_sites, "bonds": bonds, "sectors": sectors}


def diagonalise(name: str, peer: str | None, patience: float) -> None:
    spec, momentum, raced = DIAGONALISED[name]
    flags = ["--json", *(["--momentum", momentum] if momentum else [])]
    ours = timed(
        [sys.executable, "-c", "from hzlib.cli.app import main; main()", "exact", spec, *flags]
    )
    line = f"{name:10} hzlib {ours[0]:.10f} {ours[1]:6.1f} s {ours[2]:4.1f} GB"
    if peer and raced:
        task, script = quspin_task(spec, momentum), Path(__file__).with_name("quspin_peer.py")
        theirs = timed([peer, str(script)], json.dumps(task), patience * ours[1])
        line += f" | QuSpin {theirs[0]:.10f} {theirs[1]:6.1f} s {theirs[2]:4.1f} GB"
        line += f" | {len(task['sectors'])} sectors, ratio {ours[1] / theirs[1]:.2f} (target ≤ 1)"
    print(line, flush=True)


def degeneracy(spec: str) -> None:
    """A solve with the observables of the ground space, over one with those of its own state."""
    system, began = hzlib.hamiltonian(spec), time.process_time()
    state = hzlib.solve(system)._refined
    solved = time.process_time()
    observables(GroundSpace(system, measured(system, state.state)))
    alone = time.process_time()
    observables(space := ground_space(system, state))
    whole, alone = solved - began + time.process_time() - alone, alone - began
    line = f"{spec:36} degeneracy {space.degeneracy} {alone:6.2f} s {whole:6.2f} s"
    print(f"{line}  ratio {whole / alone:.1f} (target ≤ 3)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["ring24", "degeneracy"])
    parser.add_argument("--peer-python")
    parser.add_argument("--patience", type=float, default=20, help="QuSpin's limit, × our time")
    options = parser.parse_args()
    for name in options.cases:
        if name == "degeneracy":
            hzlib.solve("chain:4", observables=True).summary()  # imports
            with threadpool_limits(1):
                for spec in SOLVED:
                    degeneracy(spec)
        else:
            diagonalise(name, options.peer_python, options.patience)


if __name__ == "__main__":
    main()
