"""The lowest eigenvectors of one sector, none skipped and none mixed with a close one."""

import math
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from jaxtyping import Float, Inexact
from scipy import sparse
from scipy.linalg import eigh

from hzlib.ed.lanczos import Lanczos, Map, TooManySteps
from hzlib.ed.operators import Operator
from hzlib.ed.sectors import RowMaker, Sector, Vector
from hzlib.errors import HzlibError

# In units of the operator's bound. Levels within MARGIN of a wanted one are found as well, and
# told apart in the span of them all, which leaves an error of RESIDUAL² / MARGIN.
RESIDUAL, MARGIN = 1e-14, 1e-11
_ALWAYS_DENSE, _MOST_DENSE = 150, 8192
_MOST_STEPS = 300_000
_ROWS_FOR_A_SPIN = 64
_ENOUGH_FOR_A_LABEL = 1e-4


class Stalled(HzlibError):
    """Neither Lanczos nor the dense solver can finish in time."""


class Pairs(NamedTuple):
    """Ascending. Unless `complete`, the sector has more levels at the last energy."""

    energies: Float[np.ndarray, " levels"]
    vectors: Inexact[np.ndarray, "levels states"]
    complete: bool = True


class _Block(Protocol):
    def sector(self) -> Sector: ...

    def matrix(self, operator: Operator) -> sparse.csr_array: ...

    def product(self, operator: Operator) -> Map: ...


Block = TypeVar("Block", bound=_Block)


class BlockSolver(Generic[Block]):
    """Lanczos, until it has taken as long as the dense matrix would."""

    def __init__(
        self, block: Block, operator: Operator, wanted: int, patience: float = math.inf
    ) -> None:
        """It raises `Stalled` after about `patience` seconds, by a model of the cost."""
        self.block, self.operator, self.wanted = block, operator, wanted
        sector = block.sector()
        self.size, self.dtype = sector.size, np.result_type(operator.dtype, sector.characters)
        step = 2e-5 + 2e-9 * self.size * operator.entries_in_a_row
        dense = self.size**3 * (1e-10 if self.dtype.kind == "f" else 3e-10)
        self.may_be_dense = self.size <= _MOST_DENSE and dense <= patience
        self.steps = int(dense / step if self.may_be_dense else min(_MOST_STEPS, patience / step))
        self.is_dense = (
            self.size <= _ALWAYS_DENSE or self.may_be_dense and self.steps < 100 * wanted
        )
        self.lowest = math.inf
        self._first: Lanczos | None = None

    def probe(self, ceiling: float) -> float:
        """The lowest level, or a number above `ceiling` if the level lies above it."""
        if not self.is_dense:
            try:
                self._first = self._run(self.block.product(self.operator), 0, ceiling)
                self.lowest = self._first.level
            except TooManySteps:
                self.is_dense = True
        if self.is_dense and self.size:
            self.lowest = float(eigh(self._dense(), eigvals_only=True, subset_by_index=(0, 0))[0])
        return self.lowest

    def forget_vectors(self) -> None:
        if self._first is not None:
            self._first.vectors.clear()

    def pairs(self, ceiling: float, spare: int) -> Pairs:
        """The `wanted` lowest up to `ceiling`, and at most `spare` more that tie with the last.

        With no spare, only the lowest is found, and its vector is only fit to tell its labels.
        """
        if not self.is_dense:
            try:
                return self._deflated(ceiling, spare)
            except TooManySteps:
                self.is_dense = True
        matrix, margin = self._dense(), MARGIN * self.operator.bound
        energies, vectors = eigh(matrix, driver="evd")
        last = energies[: self.wanted][-1] + margin
        found = vectors[:, energies <= min(last, ceiling)].T
        return _rayleigh_ritz(found, found @ matrix.T)

    def _deflated(self, ceiling: float, spare: int) -> Pairs:
        """Each level gets a run of its own, with those found before it shifted out of the way."""
        apply, bound = self.block.product(self.operator), self.operator.bound
        found, levels = np.zeros((0, self.size), self.dtype), list[float]()
        run = self._first or self._run(apply, 0, ceiling)
        if not spare:
            return Pairs(np.array([run.level]), run.state(apply, _ENOUGH_FOR_A_LABEL)[None])
        shift = 1.1 * (run.highest - run.level) + 1e-3 * bound

        def shifted(vector: Vector) -> Vector:
            out = apply(vector)
            if len(found):
                out += shift * (found @ vector.conj()).conj() @ found
            return out

        while run.level <= ceiling and len(levels) < self.wanted + spare:
            state = run.state(shifted)
            state -= (found @ state.conj()).conj() @ found
            found = np.vstack([found, state / np.linalg.norm(state)])
            levels.append(run.level)
            if len(levels) >= self.wanted:
                ceiling = min(ceiling, sorted(levels)[self.wanted - 1] + MARGIN * bound)
            run.vectors.clear()
            run = self._run(shifted, len(levels), ceiling)
        pairs = _rayleigh_ritz(found, np.array([*map(apply, found)]).reshape(found.shape))
        return pairs._replace(complete=run.level > ceiling)

    def _run(self, apply: Map, seed: int, ceiling: float) -> Lanczos:
        run = Lanczos(self.size, self.dtype, seed)
        try:
            run.run(apply, RESIDUAL * self.operator.bound, ceiling, self.steps)
        except TooManySteps:
            if self.may_be_dense:
                raise
            raise Stalled(
                f"exact diagonalisation did not converge in {self.steps:,} steps, as can happen "
                "when the couplings span many orders of magnitude. Use `hzlib solve`."
            ) from None
        if self.may_be_dense:
            self.steps -= len(run.alphas)
        return run

    def _dense(self) -> np.ndarray:
        return self.block.matrix(self.operator).toarray()


def _rayleigh_ritz(vectors: np.ndarray, applied: np.ndarray) -> Pairs:
    # Sums over millions of entries, the norms among them, round by more than levels may differ.
    # Taken over residuals, their rounding is of second order.
    rough = np.einsum("ki,ki->k", vectors.conj(), applied).real
    residuals = applied - rough[:, None] * vectors
    energies, turn = np.linalg.eigh(np.diag(rough) + vectors.conj() @ residuals.T)
    return Pairs(energies, turn.T @ vectors)


def with_total_spins(
    pairs: Pairs, sector: Sector, squared: RowMaker, margin: float
) -> tuple[Pairs, Float[np.ndarray, " levels"]]:
    """The same levels as eigenvectors of S², and their S.

    Close levels span a space that S² keeps, so its matrix there follows from a few of its rows.
    """
    energies, vectors, spins = [], [], []
    breaks = np.flatnonzero(np.diff(pairs.energies) > margin) + 1
    for own, span in zip(*(np.split(part, breaks) for part in pairs[:2]), strict=True):
        rows = np.unique([_largest(vector, _ROWS_FOR_A_SPIN) for vector in span])
        if len(span) > 1 and sector.size <= _MOST_DENSE:
            rows = np.arange(sector.size)
        applied = np.array([sector.applied(squared, sector.amplitudes(one), rows) for one in span])
        matrix = np.linalg.lstsq(span[:, rows].T, applied.T)[0]
        values, turn = np.linalg.eigh((matrix + matrix.conj().T) / 2)
        doubled = np.round(np.sqrt(4 * values.clip(0) + 1) - 1)
        for twice in np.unique(doubled):
            basis = turn[:, doubled == twice]
            levels, inner = np.linalg.eigh(basis.conj().T * (own - own[0]) @ basis)
            energies += list(own[0] + levels)
            vectors += list((basis @ inner).T @ span)
            spins += [twice / 2] * len(levels)
    order = np.argsort(energies, kind="stable")
    found = Pairs(np.array(energies)[order], np.array(vectors)[order], pairs.complete)
    return found, np.array(spins)[order]


def _largest(vector: Vector, count: int) -> np.ndarray:
    count = min(count, len(vector))
    return np.argpartition(np.abs(vector), -count)[-count:]
