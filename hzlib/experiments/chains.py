"""A system as a chain, for the methods that evolve a matrix product state."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from jaxtyping import Int

from hzlib.devices import available_memory, blas_threads, using_threads
from hzlib.dmrg.shapes import chain_order
from hzlib.ed.exact import bits
from hzlib.experiments.common import check_memory
from hzlib.network.graph import coupling_graph
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.threads import sector_threads

_MOST_STATES, _FEWEST_STATES = 6144, 16
# For each width of the chain: log₂ of the most states for which vectors are the quicker.
_VECTOR_BITS = {0: 0, 1: 16, 2: 20}
_WIDE_BITS = 27.5


def as_a_chain(system: Hamiltonian) -> tuple[Int[np.ndarray, " sites"], int]:
    """An order of the sites, and its width: the most sites that are coupled across one cut."""
    graph = coupling_graph(system)
    order = chain_order(graph, np.random.default_rng(0))
    places, bonds, widths = np.argsort(order), graph.tocoo(), []
    for own in places, system.n_sites - 1 - places:
        furthest = own.copy()
        np.maximum.at(furthest, bonds.row, own[bonds.col])
        widths.append(np.cumsum(1 - np.bincount(furthest, minlength=system.n_sites))[:-1])
    return order, int(np.minimum(widths[0], widths[1][::-1]).max(initial=0))


def largest_bond(
    system: Hamiltonian, method: str, dimension: int, width: int, asked: int | None
) -> int:
    """The χ that was asked for, or that memory holds, on sites of this dimension."""
    channels = 2 + 3 * width
    # Complex tensors and environments for each site, and one node's operator and Krylov vectors.
    per_square = 16 * (
        system.n_sites * (2 * dimension + channels) + dimension * (channels * dimension + 50)
    )
    # Each sector of a symmetry holds a small part of a bond, but there may be no symmetry.
    most = int(np.sqrt(0.8 * available_memory() / per_square))
    remedy = "Lower `max_bond`, or leave it out." if asked else "Give the job more memory."
    check_memory(system, method, per_square * (asked or _FEWEST_STATES) ** 2, remedy)
    return asked or min(most, _MOST_STATES)


def prefers_vectors(system: Hamiltonian, bonus: float = 0) -> bool:
    """Whether state vectors will do better than a chain. `bonus` is in bits, on thin systems."""
    size = bits(system)
    if system.n_sites < 6 or size <= 14:
        return True
    return size <= _WIDE_BITS and size - bonus <= _VECTOR_BITS.get(
        as_a_chain(system)[1], _WIDE_BITS
    )


@contextmanager
def one_thread_a_sector() -> Iterator[None]:
    """The blocks are too small for BLAS's own threads."""
    with sector_threads(blas_threads()), using_threads(1):
        yield


def runs_on_a_gpu(system: Hamiltonian, method: str) -> bool:
    """Only state vectors do, and they gain nothing there unless they are long."""
    is_long = bits(system) > 16
    return is_long and (method == "lanczos" or (method == "auto" and prefers_vectors(system)))
