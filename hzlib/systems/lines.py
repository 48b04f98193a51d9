"""The lines of a sweep: systems that differ only in one parameter, in the order of solving."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hzlib.errors import HzlibError
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import listed, quoted, suggestion


def check_along(systems: Sequence[Hamiltonian], along: str | None) -> None:
    """Refuse a parameter along which there is nothing to follow."""
    if along is None or len(lines(systems, along)) < len(systems):
        return
    swept = dict.fromkeys(name for system in systems for name in system.parameters)
    known = f"They sweep {listed(swept)}." if swept else "List its values, as in h=0..1..0.1."
    hint = "" if along in swept else suggestion(along, swept)
    raise HzlibError(
        f"along: no two systems of one size differ only in a number {quoted(along)}.{hint} {known}"
    )


def lines(systems: Sequence[Hamiltonian], along: str | None) -> list[list[int]]:
    """The rows of the systems that differ only in `along`, by its value; any other row is alone."""
    if along is None:
        return [[row] for row in range(len(systems))]
    groups: dict[Any, list[tuple[Any, int]]] = {}
    repeats: Counter[Any] = Counter()
    for row, system in enumerate(systems):
        others = dict(system.parameters)
        value = others.pop(along, None)
        if isinstance(value, str | bool | None):
            groups[row] = [(value, row)]
            continue
        sweep = system.sweep, system.n_sites, frozenset(others.items())
        # Two specs may share a name. The second then repeats values, in a line of its own.
        repeats[sweep, value] += 1
        groups.setdefault((sweep, repeats[sweep, value]), []).append((value, row))
    return [[row for _, row in sorted(group)] for group in groups.values()]


def solving_order(systems: Sequence[Hamiltonian], line: list[int]) -> list[int]:
    """The line from its end with more terms, or else from the one listed first.

    That point chooses the tree for all. Where a coupling vanishes, its choice would not suit them.
    """
    if len(line) == 1:
        return line

    def claim(row: int) -> tuple[int, int]:
        system = systems[row]
        return int(np.count_nonzero(system.exchange) + np.count_nonzero(system.field)), -row

    return line if claim(line[0]) > claim(line[-1]) else line[::-1]


def firsts(systems: Sequence[Hamiltonian], along: str | None) -> dict[int, int]:
    """For each row, the one that is solved first on its line."""
    orders = (solving_order(systems, line) for line in lines(systems, along))
    return {row: order[0] for order in orders for row in order}


def neighbours(paths: Sequence[list[int]]) -> dict[int, int]:
    """For each row of these lines but their first, the row before it."""
    return {row: before for path in paths for before, row in pairwise(path)}
