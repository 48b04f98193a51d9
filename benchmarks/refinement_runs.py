"""Runs of hzlib and of its peers on one core, as curves of energy against CPU time."""

import json
import os
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil

Curve = list[tuple]
"""(seconds, energy, peak MB); the last point of a run of ours adds `converged` and `stages`."""
ONE_CORE = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NPROC"), "1"
)
HERE = Path(__file__).parent


def curve(command: list[str], request: dict, seconds: float, enough: float | None = None) -> Curve:
    """What `command` prints, until it has used `seconds` of CPU or has got down to `enough`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    points: Curve = []
    with psutil.Popen(command, env=os.environ | ONE_CORE, text=True, **pipes) as process:
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.5):
                if sum(process.cpu_times()[:2]) > seconds:
                    process.kill()

        watcher = threading.Thread(target=watch)
        watcher.start()
        process.stdin.write(json.dumps(request))
        process.stdin.close()
        for line in process.stdout:
            points.append(tuple(json.loads(line)))
            if enough is not None and points[-1][1] <= enough:
                break
        done.set()
        watcher.join()
        process.kill()
    if not points:
        raise SystemExit(f"{command} gave no energy. Is the `bench` extra installed?")
    return [point for point in points if point[0] <= seconds]


def peer_curve(
    python: str, peer: str, system, seconds: float, enough: float | None = None
) -> Curve:
    """`system` has isotropic or XXZ couplings, equal spins, and its sites in a good order."""
    request = {"peer": peer, "n_sites": system.n_sites, "pairs": system.pairs.tolist()}
    (across, _, along), spin = system.exchange.diagonal(0, 1, 2).T, system.spins[0]
    options = {"couplings": across.tolist()} if (across != 1).any() else {}
    options |= {"delta": along[0] / across[0]} if along[0] != across[0] else {}
    options |= {"spin": spin} if spin != 0.5 else {}
    return curve([python, str(HERE / "peers.py")], request | options, seconds, enough)


def own_curve(native: dict, limit: float, enough: float | None = None, **settings) -> Curve:
    """`native` is the system in the native format. The run is killed after `limit` seconds."""
    request = {"system": native, "settings": {"seconds": limit} | settings}
    return curve([sys.executable, "-m", __spec__.name], request, limit, enough)


def main() -> None:
    sys.modules["matplotlib"] = None  # as the `hzlib` command does
    from hzlib import clock
    from hzlib.config.refinement import FinetuneSettings
    from hzlib.dmrg.solver import gains_from_an_entrant, refine
    from hzlib.network.block_state import plain
    from hzlib.solver.zero_shot import contestant
    from hzlib.systems.formats.native import from_native

    def show(energy: float, *more: object) -> None:
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(json.dumps([time.process_time(), energy, megabytes, *more]), flush=True)

    # Like the peers' budgets, ours runs by CPU time, whatever else the machine is doing.
    clock.time = SimpleNamespace(monotonic=time.process_time)
    request = json.load(sys.stdin)
    system, settings = from_native(request["system"]), FinetuneSettings(**request["settings"])
    # As in `hzlib solve`, the shipped model's tree is a contestant where that may help.
    model = gains_from_an_entrant(system, settings) and contestant(system, settings, None)
    entrants = {"model": plain(model.tree)} if model else {}
    spent = time.process_time() + 0.02 * settings.seconds
    state = refine(
        system, settings, entrants=entrants, spent=spent, report=lambda _, stage: show(stage.energy)
    )
    show(state.energy, state.converged, state.stages)


if __name__ == "__main__":
    main()
