"""A unit cell with bonds and terms that reach other cells, and the one way to tile it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems import limits
from hzlib.systems.bonds import (
    Couplings,
    Exchange,
    Pairs,
    Place,
    as_matrices,
    check_finite,
    merge_repeats,
    sorted_bonds,
)
from hzlib.systems.multipoles import expansion
from hzlib.systems.names import BadInput, quoted
from hzlib.systems.supercell import Supercell
from hzlib.systems.terms import Term, adjoint, rotated_terms


@dataclasses.dataclass(frozen=True)
class UnitCell:
    """Bond b is S_iᵀ exchange[b] S_j, with (i, j) = ends[b] and j in the cell shifts[b].

    `term_shifts` has the cell of each site of each term, and then any further cells without which
    the term is left out at an open side. `on_sites` may have `field`, `spins`,
    `single_ion` and `g`, as a Hamiltonian does. A finite system is a cell with no axes.
    """

    n_sites: int
    ends: Pairs
    shifts: Int[np.ndarray, "bonds axes"]
    exchange: Couplings
    terms: Sequence[Term] = ()
    term_shifts: Sequence[Int[np.ndarray, "sites axes"]] = ()
    on_sites: dict[str, Any] = dataclasses.field(default_factory=dict)
    vectors: Float[np.ndarray, "axes space"] | None = None
    positions: Float[np.ndarray, "sites space"] | None = None  # not fractional
    labels: Sequence[Any] | None = None

    @property
    def axes(self) -> int:
        return self.shifts.shape[1]

    @property
    def _bond_shifts(self) -> Int[np.ndarray, "bonds 2 axes"]:
        return np.stack([0 * self.shifts, self.shifts], axis=1)

    def counts(self, supercell: Supercell) -> tuple[int, int]:
        """The sites, and at most how many bonds and terms, checked before any is made."""
        n_sites = self.n_sites * supercell.n_cells
        limits.check_size(n_sites)
        for shifts in self.shifts, *self.term_shifts:
            reach = int(np.abs(shifts.astype(float)).max(initial=0))
            limits.check(reach, limits.REACH, "cells from one site of a bond or term to another")
        n_bonds = len(supercell.fitting(self._bond_shifts)) * supercell.n_cells
        limits.check_size(n_sites, n_bonds)
        limits.check(len(self.terms) * supercell.n_cells, limits.TERMS, "terms")
        return n_sites, n_bonds + len(self.terms) * supercell.n_cells

    def each_bond_once(self, place: Place, duplicates: str | None) -> "UnitCell":
        """Checked, and with (i, j, R) and (j, i, −R) taken as one bond that is listed twice."""
        if not self.axes:
            pairs, exchange = sorted_bonds(
                self.n_sites, self.ends, self.exchange, place,
                duplicates=duplicates, labels=self.labels,
            )  # fmt: skip
            shifts = self.shifts[: len(pairs)]
            return dataclasses.replace(self, ends=pairs, shifts=shifts, exchange=exchange)
        check_finite(self.exchange, place)
        (first, second), labels = self.ends.T, self.labels or range(self.n_sites)
        outside = ((self.ends < 0) | (self.ends >= self.n_sites)).any(axis=1)
        if outside.any():
            problem = f"the cell's sites are numbered from 0 to {self.n_sites - 1}. Correct i or j."
            raise BadInput(problem, place(int(outside.argmax())))
        steps = np.column_stack([second - first, self.shifts])
        signs = np.sign(steps[np.arange(len(steps)), (steps != 0).argmax(axis=1)])
        if not signs.all():
            problem = "a site is coupled to itself in its own cell. Give the cell that j is in."
            raise BadInput(problem, place(int(np.argmin(signs != 0))))
        forward = np.column_stack([np.sort(self.ends), self.shifts * signs[:, None]])
        bonds, keys = np.unique(forward, axis=0, return_inverse=True)
        keys, exchange = keys.ravel(), as_matrices(self.exchange)
        exchange = np.where(signs[:, None, None] > 0, exchange, exchange.transpose(0, 2, 1))

        def repeated(row: int) -> str:
            i, j = (quoted(labels[site]) for site in self.ends[row].tolist())
            return f"{i} and {j} in the cell {self.shifts[row].tolist()} are already coupled"

        order = np.argsort(keys, kind="stable")
        _, exchange = merge_repeats(
            keys[order], exchange[order], order, duplicates, place, repeated
        )
        return dataclasses.replace(self, ends=bonds[:, :2], shifts=bonds[:, 2:], exchange=exchange)

    def tiled(
        self, supercell: Supercell, couplings: Callable[[np.ndarray], Exchange] | None = None
    ) -> dict[str, Any]:
        """The arguments of a Hamiltonian. Site s of cell c gets the index n_sites · c + s.

        `couplings(b)` gives J for copies of the bonds b, where the copies are not all alike.
        """
        n_sites, _ = self.counts(supercell)
        parts: dict[str, Any] = {"field": np.zeros((n_sites, 3)), "single_ion": 0.0}
        for name, value in self.on_sites.items():
            repeats = (supercell.n_cells, *[1] * (np.ndim(value) - 1))
            parts[name] = value if np.isscalar(value) else np.tile(value, repeats)
        bonds, cells, angles = supercell.copies(self._bond_shifts)
        pairs = self.n_sites * cells + self.ends[bonds]
        exchange = couplings(bonds) if couplings else as_matrices(self.exchange)[bonds]
        for angle in set(supercell.twist) - {0}:
            self._check_twist(exchange, _about_z(np.array([angle]))[0])
        twisted = angles[:, 1] != 0
        exchange[twisted] = exchange[twisted] @ _about_z(angles[twisted, 1])

        own = pairs[:, 0] == pairs[:, 1]
        warnings = []
        if own.any():
            # S × S = iS is not Hermitian; it cancels against the same bond read from its far end.
            on_site = np.zeros((n_sites, 3, 3))
            np.add.at(on_site, pairs[own, 0], (exchange[own] + exchange[own].swapaxes(1, 2)) / 2)
            given = parts["single_ion"]
            parts["single_ion"] = on_site + (
                np.diag([0, 0, given]) if np.isscalar(given) else given
            )
            pairs, exchange = pairs[~own], exchange[~own]
            warnings.append(f"{_SHORT} a site is its own neighbour; each such bond is SᵀJS there")
        merged, exchange = sorted_bonds(n_sites, pairs, exchange, str, duplicates="sum")
        if len(merged) < len(pairs):
            warnings.append(
                f"{_SHORT} some pairs of sites are joined twice, once each way round; both bonds "
                "are kept and added up"
            )
        terms, folded = self._tiled_terms(supercell)
        if folded:
            warnings.append(f"{_SHORT} a term meets a site twice; its Hermitian part is kept")
        parts |= {"n_sites": n_sites, "pairs": merged, "exchange": exchange, "terms": terms}
        return parts | self._geometry(supercell) | {"warnings": tuple(warnings)}

    def _check_twist(self, exchange: Exchange, turn: Float[np.ndarray, "3 3"]) -> None:
        """Otherwise H would depend on which end of a bond is said to cross the boundary."""
        places: dict[tuple[int, ...], int] = {}
        terms = []
        for term, shifts in zip(self.terms, self.term_shifts, strict=True):
            corners = zip(term.sites, (shifts - shifts[0]).tolist(), strict=False)
            sites = (places.setdefault((site, *cell), len(places)) for site, cell in corners)
            terms.append(term._replace(sites=tuple(sites)))
        spins = np.broadcast_to(self.on_sites.get("spins", 0.5), self.n_sites)
        turned = rotated_terms(terms, np.tile(turn, (len(places), 1, 1)))
        change = expansion(
            [*terms, *(own.scaled(-1) for own in turned)], spins[[at[0] for at in places]]
        )
        changes = np.abs(np.append(turn @ exchange @ turn.T - exchange, list(change.values())))
        largest = max([np.abs(exchange).max(initial=0), *(abs(own.coefficient) for own in terms)])
        if changes.max(initial=0) > 1e-10 * largest:
            raise BadInput(
                "a twist turns the spins about z, so it needs couplings that this turn leaves "
                "unchanged, such as XXZ with D along z. Leave it out."
            )

    def _tiled_terms(self, supercell: Supercell) -> tuple[tuple[Term, ...], bool]:
        """The terms, and whether any wraps onto itself."""
        terms: list[Term] = []
        folded = False
        for term, shifts in zip(self.terms, self.term_shifts, strict=True):
            _, cells, angles = supercell.copies(shifts[None])
            count = len(term.sites)
            cells, angles = cells[:, :count], angles[:, :count]
            distinct = len(np.unique(np.column_stack([term.sites, shifts[:count]]), axis=0))
            corners = term._replace(sites=tuple(range(count)))
            for sites, turns in zip(self.n_sites * cells + term.sites, angles, strict=True):
                turned = rotated_terms([corners], _about_z(-turns)) if turns.any() else [corners]
                copies = [part.moved(sites) for part in turned]
                if len(set(sites)) < distinct:
                    copies, folded = [*copies, *map(adjoint, copies)], True
                    copies = [part.scaled(0.5) for part in copies]
                terms += copies
            limits.check(len(terms), limits.TERMS, "terms")
        return tuple(terms), folded

    def _geometry(self, supercell: Supercell) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        if self.labels is not None:
            cells = (",".join(map(str, cell)) for cell in supercell.cells.tolist())
            parts["nodes"] = tuple(f"{name}({cell})" for cell in cells for name in self.labels)
        if self.vectors is not None and self.positions is not None:
            places = (supercell.cells @ self.vectors)[:, None] + self.positions
            parts["positions"] = places.reshape(-1, places.shape[2])
        if self.vectors is not None and self.axes:
            parts |= {"cell": self.vectors, "torus": supercell.periods(self.vectors)}
        return parts


_SHORT = "a periodic side is so short that"


def _about_z(angles: Float[np.ndarray, " rows"]) -> Float[np.ndarray, "rows 3 3"]:
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(len(angles))
    # sin π is 1e-16, which would make an antiperiodic system complex.
    cos, sin = (np.where(np.abs(part) < 1e-15, 0, part) for part in (cos, sin))
    return np.moveaxis(
        np.array([[cos, -sin, zero], [sin, cos, zero], [zero, zero, zero + 1]]), 2, 0
    )
