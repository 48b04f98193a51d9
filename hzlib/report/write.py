"""The report folder."""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hzlib.report.table import write_summary
from hzlib.store.results import Result, save_results

PACKAGES = ("hzlib", "jax", "jaxlib", "equinox", "optax", "numpy", "scipy", "h5py", "snakemake")


def write_report(
    folder: Path,
    results: Iterable[Result],
    *,
    settings: Mapping[str, Any],
    seed: int,
    metrics: Path | None = None,
) -> None:
    """Write results.h5 and summary.csv. Only one system's arrays are in memory at a time."""
    rows: list[dict[str, Any]] = []

    def noting_rows() -> Iterator[Result]:
        for result in results:
            rows.append(result.row)
            yield result

    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    provenance = {
        "config": json.dumps(settings, default=str),
        "versions": json.dumps(versions),
        "seed": seed,
    }
    save_results(folder / "results.h5", noting_rows(), provenance)
    write_summary(folder / "summary.csv", rows)
