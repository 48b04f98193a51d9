"""From a Hamiltonian to its optimised projected state, within a budget."""

import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np
from jax.sharding import Mesh

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.network.measurement import bit_strings
from hzlib.network.state import Tree
from hzlib.vmc import descent
from hzlib.vmc.blocks import tabulated, widened
from hzlib.vmc.group import Symmetries
from hzlib.vmc.race import race
from hzlib.vmc.sampler import Sampler, sampler_for
from hzlib.vmc.schedule import Schedule, compile_seconds
from hzlib.vmc.start import swept_in_sector, swept_tree
from hzlib.vmc.state import Projection
from hzlib.vmc.statistics import Stats, is_settled, weighted_stats
from hzlib.vmc.trials import Trial, distinct, excited, standing, tried

STEPS_IN_A_ROUND = 30
_RATE, _LAST_RATE = 0.05, 0.005
_NOISE = 0.02
# Shares of the time: for the start's sweeps, for the last samples, and for the race of sectors,
# which gets more if the user has chosen an excited one.
_SWEEPING, _SAMPLING, _RACING = 0.15, 0.12, {False: 0.1, True: 0.4}
_MOST_FAVOURITES = 3
_SCANNING_BOND = 16
_SLACK = 0.02  # of the energy: how far sweeps at a small χ may misjudge one S_z against another
_COUNTED_SAMPLES, _MOST_SAMPLES = 2**11, 2**20
Callback = Callable[[Projection, float], bool]
"""Called after each step with the state and the share of the budget that is gone. False ends it."""


@dataclasses.dataclass(frozen=True, eq=False)
class Search:
    """`downs` is the count of down spins that the user's `sz` asks for."""

    symmetries: Symmetries
    settings: FinetuneSettings
    downs: int | None
    clock: Clock
    mesh: Mesh
    schedule: Schedule
    seed: int = 0

    @property
    def steps(self) -> float:
        rounds = self.settings.max_sweeps
        return np.inf if rounds is None else STEPS_IN_A_ROUND * rounds

    def stream(self, *purpose: int) -> np.random.Generator:
        """Each step has its own, so that a run that resumes draws what an unbroken one would."""
        return np.random.default_rng([self.seed, *purpose])

    def begin(self) -> Projection:
        """A swept tree, in the sector where its projection gets lowest in a race."""
        symmetries = self.symmetries.limited(self.schedule.permutations)
        rng, downs = self.stream(0), self.downs
        if downs is None and symmetries.isotropic:
            downs = symmetries.system.n_sites // 2
        bond, clock = self.schedule.bond, self.clock.share(_SWEEPING)
        tree, energy = swept_tree(symmetries.system, downs, bond, clock, rng)
        blocks, shape, _ = tabulated(tree)
        children = tuple(map(tuple, shape.tolist()))
        sampler = Sampler.of(symmetries.system, blocks, children, self.mesh)
        samples = sampler.rounded(self.schedule.samples)

        def trials_of(tree: Tree, downs: int | None) -> list[Trial]:
            start = widened(children, tabulated(tree)[2], bond, _NOISE, rng)
            starts = [start, *excited(sampler, start, rng)]
            return tried(sampler, symmetries, starts, downs, self.settings.sector, samples, rng)

        trials, scanned = trials_of(tree, downs), True
        if self.downs is None and symmetries.modulus > 2:
            trials, scanned = self._over_counts(symmetries, tree, energy, trials, trials_of)
        if not trials:
            raise HzlibError(
                "no state was found in this sector, so it is probably empty. "
                "Choose another `sector`, `momentum` or `sz`."
            )
        table = np.array([(one.sector.number, one.sector.downs, *one[2:]) for one in trials])

        def entered(trial: Trial) -> Projection:
            kind = np.result_type(
                trial.sector.characters, float if sampler.wiring.real else complex
            )
            tensors = tuple(one.astype(np.result_type(one, kind)) for one in trial.tensors)
            parts = tuple(blocks), children, tensors, descent.at_rest(tensors)
            records = table, np.zeros((0, 2)), self.settings.fixes_sector
            return Projection(symmetries.rotation, trial.sector, *parts, *records)

        # These are the likely winners, which race however short the time is.
        reach = standing(trials[0]) + 0.25 * abs(trials[0].energy - energy)
        close = sum(trial.energy <= reach for trial in trials[:_MOST_FAVOURITES])
        share = _RACING[self.settings.fixes_sector] if self.steps == np.inf else 0.5
        stepped = partial(self._stepped, sampler, rate=_RATE)
        racing = self.clock.share(share), self.steps // 2
        winner, raced = race([*map(entered, trials)], close, stepped, *racing)
        return dataclasses.replace(winner, raced_all=raced and scanned)

    def _over_counts(
        self,
        symmetries: Symmetries,
        tree: Tree,
        energy: float,
        trials: list[Trial],
        trials_of: Callable[[Tree, int], list[Trial]],
    ) -> tuple[list[Trial], bool]:
        """Add each S_z whose lowest state, of whatever momentum, is not above the best trial.

        Also says whether there was time for them all.
        """
        system, rng, clock = symmetries.system, self.stream(4), self.clock.share(_SWEEPING)
        first = int(np.median(bit_strings(tree, 64, rng).sum(axis=0)))
        first = system.n_sites // 2 if symmetries.isotropic else first
        bond, swept = min(self.schedule.bond, _SCANNING_BOND), {}
        for step in -1, 1:
            for count in range(first, system.n_sites + 1 if step > 0 else -1, step):
                if count not in swept and symmetries.mirrored(count) not in swept:
                    if clock.expired():
                        return trials, False
                    start, swept[count] = swept_in_sector(system, tree, count, bond, clock, rng)
                    # Every level of an isotropic H has a member in the first count.
                    above = min((one.energy for one in trials), default=np.inf) - energy
                    above = 0 if symmetries.isotropic else max(above, 0) + _SLACK * abs(energy)
                    if swept[count] - min(swept.values()) > above + 1e-3 * abs(energy):
                        break
                    if count != first or all(one.sector.downs != first for one in trials):
                        trials = distinct([*trials, *trials_of(start, count)], symmetries)
        return trials, True

    def optimised(self, state: Projection, report: Callback) -> Projection | None:
        """The state at the end of the budget, with its estimate; None if `report` ends the run."""
        if state.bond_dimension < self.schedule.bond:
            tensors = widened(state.children, state.tensors, self.schedule.bond, 0, self.stream(1))
            if sum(map(np.size, tensors)) > len(state.velocity):
                rest = descent.at_rest(tensors)
                state = dataclasses.replace(state, tensors=tuple(tensors), velocity=rest)
        sampler = sampler_for(self.symmetries.system, state, self.mesh)
        # This compiles what the last samples need, while there is time to allow for it.
        self._batch(sampler, state, self.stream(1))
        end = (1 - _SAMPLING) * (self.clock.deadline - self.clock.origin)
        variance, durations = np.inf, [0.0, 0.0]
        compiling = compile_seconds(sampler.n_sites) / 2
        while len(state.history) < self.steps and not is_settled(variance, sampler.n_sites):
            began, needed = self.clock.elapsed, 3 * min(durations[-2:])
            if not durations[-1] or _needs_double(variance, sampler.n_sites):
                needed += compiling
            if began >= end or self.clock.left < needed:
                break
            # A count of steps promises the same result on every run, so the time is left out.
            gone = len(state.history) / self.steps if self.steps < np.inf else began / end
            state, latest = self._stepped(sampler, state, _RATE + gone * (_LAST_RATE - _RATE))
            if np.isfinite(latest):
                variance = latest if variance == np.inf else 0.8 * variance + 0.2 * latest
            durations = [durations[-1], self.clock.elapsed - began]
            if not report(state, gone):
                return None
        return dataclasses.replace(state, estimate=self._measured(sampler, state, variance))

    def _stepped(
        self, sampler: Sampler, state: Projection, rate: float
    ) -> tuple[Projection, float]:
        samples, rng = sampler.rounded(self.schedule.samples), self.stream(2, len(state.history))
        step = descent.step(
            sampler, state.sector, state.tensors, state.velocity, rate, samples, rng
        )
        history = np.vstack([state.history, (self.clock.elapsed, step.energy)])
        moved = dataclasses.replace(state, tensors=tuple(step.tensors), velocity=step.velocity)
        return dataclasses.replace(moved, history=history, estimate=None), step.variance

    def _measured(self, sampler: Sampler, state: Projection, variance: float) -> Stats:
        """Fresh samples until the time ends. Near an eigenstate, float32's rounding would show."""
        sampler = dataclasses.replace(sampler, double=_needs_double(variance, sampler.n_sites))
        counted = self.steps < np.inf or is_settled(variance, sampler.n_sites)
        rng = self.stream(3, len(state.history))
        batches: list[np.ndarray] = []
        lag = 0.0
        while len(batches) * self.schedule.samples < (
            _COUNTED_SAMPLES if counted else _MOST_SAMPLES
        ):
            if len(batches) >= 2 and self.clock.left < lag:
                break
            began = self.clock.elapsed
            batches.append(self._batch(sampler, state, rng))
            lag = self.clock.elapsed - began
        return weighted_stats(*np.concatenate(batches, axis=1))

    def _batch(self, sampler: Sampler, state: Projection, rng: np.random.Generator) -> np.ndarray:
        strings = sampler.draw(
            state.tensors, state.sector, sampler.rounded(self.schedule.samples), rng
        )
        terms = sampler.terms(state.tensors, state.sector, strings)
        return np.array(terms) @ state.sector.characters.conj()


def _needs_double(variance: float, n_sites: int) -> bool:
    return variance < 1e-6 * n_sites
