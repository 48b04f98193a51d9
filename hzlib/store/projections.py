"""A projection inside a state's file."""

import json
from typing import Any

from hzlib.vmc.state import Projection, Sector
from hzlib.vmc.statistics import Stats

_ARRAYS = "rotation", "velocity", "trials", "history"
_SECTOR_ARRAYS = Sector._fields[:3]


def write_projection(group: Any, projection: Projection) -> None:
    """Fill an HDF5 group."""
    for name in _ARRAYS:
        group[name] = getattr(projection, name)
    for name in _SECTOR_ARRAYS:
        group[name] = getattr(projection.sector, name)
    if projection.sector.factor is not None:
        group["factor"] = projection.sector.factor
    for vertex, tensor in enumerate(projection.tensors):
        group[f"tensors/{vertex}"] = tensor
    shape = projection.blocks, projection.children
    # The samples are independent, so the fields that describe chains are left out.
    estimate = projection.estimate and projection.estimate[:6]
    record = projection.sector.numbers, *shape, projection.chosen, estimate
    group["record"] = json.dumps(record)
    group.attrs["raced_all"] = projection.raced_all
    group.attrs["columns"] = json.dumps(projection.columns)


def read_projection(group: Any) -> Projection:
    """What `write_projection` wrote."""
    numbers, blocks, children, chosen, estimate = json.loads(group["record"][()])
    factor = group["factor"][()] if "factor" in group else None
    return Projection(
        sector=Sector._make([*(group[name][()] for name in _SECTOR_ARRAYS), *numbers, factor]),
        blocks=tuple(map(tuple, blocks)),
        children=tuple(map(tuple, children)),
        tensors=tuple(group[f"tensors/{vertex}"][()] for vertex in range(len(group["tensors"]))),
        chosen=chosen,
        raced_all=bool(group.attrs.get("raced_all", False)),
        columns=json.loads(group.attrs.get("columns", "{}")),
        estimate=None if estimate is None else Stats(*estimate),
        **{name: group[name][()] for name in _ARRAYS},
    )
