"""One model for a J1–J2 diagram: python -m benchmarks.family [step | diagram NAME] --help

`diagram` runs the campaign through Snakemake, on the cores that it is given. With `--peers` it then
spends the same CPU time on separate solves, and on starting each point from its neighbour.
"""

import argparse
import csv
import dataclasses
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hzlib
from hzlib import devices
from hzlib.config.refinement import FinetuneSettings

ROOT = Path(__file__).parents[1]
# VarBench's: exact on 6×6, and the best variational energy on 10×10.
EXACT = {0.3: -20.248541, 0.4: -19.070820, 0.5: -18.137148, 0.6: -17.756589, 0.7: -19.080044}
REFERENCES = {"6x6": EXACT, "10x10": {0.5: -49.76921}}
# The size, the values of J2, the seconds, and the largest gap.
DIAGRAMS = {
    "6x6": ("6x6", "0.3..0.55..0.01", 600, 5e-4),
    "transition": ("6x6", "0.3..0.7..0.02", 900, 2e-3),
    "10x10": ("10x10", "0.4..0.55..0.01", 3600, 5e-3),
}


def step(bond: int = 16, samples: int = 16) -> None:
    """The step's cost on one core, against a large matrix product's rate."""
    import jax

    from benchmarks.kernels import cpu_seconds
    from hzlib.family.layout import Branch, Layout
    from hzlib.family.model import FamilyModel
    from hzlib.family.step import Stepper, at_rest
    from hzlib.family.sweep import Sweep
    from hzlib.network.state import balanced_shape, random_tree
    from hzlib.optim.sharding import device_mesh
    from hzlib.vmc.blocks import tabulated
    from hzlib.vmc.group import symmetries_of

    sweep = Sweep.of("step", hzlib.hamiltonians("square:6x6,periodic,J2=0.3,0.55"))
    branch = Branch(symmetries_of(sweep.generic).sectors(18)[0], ((-1, 1),), (6,))
    quarters = balanced_shape(np.arange(36).reshape(2, 3, 2, 3).swapaxes(1, 2).ravel())
    tree = random_tree(quarters, bond, np.random.default_rng(0), real=True)
    blocks, children, tensors = tabulated(tree)
    shape = tuple(blocks), tuple(map(tuple, children.tolist()))
    layout, mesh = (
        Layout(sweep, np.eye(3), *shape, (branch,), 288, 0),
        device_mesh(jax.devices()[:1]),
    )
    model = FamilyModel.of_trees(tuple(np.array([one] * 6, np.float32) for one in tensors), layout)
    stepper, moments = Stepper(layout, samples, 0, mesh), at_rest(model)
    began = time.process_time()
    stepper(model, moments, 0)
    print(f"6×6, χ = {bond}, 6 × {samples} samples: {time.process_time() - began:.0f} s to compile")
    square = jax.numpy.ones((1024, 1024), np.float32)
    jobs = {
        "step": lambda: stepper(model, moments, 0),
        "product": lambda: (square @ square).block_until_ready(),
    }
    seconds = cpu_seconds(jobs, 3)
    # Each of the two nodes below the root takes five χ³ products for an image. Only those count.
    useful = 6 * samples * 576 * 2 * 5 * bond**3
    share = useful / seconds["step"] / (1024**3 / seconds["product"])
    print(f"{seconds['step']:.3f} s a step: {share:.0%} of the matrix-product rate")


def diagram(name: str, seconds: float | None, cores: int, outdir: Path, peers: bool) -> None:
    size, values, budget, target = DIAGRAMS[name]
    entry = {"tag": name, "lattice": "square", "size": size, "periodic": True, "J2": values}
    config = {
        "outdir": str(outdir / "results"),
        "systems": [entry | {"train": True}],
        "train": {"family": {"seconds": seconds or budget}},
    }
    outdir.mkdir(parents=True, exist_ok=True)
    (outdir / "config.json").write_text(json.dumps(config))
    command = ["-m", "snakemake", "--cores", str(cores), "--configfile", outdir / "config.json"]
    began = time.monotonic()
    subprocess.run([sys.executable, *command], cwd=ROOT, check=True, stdout=sys.stderr)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{name}: {time.monotonic() - began:.0f} s on {cores} cores, {cpu:.0f} CPU seconds")
    with (outdir / "results/report/summary.csv").open() as file:
        rows = {round(float(row["J2"]), 6): row for row in csv.DictReader(file)}
    known = {value: energy for value, energy in REFERENCES[size].items() if value in rows}
    found = {at: (float(rows[at]["energy"]), float(rows[at]["energy_error"])) for at in known}
    ours = _gaps(f"family (at most {target:g})", found, known)
    if name == "6x6":
        _between(outdir / f"results/train/families/{name}/model.eqx")
    if peers:
        for label, follows, most in ("separate", False, 1 / 3), ("from neighbours", True, 0.6):
            theirs = _gaps(label, _one_by_one(size, list(rows), known, cpu, follows), known)
            print(f"  the family has {ours / theirs:.2f} of their mean gap (at most {most:.2f})")


def _gaps(label: str, found: dict, known: dict) -> float:
    gaps = {at: (1 - found[at][0] / known[at], found[at][1] / -known[at]) for at in known}
    print(
        f"{label}:", *(f" J2 = {at}: {gap:.1e} ± {error:.0e}" for at, (gap, error) in gaps.items())
    )
    return float(np.mean([gap for gap, _ in gaps.values()]))


def _between(path: Path, samples: int = 2560) -> None:
    """The variance midway between two anchors of the first branch, over the mean of theirs."""
    from hzlib.store.families import load_trained
    from hzlib.vmc.blocks import orthonormal
    from hzlib.vmc.sampler import local_mesh
    from hzlib.vmc.statistics import weighted_stats

    model, mesh, rng, found = load_trained(path), local_mesh(1), np.random.default_rng(0), []
    anchors = model.layout.branches[0].anchors
    for k in range(2 * len(anchors) - 1):
        place = (anchors[k // 2] + anchors[(k + 1) // 2]) / 2
        sampler = model.layout.sampler(system := model.layout.sweep.at(place), mesh)
        given = orthonormal(model.layout.children, model(place, 0)), model.sector(place, 0)
        terms = sampler.terms(*given, sampler.draw(*given, samples, rng))
        stats = weighted_stats(*np.array(terms) @ given[1].characters.conj())
        found.append(system.scale**2 * np.array([stats.variance, stats.variance_error]))
    values, errors = np.transpose(found)
    beside, spread = values[:-2:2] + values[2::2], np.hypot(errors[:-2:2], errors[2::2])
    ratios = 2 * values[1::2] / beside
    errors = ratios * np.hypot(errors[1::2] / values[1::2], spread / beside)
    print("variance between trained points (at most 1.3):", ratios.round(2), "±", errors.round(2))


def _one_by_one(size: str, values: list, known: dict, cpu: float, follows: bool) -> dict:
    """Each point gets its share of the CPU time on one core, after a run that compiles.

    The reference points are then measured at no charge.
    """
    from hzlib.clock import Clock
    from hzlib.vmc.group import symmetries_of
    from hzlib.vmc.sampler import local_mesh, sampler_for
    from hzlib.vmc.schedule import compile_seconds, schedule_for
    from hzlib.vmc.solver import Search
    from hzlib.vmc.statistics import weighted_stats

    found, state, rng, mesh = {}, None, np.random.default_rng(1), local_mesh(1)
    for at in values if follows else known:
        system = hzlib.hamiltonian(f"square:{size},periodic,J2={at}")
        symmetries, share = symmetries_of(system), cpu / len(values)
        settings = FinetuneSettings(seconds=share + compile_seconds(system.n_sites), symmetry=True)
        schedule = schedule_for(symmetries, settings, 1, False)
        begun = dataclasses.replace(state, history=state.history[:0]) if follows and state else None
        for _ in range(1 if begun else 2):
            search = Search(symmetries, settings, None, Clock.start(share), mesh, schedule)
            state = search.optimised(begun or search.begin(), lambda *_: True)
        if at in known:
            sampler, given = (
                sampler_for(symmetries.system, state, mesh),
                (state.tensors, state.sector),
            )
            terms = sampler.terms(*given, sampler.draw(*given, 2048, rng))
            stats = weighted_stats(*np.array(terms) @ state.sector.characters.conj())
            found[at] = system.scale * stats.mean, system.scale * stats.error
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("step", "diagram"), default="step")
    parser.add_argument("name", nargs="?", choices=DIAGRAMS, default="6x6")
    parser.add_argument("--seconds", type=float, help="in place of the diagram's own budget")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the campaign")
    parser.add_argument("--peers", action="store_true")
    given = parser.parse_args()
    devices.configure(cores=1)
    if given.part == "step":
        step()
        return
    with tempfile.TemporaryDirectory() as folder:
        outdir = (given.out or Path(folder)).absolute()
        diagram(given.name, given.seconds, given.cores, outdir, given.peers)


if __name__ == "__main__":
    main()
