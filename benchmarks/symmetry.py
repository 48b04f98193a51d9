"""Symmetry-projected trees: python -m benchmarks.symmetry [kernels | race | scaling] --help

`race` and `scaling` use the cores and GPUs that they are started on, and go by the wall clock. Each
finished run is added to the file `--out`, and is not run again.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import hzlib
from hzlib import devices
from hzlib.config.refinement import FinetuneSettings

HERE = Path(__file__).parent
TARGETS = {
    "J1J2_square_36_P_0.5": 3e-3,
    "Heisenberg_triangular_36_P": 1e-2,
    "J1J2_square_100_P_0.5": 1.3e-2,
}
SOLVERS = ("hzlib", "tenpy_sz", "netket_symmetric")


def kernels() -> None:
    """The time for one image of one walker, in multiply-adds of a large matrix product."""
    import jax

    from benchmarks.kernels import Kernel, cpu_seconds
    from hzlib.network.arithmetic import matmul
    from hzlib.network.state import balanced_shape, random_tree
    from hzlib.optim.sharding import device_mesh
    from hzlib.vmc.blocks import tabulated
    from hzlib.vmc.group import symmetries_of
    from hzlib.vmc.sampler import Sampler

    def finished(kernel: Callable, *arguments: object) -> None:
        jax.block_until_ready(kernel(*arguments))

    symmetries = symmetries_of(hzlib.hamiltonian("square:6x6,periodic,J2=0.5"))
    sector, rng, count = symmetries.sectors(18)[0], np.random.default_rng(0), 64
    quarters = balanced_shape(np.arange(36).reshape(2, 3, 2, 3).swapaxes(1, 2).ravel())
    square = np.ones((1024, 1024), np.float32)
    print("periodic 6×6 J1–J2, 576 elements; costs in multiply-adds of a matrix product / χ³")
    print(" χ  amplitude  with HΨ  with HΨ and ∂Ψ  µs for the last")
    for bond in 8, 16, 32:
        blocks, children, tensors = tabulated(random_tree(quarters, bond, rng, real=True))
        mesh = device_mesh(jax.devices()[:1])
        sampler = Sampler.of(symmetries.system, blocks, children.tolist(), mesh)
        arguments = tensors, sector, sampler.draw(tensors, sector, count, rng)
        bases = [np.eye(tensor.shape[-1]) for tensor in tensors]
        jobs = {
            "product": Kernel(matmul, square, square),
            "amplitude": partial(sampler.log_amplitudes, *arguments),
            "terms": partial(sampler.terms, *arguments),
            "values": partial(finished, sampler.values, *arguments, bases),
        }
        product, *seconds = cpu_seconds(jobs, 3).values()
        each = np.array(seconds) / (count * len(sector.flips))
        costs = each / (product / 1024**3) / bond**3
        print("{:2}  {:9.1f}  {:7.1f}  {:14.1f}  {:15.2f}".format(bond, *costs, 1e6 * each[-1]))


def system_of(run: dict, file: str) -> hzlib.Hamiltonian:
    return next(system for system in hzlib.hamiltonians(file) if system.tag == run["tag"])


def progress(history: np.ndarray, system: hzlib.Hamiltonian) -> dict:
    """The count of steps, and [seconds, energy, its error] for each sixteenth of them."""
    parts = np.array_split(history * [1, system.scale] + [0, system.offset], 16)
    curve = [
        [*part.mean(0), part[:, 1].std(ddof=1) / len(part) ** 0.5]
        for part in parts
        if len(part) > 1
    ]
    return {"steps": len(history), "curve": curve}


def solved(run: dict, file: str) -> dict:
    """`hzlib solve --symmetry`, with all its defaults."""
    system = system_of(run, file)
    state = hzlib.solve(system, symmetry=True, seconds=run["seconds"])
    row = state.summary()
    names = "energy", "energy_error", "variance", "bond_dimension", "tree_energy"
    found = {name: row.get(name) for name in (*names, "group_order", "effective_samples")}
    projection = getattr(state._refined, "projection", None)
    history = projection.history if projection else np.zeros((0, 2))
    return found | {"took": row["seconds"]} | progress(history, system)


def projected(run: dict, file: str) -> dict:
    """The projection alone, at a fixed χ and group."""
    from hzlib.clock import Clock
    from hzlib.vmc.group import symmetries_of
    from hzlib.vmc.sampler import local_mesh
    from hzlib.vmc.schedule import Schedule
    from hzlib.vmc.solver import Search

    clock, system = Clock.start(run["seconds"]), system_of(run, file)
    schedule = Schedule(run["bond"], run["permutations"], run["samples"])
    settings = FinetuneSettings(symmetry=True, seconds=run["seconds"])
    mesh = local_mesh(devices.available_cores())
    search = Search(symmetries_of(system), settings, None, clock, mesh, schedule)
    state = search.optimised(search.begin(), lambda *_: True)
    found, scale = state.estimate, system.scale
    return {
        "energy": system.offset + scale * found.mean,
        "energy_error": scale * found.error,
        "variance": scale**2 * found.variance,
        "effective_samples": found.effective_samples,
        "group_order": len(state.sector.flips) * min(state.sector.modulus, 2),
        "device": mesh.devices[0].device_kind,
        "took": clock.elapsed,
    } | progress(state.history, system)


def by_a_peer(run: dict, options: argparse.Namespace) -> dict:
    """DMRG's last whole sweep, or the mean of a network's last tenth of steps."""
    from hzlib.dmrg.shapes import chain_order
    from hzlib.network.graph import coupling_graph

    system = system_of(run, options.systems)
    if run["solver"].startswith("tenpy"):
        system = system.relabelled(chain_order(coupling_graph(system), np.random.default_rng(0)))
    request = {"peer": run["solver"], "n_sites": system.n_sites, "pairs": system.pairs.tolist()}
    request |= {"couplings": system.exchange[:, 2, 2].tolist(), "wall": True}
    command = [options.peer_python, str(HERE / "peers.py")]
    try:
        ended = subprocess.run(
            command, input=json.dumps(request).encode(), timeout=run["seconds"], capture_output=True
        )
        sys.exit(f"{run['solver']} failed. Is the `bench` extra there?\n{ended.stderr.decode()}")
    except subprocess.TimeoutExpired as stopped:
        points = [json.loads(line) for line in (stopped.stdout or b"").splitlines()]
    if not points:
        return {"energy": None}
    found = {"steps": len(points), "curve": points[:: -(-len(points) // 40)]}
    last = [point[1] for point in points[-max(len(points) // 10, 4) :]]
    if run["solver"].startswith("tenpy") or len(last) < 2:
        return found | {"energy": last[-1], "energy_error": 0.0}
    return found | {
        "energy": np.mean(last),
        "energy_error": np.std(last, ddof=1) / len(last) ** 0.5,
    }


def carry_out(runs: list[dict], options: argparse.Namespace) -> None:
    cores = devices.available_cores()
    os.environ.update(
        dict.fromkeys(devices.THREAD_VARIABLES, str(max(cores // options.parallel, 1)))
    )
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    lines = options.out.read_text().splitlines() if options.out.exists() else []
    done = [json.loads(line) for line in lines]
    options.out.parent.mkdir(parents=True, exist_ok=True)

    def outcome(run: dict) -> dict:
        run |= {"cores": cores, "parallel": options.parallel}
        if earlier := [record for record in done if record["run"] == run]:
            return earlier[0]
        if run["solver"] in SOLVERS[1:]:
            found = by_a_peer(run, options)
        else:
            command = [sys.executable, "-m", __spec__.name, "one", "--systems", options.systems]
            found = json.loads(subprocess.check_output(command, input=json.dumps(run), text=True))
        with options.out.open("a") as file:
            file.write(json.dumps({"run": run} | found) + "\n")
        return {"run": run} | found

    with ThreadPoolExecutor(options.parallel) as pool:
        for record in pool.map(outcome, runs):
            run, reference = record["run"], system_of(record["run"], options.systems).reference
            text = "no energy in this time"
            if record["energy"] is not None:
                gap = (record["energy"] - reference.energy) / abs(reference.energy)
                text = f"gap {gap:.2e} ± {record['energy_error'] / abs(reference.energy):.0e}"
            if run["solver"] == "hzlib" and run["tag"] in TARGETS:
                text += f" (target {TARGETS[run['tag']]:.1e})"
            print(*(f"{name}={value}" for name, value in run.items()), text, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", nargs="?", default="kernels", choices=["kernels", "race", "scaling", "one"])
    add("--systems", default=str(HERE.parents[1] / "shared" / "systems" / "varbench.jsonl"))
    add("--tags", nargs="+", default=list(TARGETS))
    add("--seconds", nargs="+", type=float, default=[1800.0])
    add("--out", type=Path, default=Path("results/benchmarks/symmetry.jsonl"))
    add("--parallel", type=int, default=1, help="runs side by side")
    add("--solvers", nargs="+", default=SOLVERS, choices=SOLVERS, help="for race")
    add("--peer-python", default=sys.executable, help="for race: has TeNPy and NetKet")
    add("--bonds", nargs="+", type=int, default=[8, 16, 32], help="for scaling")
    add("--permutations", nargs="+", type=int, default=[2048], help="for scaling: at most")
    add("--samples", nargs="+", type=int, default=[128], help="for scaling: in a step")
    options = parser.parse_args()
    devices.configure()
    if options.part == "kernels":
        kernels()
    elif options.part == "one":
        run = json.load(sys.stdin)
        print(json.dumps((solved if run["solver"] == "hzlib" else projected)(run, options.systems)))
    else:
        grid = {"tag": options.tags, "seconds": options.seconds, "solver": options.solvers}
        if options.part == "scaling":
            grid |= {"solver": ["projection"], "bond": options.bonds}
            grid |= {"permutations": options.permutations, "samples": options.samples}
        points = itertools.product(*grid.values())
        carry_out([dict(zip(grid, point, strict=True)) for point in points], options)


if __name__ == "__main__":
    main()
