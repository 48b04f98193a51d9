"""Following a ground state along one swept parameter: each point starts from its neighbour."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from hzlib.network.block_state import BlockTree
from hzlib.network.fidelity import fidelity_columns
from hzlib.progress import counted
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lines import lines, neighbours, solving_order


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
