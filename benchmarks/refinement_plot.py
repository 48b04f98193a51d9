"""Draw the curves that `benchmarks.refinement --curves FILE` kept: refinement_plot FILE OUT.svg."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

TITLES = {
    "chain_200": "Open chain of 200",
    "square_6x6": "Open 6×6",
    "cubic_48": "Cubic graph of 48",
    "chain_16_periodic": "Ring of 16",
    "chain_64": "Open chain of 64",
}
NAMES = {
    "hzlib": "hzlib",
    "tenpy": "TeNPy",
    "tenpy_sz": "TeNPy, Sz conserved",
    "ttnopt": "TTNOpt",
    "netket": "NetKet",
}


def main() -> None:
    saved = json.loads(Path(sys.argv[1]).read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, grid = plt.subplots(2, 3, figsize=(10, 5.6), layout="constrained")
    lines = {}
    for axes, (tag, title) in zip(grid.flat, TITLES.items(), strict=False):
        curves = saved.get(tag, {})
        reference = curves.get("reference")
        for colour, (key, name) in enumerate(NAMES.items()):
            if key in curves:
                seconds, values = np.array([point[:2] for point in curves[key]]).T
                if reference is not None:
                    # A sampled energy can lie below the reference.
                    values = np.abs(values / reference - 1).clip(1e-10)
                (lines[name],) = axes.plot(seconds, values, color=f"C{colour}")
        axes.set(title=title, xscale="log", xlabel="CPU seconds", ylabel="energy")
        if reference is not None:
            axes.set(yscale="log", ylabel="relative error")
        axes.minorticks_off()
    grid.flat[-1].axis("off")
    grid.flat[-1].legend(lines.values(), lines, loc="center", frameon=False)
    figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
