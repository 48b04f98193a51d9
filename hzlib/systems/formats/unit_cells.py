"""The native format's `cell`: vectors, sites, and bonds and terms to other cells."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.formats import onsite, statements, unknown, values
from hzlib.systems.formats.description import label
from hzlib.systems.formats.sweeps import Named
from hzlib.systems.names import BadInput, quoted, within
from hzlib.systems.terms import Term, read_terms
from hzlib.systems.unit_cell import UnitCell

_KEYS = {name: name for name in ("vectors", "sites", "bonds", "terms")} | {"exchange": "bonds"}
_SITE_KEYS = {key: name for key, name in statements.KEYS.items() if name in statements.ON_SITES}
_SITE_KEYS |= {"position": "position", "pos": "position", "name": "name", "label": "name"}


def count_axes(document: Any) -> int:
    """The number of the cell's vectors, or 0 if they are not there."""
    vectors = values.by_key(document, _KEYS).get("vectors") if isinstance(document, Mapping) else 0
    return len(vectors) if values.is_list(vectors) else 0  # type: ignore[arg-type]


def read_cell(document: Any, options: ReadOptions, named: Named) -> UnitCell:
    if not isinstance(document, Mapping):
        raise BadInput(f"expected the keys vectors, sites and bonds, not {quoted(document)}.")
    keys = values.by_key(unknown.kept(document, options), _KEYS)
    others = {key: value for key, value in keys.items() if key not in _KEYS}
    remedy = "A cell has vectors, sites, bonds and terms; other keys go beside it."
    unknown.check_keys(others, options, remedy)
    for name in "vectors", "sites":
        if name not in keys:
            raise BadInput(f"the key {name!r} is missing. Add it.")
    with within("vectors"):
        vectors = _vectors(keys["vectors"])
    with within("sites"):
        rows = values.rows_of(keys["sites"], "sites")
        limits.check_size(len(rows))
    sites = values.each(lambda row: _site(row, vectors, options, named), rows, "sites[{}]".format)
    labels = [site.get("name", index) for index, site in enumerate(sites)]
    indices = {name: index for index, name in enumerate(labels) if isinstance(name, str)}
    if len(set(labels)) < len(labels):
        raise BadInput("two sites have the same name. Give each its own.", "sites")
    reader = _Rows(len(vectors), len(sites), indices, named)
    with within("bonds"):
        rows = values.rows_of(keys.get("bonds", []), "[i, j, cell, J] rows")
        limits.check_size(len(sites), len(rows))
    bonds = values.each(reader.bond, rows, "bonds[{}]".format)
    with within("terms"):
        rows = values.rows_of(keys.get("terms", []), "rows")
    terms = values.each(reader.term, rows, "terms[{}]".format)
    defaults = {"spin": np.nan, "g": np.full((3, 3), np.nan), "single_ion": np.zeros((3, 3))}
    defaults |= dict.fromkeys(("field", "B"), np.zeros(3))
    return UnitCell(
        len(sites),
        np.array([ends for ends, _, _ in bonds], np.int64).reshape(-1, 2),
        np.array([shift for _, shift, _ in bonds], np.int64).reshape(-1, len(vectors)),
        values.couplings([coupling for _, _, coupling in bonds], "bonds[{}]".format),
        [term for term, _ in terms],
        [shifts for _, shifts in terms],
        {
            key: np.array([site.get(key, usual) for site in sites])
            for key, usual in defaults.items()
        },
        vectors,
        np.array([site["position"] for site in sites]),
        labels if indices else None,
    )


def _vectors(value: Any) -> Float[np.ndarray, "axes space"]:
    vectors = np.atleast_2d(values.array(value))
    if vectors.ndim != 2 or not 1 <= len(vectors) <= vectors.shape[1] <= 3:
        raise BadInput("give one, two or three vectors, each with up to three coordinates.")
    if np.linalg.matrix_rank(vectors) < len(vectors):
        raise BadInput("these are not independent. Give one vector for each axis that repeats.")
    return vectors


def _site(row: Any, vectors: np.ndarray, options: ReadOptions, named: Named) -> dict[str, Any]:
    """Coordinates beyond the cell's axes are not fractions, but distances."""
    row = row if isinstance(row, Mapping) else {"position": row}
    keys = values.by_key(unknown.kept(row, options), _SITE_KEYS)
    others = {key: keys.pop(key) for key in list(keys) if key not in _SITE_KEYS.values()}
    remedy = "A site has position, name, spin, field, single_ion, B and g."
    unknown.check_keys(others, options, remedy)
    axes, space = vectors.shape
    with within("position"):
        position = np.atleast_1d(values.array(keys.pop("position", [0] * axes)))
        if position.shape not in ((axes,), (space,)):
            raise BadInput(f"give {axes} coordinates, as fractions of the cell's vectors.")
    site = {"position": position[:axes] @ vectors}
    site["position"][axes : len(position)] += position[axes:]
    for key, value in keys.items():
        with within(key):
            site[key] = label(value) if key == "name" else onsite.of_one_site(key, named(value))
    return site


class _Rows:
    """Reads the rows of `bonds` and `terms`, in which a site is an index or a name."""

    def __init__(self, axes: int, n_sites: int, indices: dict[str, int], named: Named) -> None:
        self._axes, self._n_sites, self._indices, self._named = axes, n_sites, indices, named

    def _site(self, value: Any) -> int:
        if isinstance(value, str) and values.as_number(value) is None:
            if value not in self._indices:
                raise BadInput(f"no site of the cell has the name {quoted(value)}. Correct it.")
            return self._indices[value]
        return values.integer(value)

    def _shift(self, value: Any) -> list[int]:
        steps = [values.integer(step) for step in (value if values.is_list(value) else [value])]
        if len(steps) != self._axes:
            raise BadInput(f"{quoted(value)} is not a cell. Give {self._axes} whole numbers.")
        return steps

    def bond(self, row: Any) -> tuple[list[int], list[int], Any]:
        if not values.is_list(row) or len(row) != 4:
            raise BadInput(f"{quoted(row)} is not a row [i, j, j's cell, J].")
        return [self._site(row[0]), self._site(row[1])], self._shift(row[2]), self._named(row[3])

    def term(self, row: Any) -> tuple[Term, np.ndarray]:
        """[coefficient, name, [sites], [their cells]]; without the last, all are in one cell."""
        if not values.is_list(row) or len(row) not in (3, 4) or not values.is_list(row[2]):
            raise BadInput(f"{quoted(row)} is not a row [coefficient, name, [sites], [cells]].")
        sites = [self._site(site) for site in row[2]]
        (term,) = read_terms([[self._named(row[0]), row[1], sites]], self._n_sites)
        cells = (
            values.rows_of(row[3], "cells") if len(row) == 4 else [[0] * self._axes] * len(sites)
        )
        if len(cells) != len(sites):
            raise BadInput("the sites and their cells differ in number. Give a cell for each.")
        return term, np.array([self._shift(cell) for cell in cells], np.int64)
