"""The pretrained model against its targets: python -m benchmarks.model [CASE…] [--model FILE].

Gaps are in percent. Times are CPU seconds on one core. `validation` is the case to choose a model
by. Cases whose files are not in ../shared are skipped.
"""

import argparse
import dataclasses
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from benchmarks.model_cases import (
    BENCHMARK_SEED,
    OUTPUT,
    VALIDATION_SEED,
    climb,
    drawn,
    min_cut_shape,
    percent,
    references,
)
from benchmarks.refinement import run_cases, shared, show, within
from hzlib.dmrg.product import product_energy
from hzlib.ed.exact import lowest_energies
from hzlib.model.bonds import listed_bonds
from hzlib.model.emit import model_states
from hzlib.model.frames import classical_directions
from hzlib.model.network import Network
from hzlib.model.weights import PRETRAINED
from hzlib.store.models import load_model, starting_model
from hzlib.systems.families import FAMILIES
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems

ROOT = Path(__file__).parents[1]
# With their near relatives, so that nothing like them is left in the training.
LEFT_OUT = (
    *("dm_chain", "ladder", "kitaev", "triangular", "kagome", "xxz_lattice"),
    *("heisenberg_graph", "random_graph", "ising_glass", "dense_glass", "maxcut"),
)
LEFT_OUT_STEPS = 1500


def gaps(network: Network, systems: Sequence[Hamiltonian], bond: int | None = None) -> np.ndarray:
    states = model_states(network, systems, bond)
    return percent((state.energy for state in states), references(systems))


def by_family(systems: Sequence[Hamiltonian], values: np.ndarray) -> dict[str, float]:
    names = np.array([system.category for system in systems])
    return {name: float(np.median(values[names == name])) for name in dict.fromkeys(names.tolist())}


def table(systems: Sequence[Hamiltonian], columns: dict[str, np.ndarray]) -> None:
    """The median of each column, by family and over all. `systems` has a column's families."""
    print(f"| Family | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    medians = [
        by_family(systems, values) | {"all": np.median(values)} for values in columns.values()
    ]
    for name in medians[0]:
        print(
            f"| {name} | {' | '.join(f'{round(column[name], 2) + 0:.2f}' for column in medians)} |"
        )


def validation(network: Network) -> None:
    sizes = {"6–12": (6, 8, 10, 12), "13–16": (13, 14, 15, 16), "32": (32,), "64": (64,)}
    sets = {name: drawn(FAMILIES, counts, VALIDATION_SEED) for name, counts in sizes.items()}
    columns = {
        f"{name} spins": np.repeat(gaps(network, systems), 4 // len(sizes[name]))
        for name, systems in sets.items()
    }
    untrained = gaps(starting_model(network.settings, "random", 0), sets["13–16"])
    table(sets["13–16"], columns | {"13–16, untrained": untrained})


def panel(network: Network) -> None:
    systems = load_systems([shared("panel.jsonl")])
    trained, untrained = (
        gaps(one, systems) for one in (network, starting_model(network.settings, "random", 0))
    )
    table(
        systems, {"trained": trained, "untrained": untrained, "χ = 16": gaps(network, systems, 16)}
    )
    after, before = by_family(systems, trained), by_family(systems, untrained)
    show("panel: median gap", np.median(trained), 0.7)
    show("panel: largest median of a family", max(after.values()), 4)
    show("panel: furthest below the exact energy", -trained.min(), 1e-8)
    # A family that is exact even untrained counts as one that training did not help.
    ratios = [after[name] / before[name] if before[name] > 1e-6 else 1 for name in after]
    show("panel: trained / untrained gap, in the median family", np.median(ratios), 0.5)


def left_out(_: Network) -> None:
    """A shorter run of config/pretrain.yaml, up to 16 spins, on the other families."""
    config = yaml.safe_load((ROOT / "config" / "pretrain.yaml").read_text())
    config["outdir"] = str(OUTPUT.resolve() / "left-out")
    config["pool"] |= {"families": [name for name in FAMILIES if name not in LEFT_OUT]}
    config["pool"] |= {"min_sites": 9, "max_sites": 16}
    config["train"]["steps"] = config["train"]["optimizer"]["decay_steps"] = LEFT_OUT_STEPS
    OUTPUT.mkdir(exist_ok=True)
    (path := OUTPUT.resolve() / "left-out.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "snakemake", "--configfile", str(path), "--until", "train"]
    subprocess.run([*command, "--quiet"], cwd=ROOT, check=True)
    network = load_model(OUTPUT / "left-out" / "train" / "model.eqx")
    systems = drawn(LEFT_OUT, (13, 14, 15, 16), VALIDATION_SEED)
    table(systems, {"left out": (found := gaps(network, systems))})
    show("families left out, 13–16 spins: median gap", np.median(found), 4)
    systems = [one for one in load_systems([shared("panel.jsonl")]) if one.category in LEFT_OUT]
    show("families left out, in the panel: median gap", np.median(gaps(network, systems)), 4)


def varbench(network: Network) -> None:
    systems = [one for one in load_systems([shared("varbench.jsonl")]) if one.n_sites >= 32]
    directions = (classical_directions(listed_bonds(one))[: one.n_sites] for one in systems)
    products = map(product_energy, systems, directions)
    classical, found = percent(products, references(systems)), []
    for system, baseline in zip(systems, classical, strict=True):
        began = time.process_time()
        found.append(gaps(network, [system])[0])
        show(
            system.tag,
            round(found[-1], 2),
            round(baseline, 1),
            f"{time.process_time() - began:.2f} s",
        )
    show("varbench, 32–400 spins: median gap", np.median(found), 4)


def invariance(network: Network) -> None:
    rng = np.random.default_rng(BENCHMARK_SEED)

    def turned(system: Hamiltonian, count: int) -> Hamiltonian:
        rotations = Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()
        return system.rotated(np.broadcast_to(rotations, (system.n_sites, 3, 3)))

    changes = {
        "relabelled": (1, lambda one: one.relabelled(rng.permutation(one.n_sites))),
        "rotated as a whole": (1, lambda one: turned(one, 1)),
        "rotated site by site": (1, lambda one: turned(one, one.n_sites)),
        "rescaled": (
            370,
            lambda one: dataclasses.replace(
                one, exchange=370 * one.exchange, field=370 * one.field
            ),
        ),
    }
    systems = drawn(FAMILIES, (10, 13, 16, 16, 24), BENCHMARK_SEED)
    before = np.array([state.energy for state in model_states(network, systems)])
    for name, (factor, change) in changes.items():
        after = (
            state.energy / factor for state in model_states(network, list(map(change, systems)))
        )
        moved = np.abs(percent(after, before))
        detail = f"nine in ten under {np.quantile(moved, 0.9):.2f}, largest {moved.max():.2f}"
        show(f"{name}: median change", np.median(moved), 0.5, detail)


def routes(network: Network) -> None:
    """Every shape gets the same six sweeps at χ = 8, from random tensors."""
    for size in 16, 32:
        systems = drawn(["heisenberg_graph"], [size] * 32, BENCHMARK_SEED)
        shapes = {
            "router": [state.tree.children for state in model_states(network, systems, 8)],
            "equal halves": [min_cut_shape(system, halves=True) for system in systems],
            "unequal parts": [min_cut_shape(system, halves=False) for system in systems],
        }
        medians = {}
        for name, each in shapes.items():
            pairs = zip(systems, each, strict=True)
            energies = (climb(*pair, max_bond=8, max_sweeps=6)[0] for pair in pairs)
            medians[name] = np.median(percent(energies, references(systems)))
        for name, target in ("equal halves", 0.9), ("unequal parts", None):
            detail = f"{medians['router']:.2f} / {medians[name]:.2f}"
            what = f"cubic graphs of {size}: router / min-cut into {name}"
            show(what, round(medians["router"] / medians[name], 3), target, detail)


def speed(network: Network) -> None:
    """Lanczos takes the same time on like systems, so it is run on every tenth."""
    systems = drawn(FAMILIES, [16] * 48, BENCHMARK_SEED)[:1000]
    model_states(network, systems[:1])
    began = time.process_time()
    states = model_states(network, systems)
    ours, began = time.process_time() - began, time.process_time()
    for system in systems[::10]:
        lowest_energies(system)
    lanczos, began = 10 * (time.process_time() - began), time.process_time()
    for system, state in zip(systems, states, strict=True):
        climb(system, min_cut_shape(system, halves=False), within(state.energy, 1e-6))
    for name, theirs, target in (
        ("Lanczos", lanczos, 20),
        ("sweeps", time.process_time() - began, 3),
    ):
        detail = f"{ours:.1f} s / {theirs:.1f} s: {theirs / ours:.1f} times faster"
        show(
            f"1,000 systems of 16: zero-shot / {name}", ours / theirs, round(1 / target, 4), detail
        )


def refinement(network: Network) -> None:
    """Both starts are on the model's shape, and its time to emit is counted apart."""
    families = "xxz_chain", "j1j2_chain", "dm_chain", "tfi_chain", "field_chain", "ising_glass"
    for size in 12, 16, 32, 64:
        systems, times = drawn(families, [size], VALIDATION_SEED), []
        for system, exact in zip(systems, references(systems), strict=True):
            began, (state,) = time.process_time(), model_states(network, [system])
            emitting, goal = time.process_time() - began, within(exact, 1e-4)
            runs = [climb(system, x, goal, seconds=5) for x in (state.tree, state.tree.children)]
            if max(energy for energy, _ in runs) <= goal:
                times.append([emitting, *(seconds for _, seconds in runs)])
        emitting, warm, cold = np.transpose(times)
        detail = f"{np.median((emitting + warm) / cold):.2f} with emitting; {len(times)} systems"
        what = f"{size} spins to 1e-4: time from the model / from random"
        show(what, round(np.median(warm / cold), 2), None, detail)


CASES: dict[str, Callable[[Network], None]] = {
    case.__name__: case
    for case in (validation, panel, left_out, varbench, invariance, routes, speed, refinement)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=PRETRAINED)
    run_cases(parser, CASES, lambda arguments: load_model(arguments.model))


if __name__ == "__main__":
    main()
