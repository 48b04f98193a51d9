"""Numbers, arrays and words as people write them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems import limits
from hzlib.systems.bonds import Couplings, Place, as_matrices
from hzlib.systems.names import BadInput, listed, plain, quoted, suggestion, within

# The minus sign, the dashes that editors put in its place, and Fortran's exponent.
SPELLINGS = str.maketrans("\u2212\u2010\u2011\u2012\u2013\u2014\ufe63\uff0ddD", "--------ee")
_REAL = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_NUMBER = re.compile(rf"([-+]?{_REAL})(?:/([1-9][0-9]*+))?")
_FLAGS = {"true": True, "yes": True, "on": True, "1": True}
_FLAGS |= {"false": False, "no": False, "off": False, "0": False}
_RANGE = re.compile(r"([^.]+(?:\.[0-9][^.]*)?)\.\.([^.]+(?:\.[0-9][^.]*)?)(?:\.\.(.+))?")
_LISTS = (list, tuple, np.ndarray)


def as_number(text: str) -> float | None:
    """The number that the text spells, such as −1.5, 1.0D-3 or 1/2, or None."""
    match = _NUMBER.fullmatch(text.strip().translate(SPELLINGS))
    return float(match[1]) / float(match[2] or 1) if match else None


def number(value: Any) -> float:
    """A finite real number."""
    result = as_number(value) if isinstance(value, str) else None
    if isinstance(value, Real) and not isinstance(value, bool):
        too_large = isinstance(value, int) and abs(value) > limits.MAGNITUDE
        result = math.inf if too_large else float(value)
    if result is None:
        if _has_imaginary_part(value):
            raise BadInput(f"{quoted(value)} is complex, so H is not Hermitian. Make it real.")
        is_name = isinstance(value, str) and re.fullmatch(r"-?[JK][\w']{0,8}", value)
        hint = (
            f" If it names a coupling, pass --coupling {value.strip('-')}=VALUE." if is_name else ""
        )
        raise BadInput(f"{quoted(value)} is not a number. Write one such as 0.5 or -1e-3.{hint}")
    if not abs(result) <= limits.MAGNITUDE:
        raise BadInput(
            f"{result} is not a finite number of at most {limits.MAGNITUDE:g}. Replace it."
        )
    return result


def _has_imaginary_part(value: Any) -> bool:
    try:
        return bool(complex(_complex_spelling(str(value)[:100])).imag)
    except ValueError:
        return False


def _complex_spelling(text: str) -> str:
    # Spaces may pad a sign or a bracket, but "1 5" is not 15.
    closed = re.sub(r" (?!\d)|(?<![\d.]) ", "", " ".join(text.split()))
    if not re.search(r"\d", closed):
        return ""  # Python reads the letter j as a number.
    return re.sub(r"i(?=\)?$)", "j", closed.translate(SPELLINGS).lower())


def complex_number(value: Any) -> complex:
    """A number, "(1+2j)", [re, im] or {"real": re, "imag": im}."""
    parts: Sequence[Any] = value, 0
    if isinstance(value, Mapping):
        named = {plain(key)[:2]: part for key, part in value.items()}
        if named and len(named) == len(value) and set(named) <= {"re", "im"}:
            parts = named.get("re", 0), named.get("im", 0)
    elif isinstance(value, list | tuple) and len(value) == 2:
        parts = value
    elif isinstance(value, complex | np.complexfloating | str) and "_" not in str(value):
        try:
            whole = complex(_complex_spelling(str(value)))
            parts = whole.real, whole.imag
        except ValueError:
            pass
    return complex(number(parts[0]), number(parts[1]))


def integer(value: Any) -> int:
    """A whole number; 3.0 and "3" count."""
    if type(value) is int and abs(value) < 2**63:
        return value
    result = as_number(value) if isinstance(value, str) else value
    real = isinstance(result, Real) and not isinstance(result, bool)
    if real and abs(result) >= 2**63:  # type: ignore[arg-type]
        raise BadInput(f"{quoted(value)} is far beyond the limit of {limits.SITES:,} sites.")
    if not real or result % 1:  # type: ignore[operator]
        raise BadInput(f"{quoted(value)} is not a whole number. Write one such as 3.")
    return int(result)  # type: ignore[arg-type]


def integers(values: Sequence[Any], place: Place) -> Int[np.ndarray, " rows"]:
    """One whole number for each row."""
    kinds = set(map(type, values))
    try:
        if kinds <= {int} or (kinds == {str} and "_" not in "".join(values)):
            return np.array(values, np.int64)
    except (ValueError, OverflowError):
        pass
    return np.array(each(integer, values, place), np.int64)


def numbers(values: Sequence[Any], place: Place) -> Float[np.ndarray, " rows"]:
    """One finite real number for each row."""
    result = _plain_numbers(np.fromiter(values, object, len(values)))
    return np.array(each(number, values, place), np.float64) if result is None else result


def each(read: Any, values: Iterable[Any], place: Place) -> list[Any]:
    """`read` applied to each value; an error names the value's place."""
    results: list[Any] = []
    try:
        for value in values:
            results.append(read(value))
    except BadInput as error:
        raise BadInput(error.args[0], place(len(results)), *error.args[1:]) from None
    return results


def is_list(value: Any) -> bool:
    return isinstance(value, _LISTS) and getattr(value, "ndim", 1) > 0


def rows_of(value: Any, what: str) -> Sequence[Any]:
    """`value`, which must be a list."""
    if not is_list(value):
        raise BadInput(f"expected a list of {what}, not {quoted(value)}.")
    return value


def array(value: Any) -> Float[np.ndarray, "..."]:
    """A number, or lists of numbers that are all as long as their neighbours."""
    cells = _cells(value)
    result = _plain_numbers(cells)
    if result is None:
        if any(map(is_list, cells.flat)):
            raise BadInput(f"the rows of {quoted(value)} differ in length. Make them equal.")

        def place(cell: int) -> str:
            return "".join(f"[{index}]" for index in np.unravel_index(cell, cells.shape))

        result = np.reshape(each(number, cells.flat, place), cells.shape)
    return result


def _cells(value: Any) -> np.ndarray:
    try:
        return np.array(value, object)
    except ValueError:
        return np.fromiter(value, object)


def _plain_numbers(cells: np.ndarray) -> Float[np.ndarray, "..."] | None:
    """The fast way, for cells that are all finite ints and floats."""
    if not set(map(type, cells.ravel())) <= {int, float}:
        return None
    try:
        result = cells.astype(np.float64)
    except OverflowError:
        return None
    return result if (np.abs(result) <= limits.MAGNITUDE).all() else None


def couplings(values: Sequence[Any], place: Place) -> Couplings:
    """Each value is a number, [Jx, Jy, Jz] or a matrix; a mixture becomes matrices."""
    depths = np.array([_depth(value) for value in values], np.int8)
    if not depths.any():
        return numbers(values, place)
    exchange = np.zeros((len(values), 3, 3))
    for depth in range(3):
        rows = np.flatnonzero(depths == depth)
        group = _plain_numbers(_cells([values[row] for row in rows.tolist()]))
        if len(rows) and (group is None or group.shape[1:] != (3,) * depth):
            return np.array(each(_coupling, values, place))
        if len(rows) and group is not None:
            exchange[rows] = as_matrices(group)
    return exchange


def _depth(value: Any) -> int:
    if type(value) is float or not is_list(value):
        return 0
    return 2 if len(value) and isinstance(value[0], _LISTS) else 1


def _coupling(value: Any) -> Float[np.ndarray, "3 3"]:
    coupling = array(value)
    if coupling.shape not in ((), (3,), (3, 3)):
        raise BadInput(
            f"J has the shape {coupling.shape}. Give a number, [Jx, Jy, Jz] or a 3×3 matrix."
        )
    return as_matrices(coupling[None])[0]


def expanded(value: Any) -> Any:
    """`start..stop` or `start..stop..step` as a list that includes both ends."""
    match = _RANGE.fullmatch(value.strip()) if isinstance(value, str) and len(value) < 99 else None
    if not match:
        return value
    # Decimal arithmetic makes 0..1..0.1 hit 0.3 and end at 1.
    start, stop, step = (Decimal(repr(number(part or 1))) for part in match.groups())
    if not step or (stop - start) / step < 0:
        raise BadInput(f"{quoted(value)} never reaches its end. Write start..stop..step.")
    count = int((stop - start) / step) + 1
    limits.check(count, limits.SWEEP_POINTS, "points in a sweep")
    return [float(start + index * step) for index in range(count)]


def text(value: Any) -> str:
    """Free text; a number is taken as its digits."""
    if not isinstance(value, str | Real):
        raise BadInput(f"expected text, not {quoted(value)}.")
    return str(value).encode(errors="replace").decode()


def choice(value: Any, choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    """The choice that `value` spells, in any letter case."""
    names = list(choices)
    spellings = {plain(name): name for name in names} | dict(aliases or {})
    word = plain(str(value).replace("\u2013", "-"))
    if word not in spellings:
        raise BadInput(
            f"{quoted(value)} is not known.{suggestion(str(value), names)} "
            f"Choose from {listed(names, len(names))}."
        )
    return spellings[word]


def flag(value: Any) -> bool | None:
    """True or false in its usual spellings, or None."""
    return _FLAGS.get(str(value).strip().lower())


def by_key(mapping: Mapping[Any, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    """The mapping with each key that has an alias under its proper name, and no null values."""
    result: dict[str, Any] = {}
    spelt: dict[str, Any] = {}
    for key, value in mapping.items():
        name = aliases.get(plain(key), str(key))
        if value is None and plain(key) in aliases:
            continue
        if name in result and not _same(value, result[name]):
            with within(str(key)):
                raise BadInput(f"{quoted(spelt[name])} already gives this. Keep one of the two.")
        result[name], spelt[name] = value, key
    return result


def _same(first: Any, second: Any) -> bool:
    return isinstance(first, str | int | float) and repr(first) == repr(second)
