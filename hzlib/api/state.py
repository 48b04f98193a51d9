"""A system's state: what can be read from it, and its file."""

import copy
import dataclasses
import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import h5py
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from hzlib.api.arguments import PathLike, expect, path_of, settings_of, whole
from hzlib.config.evaluation import EvaluateSettings
from hzlib.errors import HzlibError
from hzlib.network.correlations import Densities, all_correlations, pair_correlations, spins
from hzlib.network.observables import observables
from hzlib.network.operators import bond_densities
from hzlib.network.overlap import overlap
from hzlib.network.state import Tree, isometric
from hzlib.solver.evaluate import check_sites, evaluate
from hzlib.solver.following import with_columns
from hzlib.store.states import AnyState, load_state, save_state
from hzlib.systems.formats.native import from_native
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc import results as projection_results
from hzlib.vmc.state import ProjectedState


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class State:
    """What `solve`, `sweep`, `prepare` and `load` return.

    Everything is in the input's site order, frame and units.
    """

    system: Hamiltonian
    _refined: AnyState
    _columns: dict[str, Any] = dataclasses.field(default_factory=dict)  # those that a sweep adds

    @property
    def energy(self) -> float:
        """⟨H⟩, offset included. It is contracted, so it is an upper bound with no noise.

        That of a projected state is sampled; `summary()` has its error.
        """
        if isinstance(self._refined, ProjectedState):
            return float(projection_results.summary(self.system, self._refined)[0]["energy"])
        return float(self._refined.energy)

    @property
    def energies(self) -> Float[np.ndarray, " states"]:
        """The lowest levels, as many as `solve` was asked for."""
        if isinstance(self._refined, ProjectedState):
            return np.array([self.energy])
        return np.array(self._refined.energies or [self.energy])

    @property
    def converged(self) -> bool:
        """Whether refinement reached its goal before a budget ran out."""
        return bool(self._refined.converged)

    @property
    def warnings(self) -> list[str]:
        """Sentences on what not to trust."""
        return self.summary()["warnings"]

    def summary(
        self, *, samples: int = 0, renyi2: Iterable[int] = (), seed: int = 0
    ) -> dict[str, Any]:
        """The row that `hzlib solve --json` prints.

        `samples` adds the sampled columns, and `renyi2` adds −ln Tr ρ² of those sites.
        """
        settings = settings_of(EvaluateSettings, samples=samples, renyi2=renyi2)
        if settings.samples or settings.renyi2:
            return self._row(settings, whole("seed", seed))
        return copy.deepcopy(self._plain_row)

    def spin(self) -> Float[np.ndarray, "sites 3"]:
        """⟨S_i^a⟩."""
        if isinstance(self._refined, ProjectedState):
            return self._sampled["spin"].copy()
        return spins(self._tree, self._densities)

    def correlations(self, pairs: ArrayLike | None = None) -> Float[np.ndarray, "*pairs 3 3"]:
        """Re⟨S_i^a S_j^b⟩ as [i, j, a, b], or as [pair, a, b] for a list of pairs (i, j)."""
        sampled = (
            self._sampled["correlations"] if isinstance(self._refined, ProjectedState) else None
        )
        if pairs is None and sampled is not None:
            return sampled.copy()
        if pairs is None:
            return all_correlations(self._tree, self._densities)
        settings = settings_of(EvaluateSettings, pairs=pairs)
        check_sites(self.system, settings)
        chosen = np.array(settings.pairs, np.int64).reshape(-1, 2)
        if sampled is not None:
            return sampled[*chosen.T]
        return pair_correlations(self._tree, self._densities, chosen)

    def observables(self) -> dict[str, Any]:
        """Every contracted observable, and the tree whose cuts they name, as in results.h5.

        Those of a projected state are sampled, and each has its `_error`.
        """
        if isinstance(self._refined, ProjectedState):
            return copy.deepcopy(self._sampled)
        numbers, arrays = observables(self.system, self._tree, self._densities)
        return numbers | arrays | {"tree/children": self._tree.children.copy()}

    def overlap(self, other: "State") -> complex:
        """⟨self|other⟩. Above 24 sites, one state must have been solved from the other."""
        expect("other", other, State, "solve")
        return overlap(self._tree, other._tree)

    def save(self, path: PathLike) -> None:
        """Write the state and its Hamiltonian to one HDF5 file, which `hzlib.load` reads."""
        save_state(path_of("path", path), self._refined, self.system, self._columns)

    def __repr__(self) -> str:
        bond = self._refined.bond_dimension
        return (
            f"<State of {self.system.tag!r}: {self.system.n_sites} sites, energy {self.energy:.12g}"
            f", χ = {bond}, {'' if self.converged else 'not '}converged>"
        )

    @cached_property
    def _tree(self) -> Tree:
        if isinstance(self._refined, ProjectedState):
            raise HzlibError(
                f"{self.system.tag}: a projected state is a sum of trees, and has neither overlaps "
                "nor walkers. Solve without `symmetry`."
            )
        return isometric(self._refined.tree)

    @cached_property
    def _densities(self) -> Densities:
        return bond_densities(self._tree)

    @cached_property
    def _sampled(self) -> dict[str, Any]:
        assert isinstance(self._refined, ProjectedState)
        settings, rng = EvaluateSettings(observables=True), np.random.default_rng(0)
        row, arrays = projection_results.observed(
            self.system, self._refined.projection, settings, rng
        )
        return row | arrays

    @cached_property
    def _plain_row(self) -> dict[str, Any]:
        return self._row(EvaluateSettings(samples=0), 0)

    def _row(self, settings: EvaluateSettings, seed: int) -> dict[str, Any]:
        check_sites(self.system, settings)
        result = evaluate(self.system, self._refined, settings, seed=seed)
        return with_columns(result, self._columns).row


def load(path: PathLike) -> State:
    """The state that `State.save` wrote."""
    path = path_of("path", path)
    if not path.is_file():
        raise HzlibError(f"{path}: no such file. Give one that State.save wrote.")
    if not h5py.is_hdf5(path):
        raise HzlibError(f"{path} is no saved state. A Hamiltonian is read by hzlib.hamiltonian.")
    refined = load_state(path)
    try:
        with h5py.File(path, "r") as file:
            system, columns = (json.loads(file[name][()]) for name in ("system", "columns"))
    except (OSError, KeyError, ValueError):
        raise HzlibError(f"{path} holds no Hamiltonian. Give one that State.save wrote.") from None
    return State(from_native(system), refined, columns)
