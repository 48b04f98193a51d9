"""Following a ground state along one swept parameter: each point starts from its neighbour."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from hzlib.errors import HzlibError
from hzlib.network.block_state import BlockTree
from hzlib.network.fidelity import fidelity
from hzlib.progress import counted
from hzlib.store.results import Result
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import listed, quoted, suggestion

Point = tuple[Hamiltonian, BlockTree]

# Errors that leave an energy converged can make an overlap this large.
_ORTHOGONAL = 1e-4
_COARSE = 0.5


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


def follow(
    systems: Sequence[Hamiltonian],
    along: str | None,
    solve: Callable[[int, BlockTree | None], BlockTree | None],
) -> list[dict[str, Any]]:
    """Call solve(row, the neighbour's tree) for each system, and give each row's new columns.

    A row has the `fidelity_columns` of the step that leads up to it, whichever way it was taken.
    """
    paths = lines(systems, along)
    below, order = neighbours(paths), [solving_order(systems, line) for line in paths]
    starts, columns = neighbours(order), [dict[str, Any]() for _ in systems]

    def solved() -> Iterator[None]:
        tree = None
        for row in chain(*order):
            start = tree if row in starts else None
            tree = solve(row, start)
            if along is not None and start is not None and tree is not None:
                before = starts[row]
                upper = row if below.get(row) == before else before
                points = (systems[before], start), (systems[row], tree)
                columns[upper] = fidelity_columns(along, *points)
            yield

    for _ in counted(solved(), f"along {along!r}", len(systems)) if starts else solved():
        pass
    return columns


def fidelity_columns(along: str, first: Point, second: Point) -> dict[str, Any]:
    """F, and χ_F = −2 ln F / δ² at the midpoint, for two ground states a step δ apart."""
    systems = first[0], second[0]
    low, high = sorted(system.parameters[along] for system in systems)
    between = f"between {along} = {low:g} and {high:g}"
    try:
        value = fidelity(systems, first[1], second[1])
    except HzlibError as error:
        return {"warnings": [f"The fidelity {between} is withheld. {error}"]}
    columns = {"fidelity": value, "fidelity_midpoint": float(f"{(low + high) / 2:.15g}")}
    if value < _ORTHOGONAL:
        warning = (
            f"`fidelity_susceptibility` is withheld: the states are orthogonal {between}. "
            "Levels cross there, or the step is far too large."
        )
        return columns | {"warnings": [warning]}
    columns["fidelity_susceptibility"] = 2 * abs(math.log(value)) / (high - low) ** 2
    if value < _COARSE:
        warning = (
            f"The fidelity {between} is only {value:.2g}, so `fidelity_susceptibility` is a "
            "coarse average. Take smaller steps there."
        )
        return columns | {"warnings": [warning]}
    return columns


def with_columns(result: Result, columns: dict[str, Any]) -> Result:
    """The result with these columns; their warnings join its own."""
    warnings = [*result.row["warnings"], *columns.get("warnings", ())]
    return Result(result.row | columns | {"warnings": warnings}, result.arrays)
