"""`symmetry` by diagonalisation: the lowest level, and the numbered sector in which it lies."""

import dataclasses
import time
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hzlib.config.refinement import FinetuneSettings
from hzlib.ed.basis import Group, Orbits, Space
from hzlib.ed.blocks import BlockSolver
from hzlib.ed.eigenvectors import Eigenvector
from hzlib.ed.lanczos import Map
from hzlib.ed.levels import ROUNDING
from hzlib.ed.operators import Operator, operator_of
from hzlib.ed.sectors import Matrices, Sector
from hzlib.errors import HzlibError
from hzlib.levels.exact import Diagonalisation
from hzlib.levels.state import Levels
from hzlib.systems.conserved import Conserved
from hzlib.systems.spectrum import Level, spectrum_of
from hzlib.vmc import state as projected
from hzlib.vmc.group import Symmetries
from hzlib.vmc.prospects import down_spins
from hzlib.vmc.results import sector_arrays, sector_labels


class _Numbered(NamedTuple):
    """One of `Symmetries.sectors`, in the form that a `BlockSolver` takes."""

    given: projected.Sector
    own: Sector
    matrices: Matrices

    def sector(self) -> Sector:
        return self.own

    def matrix(self, operator: Operator) -> sparse.csr_array:
        return self.matrices.matrix(self.own)

    def product(self, operator: Operator) -> Map:
        return self.matrix(operator).__matmul__


def in_lowest_sector(
    exact: Diagonalisation, symmetries: Symmetries | None, settings: FinetuneSettings
) -> Levels:
    """With the columns of a projected state, if there are `symmetries` to number its sector."""
    system, began = exact.system, time.monotonic()
    if symmetries is None:
        return exact()
    if settings.sector is None:
        found = exact()
        sz = found.spectrum.levels[0].labels.get("sz", 0)
        # The two frames may have opposite axes.
        counts = sorted({round(system.n_sites / 2 + sign * sz) for sign in (-1, 1)})
    else:
        counts = list(range(system.n_sites + 1))
    counts = list(range(symmetries.modulus)) if symmetries.modulus <= 2 else counts
    counts = counts if (downs := down_spins(system)) is None else [downs]
    operator = operator_of(symmetries.system).conserving(symmetries.modulus)
    resolution = ROUNDING * operator.bound
    solvers = _solvers(symmetries, operator, counts, settings.sector)
    lowest = min((solver.lowest for solver in solvers), default=np.inf)
    tied = [solver for solver in solvers if solver.lowest <= lowest + 100 * resolution < np.inf]
    if settings.sector is not None:
        if not tied:
            raise HzlibError(
                f"{system.tag}: this sector is empty. Choose another `sector` or `sz`."
            )
        levels = [level for one in tied for level in _levels(one, symmetries, system.scale)]
        frame = Conserved("none", symmetries.rotation)
        spectrum = spectrum_of(system, frame, levels, resolution * system.scale, whole=False)
        found = Levels(system, spectrum, 1, 0.0, chosen=True, exact=True)
    columns = {"site_permutations": len(symmetries.permutations), "variance": 0.0}
    arrays = {}
    if tied and system.offset + system.scale * (lowest - 100 * resolution) <= found.energy:
        sector = tied[0].block.given
        columns |= {
            "sector": sector.number,
            "group_order": len(sector.flips) * min(sector.modulus, 2),
        }
        arrays = sector_arrays(sector, symmetries.rotation)
    if "sz" in (labels := found.spectrum.levels[0].labels):
        columns["sector_spin"] = labels["sz"]
    return dataclasses.replace(
        found, columns=columns, arrays=arrays, seconds=time.monotonic() - began
    )


def _solvers(
    symmetries: Symmetries, operator: Operator, counts: list[int], number: int | None
) -> list[BlockSolver]:
    """For each sector with one of these counts of down spins, its lowest level if that can win."""
    solvers, lowest, sites = [], np.inf, range(symmetries.system.n_sites)
    for count in counts:
        sectors = [one for one in symmetries.sectors(count) if number in (None, one.number)]
        if sectors:
            space = Space([2] * len(sites), sites, symmetries.modulus, count)
            orbits = Orbits(space, Group(*sectors[0][:2]))
            matrices = Matrices(operator, orbits)
        for sector in sectors:
            solver = BlockSolver(
                _Numbered(sector, Sector(orbits, sector.characters), matrices), operator, 1
            )
            lowest = min(lowest, solver.probe(lowest + 1e-9))
            solver.forget_vectors()
            solvers.append(solver)
    return solvers


def _levels(solver: BlockSolver, symmetries: Symmetries, scale: float) -> list[Level]:
    block = solver.block
    labels = sector_labels(symmetries.system, block.given)
    pairs = solver.pairs(np.inf, 16)
    states = (Eigenvector(block.own, vector, symmetries.rotation) for vector in pairs.vectors)
    return [
        Level(scale * float(energy), labels, lambda state=state: state)  # type: ignore[misc]
        for energy, state in zip(pairs.energies, states, strict=True)
    ]
