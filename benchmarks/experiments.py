"""thermal and dynamics against QuSpin and TeNPy: python -m benchmarks.experiments [CASE…]

Each program runs in a process of its own on one core, and is timed in CPU seconds from its start.
`--peers PYTHON` names the interpreter that has QuSpin and TeNPy. `lanczos:3x2` and
`evolution:32` are those cases at another size. Errors are taken against a finer run of hzlib,
and `fermions` checks its runs against exact curves.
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

SYSTEMS = Path(__file__).resolve().parents[2] / "shared" / "systems"
TEMPERATURES = [0.1, 0.2, 0.25, 0.5, 1, 2]
OMEGA = np.arange(0, 4, 0.05).tolist()
ONE_CORE = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NPROC"), "1")


def _run(*command: Any) -> dict[str, Any]:
    printed = subprocess.run(command, env=os.environ | ONE_CORE, check=True, stdout=subprocess.PIPE)
    return json.loads(printed.stdout.splitlines()[-1])


def ours(name: str, system: str | dict, **options: Any) -> dict[str, Any]:
    return _run(sys.executable, "-m", __spec__.name, "--own", json.dumps([name, system, options]))


def _own(name: str, system: str | dict, options: dict[str, Any]) -> None:
    from importlib import import_module

    import hzlib
    from hzlib.config import experiments

    settings = getattr(experiments, f"{name.title()}Settings")(seconds=1e5, **options)
    experiment, notes = getattr(import_module(f"hzlib.experiments.{name}"), name), {}
    result = experiment(hzlib.hamiltonian(system), settings, notes=notes)
    used = {
        "seconds": time.process_time(),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "steps": next(iter(notes.values())).shape[-1],
    }
    print(json.dumps(result.row | result.arrays | used, default=lambda array: array.tolist()))


def peer(python: str, name: str, **arguments: Any) -> dict[str, Any]:
    script = Path(__file__).with_name("experiment_peers.py")
    return _run(python, "-P", "-W", "ignore", script, name, json.dumps(arguments))


def _apart(first: Any, second: Any) -> str:
    return f"{100 * np.abs(np.subtract(first, second)).max() / np.max(first):.2f}% of the peak"


def _race(title: str, own: float, other: float) -> None:
    print(f"{title}: {own:.1f} s against {other:.1f} s, ratio {own / other:.2f}", flush=True)


def _errors(name: str, fine: Any, own: Any, other: Any) -> None:
    print(f"  error of {name}: {_apart(fine, own)} against {_apart(fine, other)}", flush=True)


def lanczos(python: str, size: str = "4x2") -> None:
    """The same number of vectors and of steps. QuSpin runs one vector, whose time is multiplied."""
    import hzlib

    spec, vectors = f"kagome:{size},periodic", 16
    own, system = (
        ours("thermal", spec, temperatures=TEMPERATURES[2:], samples=vectors),
        hzlib.hamiltonian(spec),
    )
    other = peer(
        python,
        "lanczos",
        n_sites=system.n_sites,
        pairs=system.pairs.tolist(),
        steps=own["steps"],
        vectors=1,
    )
    seconds = other["seconds"] + (vectors - 1) * other["seconds_for_a_vector"]
    _race(f"{spec}, {vectors} vectors of {own['steps']} steps", own["seconds"], seconds)
    print(f"  {other['seconds_for_a_vector']:.1f} s a vector; ours: {own['megabytes']:.0f} MB")


def purification(python: str) -> None:
    own = ours("thermal", "chain:64", temperatures=TEMPERATURES)
    other = peer(
        python, "purification", n_sites=64, temperatures=TEMPERATURES, step=0.25, smallest=3e-4
    )
    _race("chain:64 down to T = 0.1", own["seconds"], other["seconds"])
    fine = ours("thermal", "chain:64", temperatures=TEMPERATURES, tolerance=5e-4)
    for name in "specific_heat", "susceptibility":
        _errors(name, fine[name], own[name], other[name])


def evolution(python: str, size: str = "64") -> None:
    options = {"method": "tdvp", "q": [1], "omega": OMEGA, "broadening": 0.1}
    own = ours("dynamics", f"chain:{size}", **options)
    other = peer(
        python, "evolution", n_sites=int(size), omega=OMEGA, broadening=0.1, step=1, smallest=1e-3
    )
    _race(f"S(π, ω) of chain:{size}", own["seconds"], other["seconds"])
    fine = ours("dynamics", f"chain:{size}", tolerance=1e-3, **options)
    _errors("S", _zz(fine)[0], _zz(own)[0], other["zz"])


def _zz(result: dict[str, Any]) -> np.ndarray:
    return np.array(result["structure_factor"])[..., 2]


def fermions(_: str) -> None:
    """The spectrum of a random XX chain of 64."""
    system = json.loads((SYSTEMS / "dynamics.jsonl").read_text().splitlines()[-1])
    known = system["metadata"]
    own = ours("dynamics", system, **{key: known[key] for key in ("q", "omega", "broadening")})
    print(f"{system['tag']}: {own['seconds']:.0f} s")
    for q, exact, found in zip(known["q"], known["zz"], _zz(own), strict=True):
        print(f"  q = {q:g} π: off by {_apart(exact, found)}")


def haldane(_: str) -> None:
    """A spin ½ at each end screens the edge states of the spin-1 chain."""
    n_sites, omega = 60, np.arange(0, 1, 0.01)
    system = {
        "n_sites": n_sites,
        "spins": [0.5, *[1] * (n_sites - 2), 0.5],
        "exchange": [[i, i + 1, 1] for i in range(n_sites - 1)],
        "positions": [[i] for i in range(n_sites)],
    }
    own = ours("dynamics", system, q=[1], omega=omega.tolist(), broadening=0.1)
    peak = omega[_zz(own)[0].argmax()]
    print(
        f"S(π, ω) of {n_sites} sites peaks at {peak:.2f}, the gap is 0.41: {own['seconds']:.0f} s"
    )


def length(python: str) -> None:
    short, long = (
        ours("thermal", f"chain:{size}", temperatures=TEMPERATURES) for size in (20, 100)
    )
    _race("chain:100 against chain:20", long["seconds"], short["seconds"])
    print(f"  memory: {long['megabytes']:.0f} MB against {short['megabytes']:.0f} MB")


CASES = {
    case.__name__: case for case in (length, purification, evolution, lanczos, fermions, haldane)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--own", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.own:
        _own(*given.own)
    for case in [] if given.own else given.cases or CASES:
        name, *size = case.split(":")
        CASES[name](given.peers, *size)
