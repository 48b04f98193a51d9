"""index.html: the results as data, Plotly, and the scripts under assets/ that draw with it.

Users' text enters the page only as JSON, and the scripts insert it only as text.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

from hzlib.report.advice import grouped_warnings
from hzlib.report.encoding import as_json, packed
from hzlib.report.experiments import experiment_sections
from hzlib.report.meanings import meanings
from hzlib.report.pictures import pictures
from hzlib.report.sweeps import Point, parameters_of, sweeps, trends
from hzlib.report.table import columns_of
from hzlib.report.training import Training, read_training
from hzlib.store.atomic import written_aside
from hzlib.store.results import Result, spreadsheet_text
from hzlib.systems.hamiltonian import Hamiltonian

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = (
    *("elements", "files", "tables", "figures", "curves", "lattice", "energies", "observables"),
    *("levels", "summary", "system", "sweeps", "training", "experiments", "page"),
)
# The systems share this many bytes for their pictures, so that a browser opens any campaign.
_PICTURE_BYTES = 40_000_000
# A larger HDF5 file would make the page too large to mail.
_LARGEST_CARRIED = 10_000_000


class Page:
    """Takes the results one at a time, and keeps of their arrays only what it draws."""

    def __init__(self, systems: Sequence[Hamiltonian | None], metrics: Path | None) -> None:
        self.rows: list[dict[str, Any]] = []
        self._systems = systems
        self._training = read_training(metrics) if metrics else Training()
        self._parameters: dict[str, None] = {}
        self._points: list[Point] = []
        self._references: list[dict[str, Any] | None] = []
        self._pictures: list[str] = []

    def add(self, result: Result) -> None:
        index, row = len(self.rows), result.row
        system = self._systems[index] if self._systems else None
        parameters = parameters_of(system) if system else {}
        self.rows.append(row)
        self._parameters |= dict.fromkeys(parameters)
        self._references.append(_reference(system, row))
        if parameters or row.get("ensemble"):
            self._points.append(Point(index, parameters, row | trends(result)))
        allowance = _PICTURE_BYTES // max(len(self._systems), 1)
        drawn = pictures(result.arrays, allowance, system.torus if system else None)
        drawn["training"] = self._training.by_system.get(spreadsheet_text(row["tag"]))
        self._pictures.append(packed(as_json(drawn).encode()))

    def write(
        self,
        path: Path,
        *,
        settings: Mapping[str, Any],
        experiments: Sequence[Result] = (),
        files: Sequence[Path] = (),
        **provenance: Any,
    ) -> None:
        """`files` travel inside the page, so that they can be downloaded wherever it is mailed."""
        columns = columns_of(self.rows)
        data = {
            "columns": columns,
            "parameters": list(self._parameters),
            "meanings": meanings(columns, self._parameters),
            "rows": [[row.get(name) for name in columns] for row in self.rows],
            "references": self._references,
            "warnings": grouped_warnings(self.rows, settings),
            "sweeps": sweeps(self._points),
            "training": {"outcome": self._training.outcome, "curves": self._training.curves},
            "experiments": experiment_sections(experiments, settings, _PICTURE_BYTES),
            "pictures": self._pictures,
            "files": list(map(_carried, files)),
            "provenance": {"settings": settings, **provenance},
        }
        script = "\n".join(_text(_ASSETS / f"{name}.js") for name in _SCRIPTS)
        page = Template(_text(_ASSETS / "index.html")).substitute(
            style=_text(_ASSETS / "style.css"),
            # With no "<", no text can end the element that holds it.
            data=as_json(data).replace("<", "\\u003c"),
            # By its path, since importing Plotly's Python side would only cost time.
            plotly=_text(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        with written_aside(path) as aside:
            aside.write_bytes(page.encode())


def write_experiments_page(
    path: Path,
    experiments: Sequence[Result],
    settings: Mapping[str, Any],
    files: Sequence[Path] = (),
) -> None:
    """A page with no ground states."""
    Page((), None).write(path, settings=settings, experiments=experiments, files=files)


def _reference(system: Hamiltonian | None, row: Mapping[str, Any]) -> dict[str, Any] | None:
    """Where the row's reference is from, and for one from the input, its significant digits."""
    if system is None or (energy := row.get("reference_energy")) is None:
        return None
    given = system.reference
    if given is None or given.energy != energy:
        return {"kind": "exact", "source": "exact diagonalisation in this run", "digits": None}
    digits = len(Decimal(repr(given.energy)).normalize().as_tuple().digits)
    return {"kind": given.kind, "source": given.source or "the input", "digits": digits}


def _carried(path: Path) -> dict[str, Any]:
    size = path.stat().st_size
    fits = path.suffix == ".csv" or size <= _LARGEST_CARRIED
    return {"name": path.name, "size": size, "content": packed(path.read_bytes()) if fits else None}


def _text(path: Any) -> str:
    return path.read_text(encoding="utf-8")
