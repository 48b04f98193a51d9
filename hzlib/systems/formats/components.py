"""Couplings and fields from named components, as tables and graphs give them."""

import itertools
import re
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from hzlib.systems.bonds import CROSS, Couplings, Place
from hzlib.systems.names import BadInput, plain

_AXES = dict(zip("xyz", np.eye(3), strict=True))
_ISOTROPIC = {"J": np.eye(3)}
_DIAGONAL = {f"J{a}": np.diag(axis) for a, axis in _AXES.items()}
_MATRIX = {f"J{a}{b}": np.outer(_AXES[a], _AXES[b]) for a, b in itertools.product("xyz", repeat=2)}
_DM = {f"D{a}": matrix for a, matrix in zip("xyz", CROSS, strict=True)}
_FORMS = _ISOTROPIC, _DIAGONAL, _MATRIX

COUPLINGS = _ISOTROPIC | _DIAGONAL | _MATRIX | _DM
"""The matrix that each component multiplies."""
FIELDS = {f"h{a}": axis for a, axis in _AXES.items()}
TESLA = {f"B{a}": axis for a, axis in _AXES.items()}

_SPELLINGS = {plain(name): name for name in (*COUPLINGS, *FIELDS, *TESLA, "single_ion", "weight")}
_SPELLINGS |= {"jij": "J", "coupling": "J", "exchange": "J", "w": "weight", "weights": "weight"}
_SPELLINGS |= {"h": "hz", "field": "hz", "b": "Bz", "jiso": "J", "g": "g"}
_SPELLINGS |= {"spin": "spin", "s": "spin", "si": "Si", "sj": "Sj"}
_MULTIPLE = re.compile(r"\s*([-+\u2212\u2013]?)\s*([2-9]?)[\s*]*(?=[jJ])")


def component(name: object) -> str | None:
    """The proper name of a component in any spelling."""
    return _SPELLINGS.get(plain(name))


def multiple(name: str) -> int:
    """The −2 of a name such as −2J."""
    match = _MULTIPLE.match(name)
    return (1 if match[1] in ("", "+") else -1) * int(match[2] or 1) if match else 1


def without_multiple(name: str) -> str:
    return name[match.end() :] if (match := _MULTIPLE.match(name)) else name


def exchange_of(
    given: Mapping[str, Float[np.ndarray, "bonds ..."]],
    n_bonds: int,
    default: float | None,
    place: Place,
) -> tuple[Couplings, list[str]]:
    """The sum of the components, where NaN is "not given", and notes on what was assumed.

    `J` may hold a matrix for each bond.
    """
    if given.keys() == {"J"} and not np.isnan(given["J"]).any():
        return given["J"], []
    exchange = np.zeros((n_bonds, 3, 3))
    filled, nonzero = {}, {}
    for name, column in given.items():
        cells = column.reshape(n_bonds, 9 if column.ndim == 3 else 1)
        filled[name] = ~np.isnan(cells[:, 0])
        nonzero[name] = filled[name] & cells.any(axis=1)
        column = np.nan_to_num(column)
        if column.ndim == 3:
            exchange += column
            continue
        for a, b in np.argwhere(COUPLINGS[name]):
            exchange[:, a, b] += COUPLINGS[name][a, b] * column

    def count(masks: Mapping[str, np.ndarray], names: Mapping[str, object]) -> np.ndarray:
        return sum((masks[n] for n in masks if n in names), np.zeros(n_bonds, np.int8))

    mixed = np.sum([count(nonzero, form) > 0 for form in _FORMS], axis=0) > 1
    if mixed.any():
        row = int(mixed.argmax())
        names = " and ".join(name for name in given if nonzero[name][row] and name not in _DM)
        raise BadInput(
            f"this bond has {names}: do they add up, or does one replace the other? "
            "Give either J, or Jx Jy Jz, or Jxx…Jzz.",
            place(row),
        )
    diagonal = [name for name in given if name in _DIAGONAL]
    partial = count(filled, _DIAGONAL) % max(len(diagonal), 1) > 0
    if partial.any():
        row = int(partial.argmax())
        name = next(name for name in diagonal if not filled[name][row])
        raise BadInput(f"{name} is missing. Give it, as 0 if there is no such term.", place(row))

    # Where some bonds have a J, a D does not excuse a bond that has none.
    needed = [_DM] if given.keys() <= _DM.keys() else _FORMS
    missing = ~np.any([count(filled, form) for form in needed], axis=0)
    notes = ["D enters as D·(S_i × S_j), with i and j as listed"] * bool(given.keys() & _DM.keys())
    if missing.any():
        if default is None:
            raise BadInput(
                f"this bond has no J or weight ({missing.sum()} of {n_bonds} have none). Give it "
                "one, or pass --default-weight 1 (in a config: `default_weight: 1`).",
                place(int(missing.argmax())),
            )
        exchange[missing] += default * np.eye(3)
        notes.append(f"{missing.sum()} bonds have no weight and take J = {default:g}")
    return exchange, notes
