"""From a Hamiltonian to its optimised projected state, within a budget."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jax.sharding import Mesh

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.vmc import descent
from hzlib.vmc.blocks import Tensors, tabulated, widened
from hzlib.vmc.group import Symmetries
from hzlib.vmc.sampler import Sampler, sampler_for
from hzlib.vmc.schedule import Schedule, compile_seconds
from hzlib.vmc.start import swept_tree
from hzlib.vmc.state import Projection
from hzlib.vmc.statistics import Stats, is_settled, weighted_stats
from hzlib.vmc.trials import Trial, excited, tried

STEPS_IN_A_ROUND = 30
_RATE, _LAST_RATE = 0.05, 0.005
_NOISE = 0.02
# Shares of the time: for the start's sweeps, for each sector in the race, and for the last samples.
_SWEEPING, _RACING, _SAMPLING = 0.15, 0.02, 0.12
_MOST_IN_A_RACE = 3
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
        """A swept tree, in the sector where its projection gets lowest."""
        symmetries = self.symmetries.limited(self.schedule.permutations)
        rng, downs = self.stream(0), self.downs
        if downs is None and symmetries.isotropic:
            downs = symmetries.system.n_sites // 2
        bond, clock = self.schedule.bond, self.clock.share(_SWEEPING)
        tree, energy = swept_tree(symmetries.system, downs, bond, clock, rng)
        blocks, shape, swept = tabulated(tree)
        children = tuple(map(tuple, shape.tolist()))
        sampler = Sampler.of(symmetries.system, blocks, children, self.mesh)
        starts: list[Tensors] = [widened(children, swept, bond, _NOISE, rng)]
        if self.settings.fixes_sector:
            starts += excited(sampler, starts[0], rng)
        samples = sampler.rounded(self.schedule.samples)
        trials = tried(sampler, symmetries, starts, downs, self.settings.sector, samples, rng)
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

        # Optimising seldom reorders sectors further apart than a part of what projecting changed.
        best = trials[0]
        reach = best.energy + 2 * best.error + 0.25 * abs(best.energy - energy)
        close = [trial for trial in trials if trial.energy <= reach][:_MOST_IN_A_RACE]
        return self._race(list(map(entered, close)))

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

    def _race(self, states: list[Projection]) -> Projection:
        """Each takes the same number of steps, and is judged by the later half of them."""
        if len(states) == 1 or self.clock.left < 3 * compile_seconds(
            self.symmetries.system.n_sites
        ):
            return states[0]
        sampler = sampler_for(self.symmetries.system, states[0], self.mesh)
        clock = self.clock.share(_RACING * len(states) if self.steps == np.inf else 0.5)
        steps, raced = 0, states
        while steps < min(self.steps // 6, 40) and not clock.expired():
            raced = [self._stepped(sampler, one, _RATE)[0] for one in raced]
            steps += 1
        if steps < 4:
            return raced[0]
        energies = [np.nan_to_num(one.history[steps // 2 :, 1].mean(), nan=np.inf) for one in raced]
        return raced[int(np.argmin(energies))]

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
