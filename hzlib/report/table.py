"""summary.csv: a row for each system."""

import csv
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hzlib.store.atomic import written_aside
from hzlib.store.results import COLUMNS, spreadsheet_text


def columns_of(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The fixed columns, then each other one that some row fills, in order of appearance."""
    filled = (name for row in rows for name, value in row.items() if value is not None)
    return list(dict.fromkeys([*COLUMNS, *filled]))


def write_summary(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write the rows with every digit of each number, and nothing where there is no value."""
    columns = columns_of(rows)
    with written_aside(path) as aside, aside.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_text, columns))
        writer.writerows([_cell(name, row.get(name)) for name in columns] for row in rows)


def _cell(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if name == "warnings":
        value = "; ".join(value or ())
    if isinstance(value, list | tuple | dict):
        return json.dumps(value)
    if isinstance(value, str):
        return spreadsheet_text(value)
    return None if isinstance(value, float) and math.isnan(value) else value
