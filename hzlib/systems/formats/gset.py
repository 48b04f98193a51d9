"""MaxCut instances as Gset and rudy write them: `n m`, then m rows `i j w` with sites from 1."""

from collections.abc import Sequence

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.bonds import sorted_bonds
from hzlib.systems.formats import rows, unknown, values
from hzlib.systems.formats.columns import numeric_rows
from hzlib.systems.formats.description import assemble
from hzlib.systems.formats.directives import OFFSET, Stated, directives_in
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, within

_NOTE = "Gset MaxCut: vertices count from 1, J_zz = 2w, and cut = Σw/2 − energy"


def read_gset(text: str, lines: Sequence[rows.Line], options: ReadOptions) -> Hamiltonian:
    """`lines` are the first of the file that are not comments, from `n m` on."""
    unknown.refuse_model_options(options, "a MaxCut instance")
    sizes = lines[0]
    with within(sizes.place):
        if len(sizes.cells) != 2:
            raise BadInput("a Gset file starts with `n m`, its numbers of vertices and edges.")
        n_sites, n_edges = map(values.integer, sizes.cells)
        limits.check_size(n_sites, n_edges)
    rows.check_length(text, sizes.number, limits.BONDS)
    first = lines[1] if len(lines) > 1 else rows.Line(sizes.number + 1, "")
    ends, weights, numbers = numeric_rows(
        text, first, "i j w", options.decimal, options.default_weight
    )
    if len(ends) != n_edges:
        raise BadInput(
            f"as `n m` of a Gset file, this promises {n_edges} edges, but {len(ends)} follow. "
            "Was the file cut short? If this line is itself a bond, pass --format table.",
            sizes.place,
        )
    place, outside = rows.at_lines(numbers), (ends < 1) | (ends > n_sites)
    if outside.any():
        raise BadInput(
            f"vertex {ends[outside][0]} is out of range: a Gset file numbers them from 1 to "
            f"{n_sites}. Correct the vertex or the first line.",
            place(int(outside.any(axis=1).argmax())),
        )
    exchange = np.outer(weights, [0, 0, 2])
    vertices = tuple(range(1, n_sites + 1))
    pairs, exchange = sorted_bonds(
        n_sites, ends - 1, exchange, place, duplicates=options.duplicates, labels=vertices
    )
    system = assemble(
        n_sites,
        pairs,
        exchange,
        np.zeros((n_sites, 3)),
        nodes=vertices,
        cut_offset=exchange[:, 2, 2].sum() / 4,
        conventions=(_NOTE,),
    )
    return Stated(directives_in(text, sizes.number), OFFSET, options).with_offset(system)
