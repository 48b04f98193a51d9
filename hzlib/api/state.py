"""A system's state: what can be read from it, and its file."""

import copy
import dataclasses
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Inexact
from numpy.typing import ArrayLike

from hzlib.api.arguments import PathLike, expect, path_of, settings_of, sites_of, whole
from hzlib.config.evaluation import EvaluateSettings
from hzlib.ed.exact import bits
from hzlib.errors import HzlibError
from hzlib.levels.ground import GroundSpace, ground_space
from hzlib.levels.observables import all_correlations, observables, operator_of
from hzlib.levels.pure import SMALL_BITS, Measured, measured
from hzlib.levels.state import Levels, as_levels
from hzlib.network.conversion import to_mps
from hzlib.network.overlap import state_overlap
from hzlib.network.reduced import schmidt_values
from hzlib.network.state import Tree
from hzlib.solver.evaluate import check_sites, evaluate, take_snapshots
from hzlib.store.states import AnyState, save_state
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import within
from hzlib.vmc import results as projected
from hzlib.vmc.state import ProjectedState

_MOST_ROWS = {False: 4096, True: 64}  # of a density matrix, contracted and sampled
_NOTHING = EvaluateSettings(samples=0)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class State:
    """What `solve`, `exact`, `sweep`, `prepare` and `load` return.

    Everything is in the input's site order, frame and units. If the ground state is degenerate,
    means are over all of its space, and each of `levels` is one state in it.
    """

    system: Hamiltonian
    _refined: AnyState
    _columns: dict[str, Any] = dataclasses.field(default_factory=dict)  # those that a sweep adds
    _evaluation: EvaluateSettings = _NOTHING  # what `summary` measures unasked

    @property
    def energy(self) -> float:
        """⟨H⟩, offset included. It is contracted, so it is an upper bound with no noise.

        That of a projected state is sampled; `summary()` has its error.
        """
        if isinstance(self._refined, ProjectedState):
            return float(projected.summary(self.system, self._refined)[0]["energy"])
        return float(self._refined.energy)

    @property
    def energies(self) -> Float[np.ndarray, " states"]:
        """The lowest levels, as many as were asked for."""
        return np.array([level.energy for level in self.levels])

    @cached_property
    def levels(self) -> list["State"]:
        """The state of each of `energies`, by itself."""
        if isinstance(self._refined, ProjectedState):
            return [self]
        found = as_levels(self.system, self._refined)
        return [State(self.system, found.level(index)) for index in range(len(found.listed))]

    @property
    def labels(self) -> dict[str, Any]:
        """Those of `total_spin`, `sz`, `parity` and `momentum` that the first level has."""
        if isinstance(state := self._refined, ProjectedState):
            return projected.labels(self.system, state.projection)
        return copy.deepcopy(as_levels(self.system, state).spectrum.levels[0].labels)

    @property
    def converged(self) -> bool:
        """Whether refinement reached its goal before a budget ran out."""
        return bool(self._refined.converged)

    @property
    def warnings(self) -> list[str]:
        """Sentences on what not to trust, with those on what has been measured so far."""
        warnings = self.summary()["warnings"]
        measured = self._space.row()["warnings"] if "_space" in vars(self) else []
        return list(dict.fromkeys([*warnings, *measured]))

    def summary(
        self,
        *,
        samples: int = 0,
        renyi2: Iterable[int] = (),
        observables: bool = False,
        measure: Mapping[str, Any] | PathLike | None = None,
        seed: int = 0,
    ) -> dict[str, Any]:
        """The columns that `hzlib solve --json` prints, with the flags of these names."""
        given = {"samples": samples, "renyi2": renyi2, "observables": observables}
        asked = settings_of(EvaluateSettings, **given, measure=measure)
        if asked == _NOTHING:
            return copy.deepcopy(self._own_row)
        added = {name: value for name, value in asked if value}
        return self._row(self._evaluation.model_copy(update=added), whole("seed", seed))

    def spin(self) -> Float[np.ndarray, "sites 3"]:
        """⟨S_i^a⟩."""
        if isinstance(self._refined, ProjectedState):
            return self._sampled["spin"].copy()
        return self._space.spin()

    def correlations(self, pairs: ArrayLike | None = None) -> Float[np.ndarray, "*pairs 3 3"]:
        """Re⟨S_i^a S_j^b⟩ as [i, j, a, b], or as [pair, a, b] for a list of pairs (i, j)."""
        is_sampled = isinstance(self._refined, ProjectedState)
        if pairs is None:
            return (
                self._sampled["correlations"].copy()
                if is_sampled
                else all_correlations(self._space)
            )
        settings = settings_of(EvaluateSettings, pairs=pairs)
        check_sites(self.system, settings)
        chosen = np.array(settings.pairs, np.int64).reshape(-1, 2)
        if is_sampled:
            return self._sampled["correlations"][*chosen.T]
        return self._space.correlations(chosen)

    def observables(self) -> dict[str, Any]:
        """Every observable, and the tree whose cuts the entropies name, as in results.h5.

        Those of a projected state are sampled, and each has its `_error`.
        """
        if isinstance(self._refined, ProjectedState):
            return copy.deepcopy(self._sampled)
        numbers, arrays = observables(self._space)
        return numbers | arrays | {"degeneracy": self._space.degeneracy}

    def expect(self, terms: Any, *, error: bool = False, samples: int = 2048, seed: int = 0) -> Any:
        """The mean of a sum of rows [coefficient, name, [sites]]; real if the sum is Hermitian.

        With `error`, also its standard error, which is 0 unless the state is projected.
        """
        with within("terms"):
            products, is_hermitian = operator_of(self.system, terms)
        (mean,), (spread,) = self._means([products], samples, seed)
        value = float(mean.real) if is_hermitian else complex(mean)
        return (value, float(spread)) if error else value

    def density_matrix(
        self, sites: Iterable[int], *, error: bool = False, samples: int = 2048, seed: int = 0
    ) -> Any:
        """ρ of these sites. The first is the slowest index, and m falls from +s.

        With `error`, also each entry's standard error.
        """
        chosen, is_sampled = sites_of(self.system, sites), isinstance(self._refined, ProjectedState)
        sizes = [self.system.sites[site].dimension for site in chosen]
        if (rows := math.prod(sizes)) > (most := _MOST_ROWS[is_sampled]):
            raise HzlibError(f"sites: their matrix would have over {most} rows. Choose fewer.")
        if not is_sampled:
            matrix = self._space.density_matrix(chosen) if chosen else np.ones((1, 1))
            return (matrix, np.zeros((rows, rows))) if error else matrix
        # ρ[a, b] = ⟨|b⟩⟨a|⟩
        kets, states = np.eye(2), list(np.ndindex(*sizes))
        units = [
            [(1, {i: np.outer(kets[n], kets[m]) for i, m, n in zip(chosen, a, b, strict=True)})]
            for a in states
            for b in states
        ]
        matrix, spread = (
            np.reshape(one, (rows, rows)) for one in self._means(units, samples, seed)
        )
        matrix = (matrix + matrix.conj().T) / 2
        return (matrix, spread) if error else matrix

    def snapshots(
        self, count: int | None = None, basis: str | ArrayLike | None = None, seed: int = 0
    ) -> Float[np.ndarray, "count sites"]:
        """Independent measurements of all sites at once: the m that each shows along its axis.

        `basis` is x, y or z, one of those for each site, or a vector.
        """
        count = whole("count", self._evaluation.snapshots if count is None else count, 1)
        basis = self._evaluation.basis if basis is None else basis
        settings = settings_of(EvaluateSettings, snapshots=count, basis=basis)
        check_sites(self.system, settings)
        seed = whole("seed", seed)
        taken = take_snapshots(self.system, self._refined, settings, seed, lambda: self._space)
        if not taken.arrays:
            raise HzlibError(taken.row["warnings"][0])
        return taken.arrays["snapshots"]

    def schmidt_values(self, sites: Iterable[int]) -> Float[np.ndarray, " values"]:
        """Between these sites and the others, descending. Their squares add up to 1."""
        chosen = sites_of(self.system, sites)
        self._refuse_projected()
        state = self._space.pure("Schmidt values are")
        return schmidt_values(state.tree, state.densities, chosen)

    def to_vector(self) -> Inexact[np.ndarray, " states"]:
        """One state, with norm 1. Site 0 is the slowest index, and m falls from +s."""
        if isinstance(self._refined, ProjectedState):
            return projected.to_vector(self.system, self._refined.projection)
        return self._pure.to_vector()

    def to_mps(
        self, max_bond: int | None = None
    ) -> tuple[list[int], list[Inexact[np.ndarray, "left site right"]]]:
        """One state, as an order of the sites and a left-canonical array for each in turn."""
        return to_mps(self._tree, None if max_bond is None else whole("max_bond", max_bond, 1))

    def overlap(self, other: "State") -> complex:
        """⟨self|other⟩. Above 24 sites, one state must have been solved from the other."""
        expect("other", other, State, "solve")
        return state_overlap(self._pure.state, other._pure.state)

    def save(self, path: PathLike) -> None:
        """Write the state and its Hamiltonian to one HDF5 file, which `hzlib.load` reads."""
        save_state(path_of("path", path), self._refined, self.system, self._columns)

    def __repr__(self) -> str:
        bond = self._refined.bond_dimension
        return (
            f"<State of {self.system.tag!r}: {self.system.n_sites} sites, energy {self.energy:.12g}"
            f"{f', χ = {bond}' if bond else ''}, {'' if self.converged else 'not '}converged>"
        )

    def _refuse_projected(self) -> None:
        if isinstance(self._refined, ProjectedState):
            raise HzlibError(
                f"{self.system.tag}: a projected state is a sum of trees, and has no overlaps, "
                "Schmidt values, matrix product form or walkers. Solve without `symmetry`."
            )

    @cached_property
    def _space(self) -> GroundSpace:
        assert not isinstance(self._refined, ProjectedState)
        return ground_space(self.system, self._refined)

    @cached_property
    def _pure(self) -> Measured:
        """A small system's unique ground state is the very one that its means are taken in."""
        self._refuse_projected()
        if isinstance(self._refined, Levels):
            return self._refined.first
        if bits(self.system) <= SMALL_BITS and self._space.is_pure:
            return self._space.first
        return measured(self.system, self._refined.state)

    @property
    def _tree(self) -> Tree:
        return self._pure.tree

    def _means(self, operators: list, samples: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        samples, rng = whole("samples", samples, 2), np.random.default_rng(whole("seed", seed))
        if isinstance(self._refined, ProjectedState):
            return projected.means(self.system, self._refined.projection, operators, samples, rng)
        return np.array(self._space.expect(operators)), np.zeros(len(operators))

    @cached_property
    def _sampled(self) -> dict[str, Any]:
        assert isinstance(self._refined, ProjectedState)
        settings, rng = EvaluateSettings(observables=True), np.random.default_rng(0)
        row, arrays = projected.observed(self.system, self._refined.projection, settings, rng)
        return row | arrays

    @cached_property
    def _own_row(self) -> dict[str, Any]:
        return self._row(self._evaluation, 0)

    def _row(self, settings: EvaluateSettings, seed: int) -> dict[str, Any]:
        check_sites(self.system, settings)
        result = evaluate(
            self.system, self._refined, settings, seed=seed, space=lambda: self._space
        )
        return result.with_columns(self._columns).row
