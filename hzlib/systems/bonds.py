"""Checks of a list of bonds, and the treatment of repeated ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from hzlib.systems import limits
from hzlib.systems.names import BadInput, quoted

Pairs = Int[np.ndarray, "bonds 2"]
Exchange = Float[np.ndarray, "bonds 3 3"]
Couplings = Float[np.ndarray, "bonds ..."]
"""A number, a diagonal or a matrix for each bond."""
Place = Callable[[int], str]
"""Says where row k stands in the input, such as "line 14"."""

# D·(S_i × S_j) = S_iᵀ (Σ_c D_c CROSS[c]) S_j.
CROSS: Float[np.ndarray, "3 3 3"] = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(2, 0, 1)

_ROUNDING = 1e-12
_BLOCK = 4096


def as_matrices(group: Couplings) -> Exchange:
    """From one number, one diagonal or one matrix a bond."""
    if group.ndim == 3:
        return group
    exchange = np.zeros((len(group), 3, 3))
    exchange[:, range(3), range(3)] = group[:, None] if group.ndim == 1 else group
    return exchange


def check_finite(values: Float[np.ndarray, "rows ..."], place: Place) -> None:
    """Refuse NaN, infinity and numbers whose sum could overflow."""
    # NaN fails both comparisons.
    if values.min(initial=0) >= -limits.MAGNITUDE and values.max(initial=0) <= limits.MAGNITUDE:
        return
    where = tuple(np.argwhere(~(np.abs(values) <= limits.MAGNITUDE))[0])
    raise BadInput(
        f"{values[where]} is not a finite number of at most {limits.MAGNITUDE:g}. Replace it.",
        place(int(where[0])),
    )


def sorted_bonds(
    n_sites: int,
    pairs: Pairs,
    exchange: Couplings,
    place: Place,
    *,
    duplicates: str | None = None,
    labels: Sequence[Any] | None = None,
) -> tuple[Pairs, Exchange]:
    """Checked copies in which i < j, the pairs ascend and each is listed once.

    A frozen `exchange` that is in this order already is shared, not copied.
    """

    def name(site: int) -> str:
        return quoted(int(site) if labels is None else labels[site])

    if pairs.min(initial=0) < 0 or pairs.max(initial=0) >= n_sites:
        row, side = np.argwhere((pairs < 0) | (pairs >= n_sites))[0]
        raise BadInput(
            f"site {pairs[row, side]} is out of range: the {n_sites} sites are numbered from 0 "
            f"to {n_sites - 1}. Correct the index or n_sites.",
            place(row),
        )
    first, second = pairs.T
    if (first == second).any():
        row = int(np.argmax(first == second))
        raise BadInput(
            f"site {name(first[row])} is coupled to itself. A bond needs two different sites; "
            "a term on one site is a field.",
            place(row),
        )
    check_finite(exchange, place)

    keys = np.minimum(first, second) * n_sites + np.maximum(first, second)
    frozen = exchange.flags.owndata and exchange.flags.c_contiguous and not exchange.flags.writeable
    if frozen and (first < second).all() and (keys[1:] > keys[:-1]).all():
        return pairs.copy(), as_matrices(exchange)
    order = np.argsort(keys)
    if not np.diff(keys[order]).all():
        order = np.argsort(keys, kind="stable")  # Slower, but keeps repeats in the file's order.
    exchange = _gathered(exchange, order, first > second)

    def repeated(row: int) -> str:
        return f"sites {name(first[row])} and {name(second[row])} are already coupled"

    keys, exchange = merge_repeats(keys[order], exchange, order, duplicates, place, repeated)
    return np.stack(np.divmod(keys, n_sites), axis=1), exchange


def _gathered(
    exchange: Couplings, order: Int[np.ndarray, " bonds"], flipped: Bool[np.ndarray, " bonds"]
) -> Exchange:
    """Matrices in this order, transposed where flipped; in blocks that stay in the cache."""
    result = np.empty((len(order), 3, 3))
    for start in range(0, len(order), _BLOCK):
        rows, block = order[start : start + _BLOCK], result[start : start + _BLOCK]
        block[:] = as_matrices(exchange[rows])
        turned = flipped[rows]
        block[turned] = block[turned].transpose(0, 2, 1)
    return result


def merge_repeats(
    keys: Int[np.ndarray, " rows"],
    values: Float[np.ndarray, "rows ..."],
    rows: Int[np.ndarray, " rows"],
    duplicates: str | None,
    place: Place,
    repeated: Callable[[int], str],
) -> tuple[Int[np.ndarray, " kept"], Float[np.ndarray, "kept ..."]]:
    """One value for each of the sorted `keys`. `rows` are their positions in the input."""
    again = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    if not len(again):
        return keys, values
    starts = np.delete(np.arange(len(keys)), again)
    if duplicates == "sum":
        return keys[starts], np.add.reduceat(values, starts)
    remedy = (
        ".\nIf the file lists each bond in both directions, pass --duplicates once; to add "
        "them up, --duplicates sum (in a config: `duplicates: once` or `duplicates: sum`)."
    )
    if duplicates == "once":
        now, before = (values[index].reshape(len(again), -1) for index in (again, again - 1))
        again = again[np.abs(now - before).max(1) > _ROUNDING * np.abs(before).max(1)]
        if not len(again):
            return keys[starts], values[starts]
        remedy = (
            ", with another value, so --duplicates once cannot choose.\n"
            "Correct one of them, or add them up with --duplicates sum."
        )
    earliest = again[np.argmin(rows[again])]
    raise BadInput(
        f"{repeated(rows[earliest])} on {place(rows[earliest - 1])}{remedy}", place(rows[earliest])
    )
