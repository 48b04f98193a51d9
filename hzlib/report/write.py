"""The report folder."""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hzlib.report.page import Page
from hzlib.report.table import write_summary
from hzlib.store.results import Result, save_results
from hzlib.systems.hamiltonian import Hamiltonian

PACKAGES = ("hzlib", "jax", "jaxlib", "optax", "numpy", "scipy", "h5py", "snakemake")


def write_report(
    folder: Path,
    results: Iterable[Result],
    *,
    settings: Mapping[str, Any],
    seed: int,
    systems: Sequence[Hamiltonian | None] = (),
    metrics: Path | None = None,
    experiments: Sequence[Result] = (),
    files: Sequence[Path] = (),
) -> None:
    """Write results.h5, summary.csv and index.html, with one system's arrays in memory at a time.

    `systems`, in the order of the results, tell the page which columns are swept parameters.
    The page also draws `experiments`, and carries `files`, which hold their numbers.
    """
    page = Page(systems, metrics)

    def noting_rows() -> Iterator[Result]:
        for result in results:
            page.add(result)
            yield result

    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    provenance = {
        "config": json.dumps(settings, default=str),
        "versions": json.dumps(versions),
        "seed": seed,
    }
    summary, arrays = folder / "summary.csv", folder / "results.h5"
    save_results(arrays, noting_rows(), provenance)
    write_summary(summary, page.rows)
    page.write(
        folder / "index.html",
        settings=settings,
        experiments=experiments,
        files=[summary, arrays, *files],
        versions=versions,
        seed=seed,
    )
