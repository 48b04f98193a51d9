"""index.html: the results as data, and the scripts under assets/ that draw them.

Users' text enters the page only as JSON, and the scripts insert it only as text.
"""

import base64
import hashlib
import json
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from hzlib.report.pictures import pictures
from hzlib.report.sweeps import Point, parameters_of, sweeps, trends
from hzlib.report.table import columns_of
from hzlib.report.training import Training, read_training
from hzlib.store.atomic import written_aside
from hzlib.store.results import Result, spreadsheet_text
from hzlib.systems.hamiltonian import Hamiltonian

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("elements.js", "charts.js", "maps.js", "system.js", "sweeps.js", "page.js")
# The systems share this many bytes for their pictures, so that a browser opens any campaign.
_PICTURE_BYTES = 40_000_000
_NUMBER = re.compile(r"[-+]?\d[\d.]*(e[-+]?\d+)?")


class Page:
    """Takes the results one at a time, and keeps of their arrays only what it draws."""

    def __init__(self, systems: Sequence[Hamiltonian], metrics: Path | None) -> None:
        self.rows: list[dict[str, Any]] = []
        self._parameters = [parameters_of(system) for system in systems]
        self._training = read_training(metrics) if metrics else Training([], {})
        self._points: list[Point] = []
        self._pictures: list[str] = []

    def add(self, result: Result) -> None:
        index, row = len(self.rows), result.row
        parameters = self._parameters[index] if self._parameters else {}
        self.rows.append(row)
        if parameters or row.get("ensemble"):
            self._points.append(Point(index, parameters, row | trends(result)))
        drawn = pictures(result.arrays, _PICTURE_BYTES // max(len(self._parameters), 1))
        drawn["training"] = self._training.by_system.get(spreadsheet_text(row["tag"]))
        self._pictures.append(base64.b64encode(zlib.compress(_json(drawn).encode())).decode())

    def write(self, path: Path, **provenance: Any) -> None:
        columns = columns_of(self.rows)
        data = {
            "columns": columns,
            "parameters": list({name: None for names in self._parameters for name in names}),
            "rows": [[row.get(name) for name in columns] for row in self.rows],
            "warnings": _grouped_warnings(self.rows),
            "sweeps": sweeps(self._points),
            "training": self._training.curves,
            "pictures": self._pictures,
            "provenance": provenance,
        }
        script = "\n".join(map(_asset, _SCRIPTS))
        page = Template(_asset("index.html")).substitute(
            style=_asset("style.css"),
            # With no "<", no text can end the element that holds it.
            data=_json(data).replace("<", "\\u003c"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        with written_aside(path) as aside:
            aside.write_bytes(page.encode())


def _grouped_warnings(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """One entry for the warnings that differ only in their numbers; failures come first."""
    groups: dict[str, dict[str, Any]] = {}
    for index, row in enumerate(rows):
        for text in row.get("warnings") or ():
            failed = text == row.get("error")
            kind = _NUMBER.sub("#", text.replace(row["tag"], "") if failed else text)
            group = groups.setdefault(kind, {"text": text, "failed": failed, "rows": []})
            group["varies"] = group.get("varies") or text != group["text"]
            if index not in group["rows"][-1:]:
                group["rows"].append(index)
    return sorted(groups.values(), key=lambda group: (not group["failed"], -len(group["rows"])))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _json(value: Any) -> str:
    return json.dumps(_plain(value), separators=(",", ":"), default=str)


def _plain(value: Any) -> Any:
    """`value` in types that a browser's JSON has: NaN is empty, and infinity is a word."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
