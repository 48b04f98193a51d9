"""Run all benchmarks, or those named, each in its own process: python -m benchmarks [NAME…]."""

import subprocess
import sys

NAMES = (
    "kernels",
    "observables",
    "sampling",
    "levels",
    "readers",
    "pool",
    "dag",
    "report",
    "training",
    "optimizers",
    "model",
    "refinement",
    "races",
    "symmetry",
    "experiments",
    "family",
)


def main(names: list[str]) -> None:
    unknown = sorted(set(names) - set(NAMES))
    if unknown:
        sys.exit(f"No benchmark is called {unknown[0]}. Choose from {', '.join(NAMES)}.")
    failed = []
    for name in names or NAMES:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
