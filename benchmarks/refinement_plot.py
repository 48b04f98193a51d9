"""Draw the curves that `benchmarks.races --curves FILE` kept: refinement_plot FILE OUT.svg."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

TITLES = {
    "chain_200": "Open chain of 200",
    "ring_100": "Ring of 100",
    "square_6x6": "Open 6×6",
    "j1j2_cylinder_12x6": "J1–J2 cylinder, 12×6",
    "triangular_cylinder_12x6": "Triangular cylinder, 12×6",
    "spin1_cylinder_10x4": "Spin-1 cylinder, 10×4",
    "xxz_cylinder_10x6": "XXZ cylinder, 10×6",
    "cubic_48": "Cubic graph of 48",
    "kagome_36": "Kagome torus of 36",
}
NAMES = {
    "hzlib": "hzlib",
    "block2": "block2, SU(2)",
    "block2_tuned": "block2, quickest schedule",
    "tenpy_sz": "TeNPy, Sz conserved",
}


def main() -> None:
    saved = json.loads(Path(sys.argv[1]).read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    shown = {tag: title for tag, title in TITLES.items() if "hzlib" in saved.get(tag, ())}
    rows, lines = -(-len(shown) // 3), {}
    figure, grid = plt.subplots(rows, 3, figsize=(10, 2.6 * rows), layout="constrained")
    for axes, (tag, title) in zip(grid.flat, shown.items(), strict=False):
        curves = {
            key: np.array([point[:2] for point in saved[tag][key]])
            for key in NAMES
            if key in saved[tag]
        }
        # With no exact energy, errors are above the lowest one that any program reached.
        reference = saved[tag].get("reference", min(one[:, 1].min() for one in curves.values()))
        for key, curve in curves.items():
            seconds, energies = curve[curve[:, 1] > reference].T
            style = {"color": f"C{list(NAMES).index(key)}", "marker": "."}
            (lines[NAMES[key]],) = axes.loglog(seconds, 1 - energies / reference, **style)
        label = "relative error" if "reference" in saved[tag] else "above the lowest, relatively"
        axes.set(title=title, xlabel="CPU seconds", ylabel=label)
        axes.minorticks_off()
    for axes in grid.flat[len(shown) :]:
        axes.axis("off")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
