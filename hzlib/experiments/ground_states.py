"""The ground states that the experiments start from: by diagonalisation, or else by DMRG."""

import dataclasses

import numpy as np
from jaxtyping import Float

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.problem import pose
from hzlib.dmrg.product import mean_fields
from hzlib.dmrg.solver import refine
from hzlib.dmrg.starts import product_tree
from hzlib.ed.exact import search_of
from hzlib.experiments.common import Run
from hzlib.levels.pure import Pure
from hzlib.levels.sweeps import swept_levels
from hzlib.network.block_state import BlockTree, abelian, canonical, in_sector, plain
from hzlib.network.correlations import Correlations
from hzlib.network.state import Tree, chain_shape
from hzlib.systems.conserved import conserved
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import SU2, U1

# Of the couplings: a field that picks among ground states, for diagonalisation and for DMRG.
_NUDGES = 1e-9, 1e-5
_LEAST_SECONDS = 0.5


@dataclasses.dataclass
class GroundStates:
    """Each request has a `share` of the time that is left, and is NaN if there is none."""

    max_bond: int | None
    run: Run
    method: str = "exact"

    def energy(self, system: Hamiltonian, share: float) -> Float[np.ndarray, " 2"]:
        """The lowest energy in the system's sector, and its error."""
        if abs(system.sz or 0) == system.spins.sum() and system.is_quadratic_spin_half:
            zeeman = np.sign(system.sz or 0) * system.field[:, 2].sum() / 2
            return np.array([system.exchange[:, 2, 2].sum() / 4 + zeeman + system.offset, 0])
        found = self._solved(system, None, share)
        return np.full(2, np.nan) if found is None else found

    def spins(
        self, system: Hamiltonian, probe: Float[np.ndarray, "sites 3"], share: float
    ) -> Float[np.ndarray, "2 sites 3"]:
        """⟨S_i⟩ and its error, in the ground state that a little more of `probe` picks."""
        found = self._solved(system, probe, share)
        shape = 2, system.n_sites, 3
        return np.full(shape, np.nan) if found is None else found.reshape(shape)

    def _solved(
        self, system: Hamiltonian, probe: np.ndarray | None, share: float
    ) -> np.ndarray | None:
        run, seconds = self.run, max(share * self.run.clock.left, _LEAST_SECONDS)
        key = (
            f"ground {system.fingerprint} {probe is None or probe.tobytes().hex()} {self.max_bond}"
        )
        # A note starts with the seconds that sweeps had for it, and whether they converged.
        found = run.notes.get(key)
        if (found is None or (not found[1] and seconds > 2 * found[0])) and not run.clock.expired():
            found = run.notes[key] = self._found(system, probe, seconds)
        if found is None:
            return None
        if found[0]:
            self.method = "dmrg"
        if not found[1]:
            run.falls_short("some ground states have not converged; raise `seconds` or `max_bond`")
        return found[2:]

    def _found(self, system: Hamiltonian, probe: np.ndarray | None, seconds: float) -> np.ndarray:
        exact, swept = (
            system
            if probe is None
            else dataclasses.replace(system, field=system.field + nudge * system.scale * probe)
            for nudge in _NUDGES
        )
        search = search_of(exact, labelled=False)
        if search is not None and search.seconds(probe is not None) <= seconds:
            if probe is None:
                return np.array([0, 1, search.lowest_energy(), 0])
            spectrum = search.spectrum()
            spins = np.mean(
                [one.state().spin() for one in spectrum.levels[: spectrum.degeneracy]], 0
            )
            return np.append([0, 1], [spins, 0 * spins])
        state = refine(
            swept, FinetuneSettings(seconds=seconds, max_bond=self.max_bond), seed=self.run.seed
        )
        size = max(abs(state.energy - system.offset), system.scale)
        error = min(0.01 * size if state.error is None else state.error, 0.1 * size)
        if probe is None:
            return np.array([seconds, state.converged, state.energy, error])
        # An observable's error is of first order in the state's, and the energy's of second.
        spins, doubt = Correlations(state.state).spins(), np.sqrt(error / size) + _NUDGES[1]
        return np.append([seconds, state.converged], [spins, np.full_like(spins, doubt)])


def ground_chains(
    system: Hamiltonian, max_bond: int, run: Run
) -> tuple[list[tuple[BlockTree, float]], int]:
    """The ground space on `chain_shape`, as states and their shares of it, and its dimension.

    A state under SU(2) stands for its whole multiplet.
    """
    # Exciting a state makes its bonds up to four times as wide.
    settings = FinetuneSettings(
        seconds=max(run.clock.left / 4, _LEAST_SECONDS),
        max_bond=max(max_bond // 2, 2),
        tolerance=1e-7,
        cutoff=1e-10,
    )
    directions = mean_fields(
        pose(system), np.random.default_rng(run.seed), run.share(0.02).expired
    )[0]
    start = plain(product_tree(chain_shape(range(system.n_sites)), directions, system.spins))
    own = settings.model_copy(update={"seconds": 0.6 * settings.seconds})
    ground = refine(system, own, seed=run.seed, entrants={"chain": start}, keep_shape=True)
    # Given more time, the search would go on to resolve gaps that no broadened spectrum shows.
    enough = min(settings.seconds, 7 * ground.seconds + 20)
    settings = settings.model_copy(update={"seconds": enough})
    levels = swept_levels(system, ground, settings, run.seed)
    spectrum = levels.spectrum
    if not (levels.converged and spectrum.complete):
        run.falls_short(
            "the ground states have not converged, which the errors do not show; "
            "raise `seconds` or `max_bond`"
        )
    states: list[tuple[BlockTree, float]] = []
    for level in spectrum.levels[: spectrum.degeneracy]:
        state: Pure | None = level.state()
        count = 1
        if isinstance(state, Tree):  # the time reverse of another
            frame = conserved(system).rotation
            state = in_sector(plain(state, frame), U1, round(2 * level.labels["sz"]))
        assert isinstance(state, BlockTree)
        if state.group is SU2 and (system.field.any() or system.sz is not None):
            state = abelian(state)
        elif state.group is SU2:
            count = (state.total + 1) * (state.member == state.total)
        if count:
            states.append((canonical(state), count / spectrum.degeneracy))
    return states, spectrum.degeneracy
