"""One contestant's ascent: a tree of one shape that improves while its χ rises."""

import dataclasses
import logging
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import cupy_on_a_gpu, using_threads
from hzlib.dmrg.basis import in_sector
from hzlib.dmrg.costs import ACTIONS, largest_bond, sweep_work
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.sweep import Allowance, Sweeper, Tally
from hzlib.network.state import Tree, isometric

FIRST_BOND = 8
GOAL = 5e-9
"""The estimated relative error at which refinement stops."""
TRUSTED = 1e-7
"""The estimated relative error under which a state counts as converged."""
# The energy that a unit of discarded weight costs, in units of the Hamiltonian's scale.
_COST_OF_WEIGHT = 12.0
_WORK_GROWTH = 2.2
# Lower by less than this, relatively, is rounding.
_TIE = 1e-13
# The work of a round, in all and for each site, from which a GPU repays its start and its calls.
_WORTH_A_GPU, _WORTH_A_GPU_FOR_A_SITE = 1.0, 0.03
log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Terms:
    """What all the contestants of one search have in common."""

    settings: FinetuneSettings
    clock: Clock
    rng: np.random.Generator
    memory: float
    threads: int = 1
    lower: Sequence[Tree] = ()  # states to stay orthogonal to
    penalty: float = 0.0


class Step(NamedTuple):
    """The best state after one round."""

    bond_dimension: int
    value: float
    work: float
    seconds: float


class Climb(ABC):
    """Trees come and go in the input's frame; values are in the problem's units."""

    def __init__(self, name: str, layout: Layout, tree: Tree, terms: Terms) -> None:
        self.name, self.layout, self.terms, self.problem = name, layout, terms, layout.problem
        self.history: list[Step] = []
        self.error = np.inf  # an estimate of value − the lowest value that this climb can reach
        self.rounds, self.work = 0, 0.0
        self.stopped = ""  # "goal", or the budget that ran out: "bond", "sweeps" or "time"
        self.given = tree.bond_dimension > 1
        self.sweeper = self._sweeper(self.problem.to_own_frame(tree))
        self.is_complex = self.sweeper.dtype.kind == "c"
        self.limit = largest_bond(layout, terms.memory, self.is_complex, len(terms.lower))
        self.limit = min(self.limit, terms.settings.max_bond or self.limit)
        if self.sweeper.bond_dimension > self.limit:
            self.sweeper.trim(self.limit)
        self.cap = self.sweeper.bond_dimension
        self._gain = self._truncated = np.inf
        self._settling = False  # at the largest χ, once new directions no longer help
        self._pace = 1.0  # seconds for a unit of work
        self.value, self._best = self.sweeper.value, self.sweeper.host_tensors()
        self._record(min(tree.bond_dimension, self.cap))
        if terms.settings.max_sweeps == 0:
            self.stopped = "sweeps"

    @property
    def magnitude(self) -> float:
        """What errors are relative to: the energy, with or without the offset."""
        source = self.problem.source
        shifted = abs(self.value + source.offset / source.scale)
        return max(min(abs(self.value), shifted), 1e-2 * abs(self.value), 1e-3)

    @property
    def converged(self) -> bool:
        return bool(self.error <= TRUSTED * self.magnitude)

    def tree(self) -> Tree:
        """The best state so far."""
        return self.problem.to_input_frame(self.layout.rooted(self._best))

    def advance(self) -> None:
        """One round: raise χ if that pays, and improve the tensors."""
        if self.terms.clock.expired():
            self.stopped = "time"
            return
        self.cap = self._next_cap()
        began, work = self.terms.clock.elapsed, self.work
        # On small matrices, several threads only wait for each other.
        large = self._work_at(self.cap) > 0.03 * self.problem.n_sites
        with using_threads(self.terms.threads if large else 1):
            self._round()
        self._pace = (self.terms.clock.elapsed - began) / max(self.work - work, 1e-3)
        self.rounds += 1
        if not self.stopped and self.rounds == self.terms.settings.max_sweeps:
            self.stopped = "sweeps"

    @abstractmethod
    def _round(self) -> None:
        """Improve the state with bonds of up to `cap`; update `work`, `error` and `stopped`."""

    def _sweeper(self, tree: Tree) -> Sweeper:
        problem, terms, charges = self.problem, self.terms, None
        if problem.ups is not None:
            projected = in_sector(isometric(tree), problem.ups)
            if projected is None:
                raise OutsideSector
            tree, charges = projected
        lower = [problem.to_own_frame(state) for state in terms.lower]
        return Sweeper(
            self.layout, tree, terms.rng, charges=charges, lower=lower, penalty=terms.penalty
        )

    def _keep_if_best(self) -> None:
        """Of equal states the first stays, so that a degenerate one is not mixed at random."""
        if self.sweeper.value < self.value - _TIE * abs(self.value):
            self.value, self._best = self.sweeper.value, self.sweeper.host_tensors()
            self._record(self.sweeper.bond_dimension)
        else:
            self._record(self.history[-1].bond_dimension)

    def _record(self, bond_dimension: int) -> None:
        self.history.append(Step(bond_dimension, self.value, self.work, self.terms.clock.elapsed))

    def _work_at(self, cap: int) -> float:
        return sweep_work(self.layout, cap, self.is_complex)

    def _next_cap(self) -> int:
        """Each round costs a fixed multiple of the last, so the last few take most of the time."""
        present = min(self.cap, self.sweeper.bond_dimension)
        if self.error <= self.goal:
            cap = self.cap
        elif not self.rounds:
            cap = max(FIRST_BOND, present + present // 4)
        else:
            allowed = min(_WORK_GROWTH * self._work_at(present), self.terms.clock.left / self._pace)
            caps = range(present, 2 * present + 2)
            cap = max(self.cap, caps[max(bisect_right(caps, allowed, key=self._work_at) - 1, 0)])
        settings = self.terms.settings
        if settings.max_bond and settings.max_sweeps:
            cap = max(cap, self.limit >> min(max(settings.max_sweeps - self.rounds - 2, 0), 60))
        return min(cap, self.limit)

    def _out_of_time(self, work: float = 0.0) -> bool:
        return self.terms.clock.left <= 0.7 * work * self._pace

    @property
    def goal(self) -> float:
        """The error at which to stop. While rounds are cheap, more digits are worth having."""
        return GOAL * self.magnitude * float(np.clip(self.work / 4, 0.02, 1))

    def _judge(self, gain: float, discarded: float) -> None:
        """Estimate the error from the last gains, which fall geometrically, and the lost weight."""
        gain = abs(gain)
        ratio = np.clip(gain / max(self._gain, 1e-300), 0.25, 0.95)
        unsettled = gain * ratio / (1 - ratio) if self.rounds else np.inf
        # Once settling, no weight is lost, although the bonds are as tight as before.
        if not self._settling:
            self._truncated = _COST_OF_WEIGHT * discarded
        self.error, self._gain = max(unsettled, self._truncated), gain
        if self.error <= self.goal:
            self.stopped = "goal"
        elif self._settling and unsettled <= max(self.goal, 1e-4 * self.error):
            self.stopped = "bond"
        elif self.cap == self.limit and gain < 0.01 * self._truncated:
            self._settling = True


class OutsideSector(Exception):
    """A start has no part in the sector of S_z."""


class SweepClimb(Climb):
    """A round is one sweep."""

    _actions = ACTIONS
    _gpu_tried = False

    def _allowance(self) -> Allowance:
        return Allowance(self.cap, explore=not self._settling)

    def _round(self) -> None:
        try:
            self._take_gpu_if_it_pays()
            self._sweep()
        except (MemoryError, RuntimeError, ImportError, OSError) as error:
            if self.sweeper.xp is np:
                raise
            tag, reason = self.problem.source.tag, str(error).partition("\n")[0]
            log.warning("%s: the GPU failed at χ = %d (%s); on with the CPU", tag, self.cap, reason)
            self.sweeper = self._sweeper(self.layout.rooted(self._best))

    def _take_gpu_if_it_pays(self) -> None:
        least = max(_WORTH_A_GPU, _WORTH_A_GPU_FOR_A_SITE * self.problem.n_sites)
        if not self._gpu_tried and self._work_at(self.cap) > least:
            self._gpu_tried = True
            if cupy := cupy_on_a_gpu():
                self.sweeper.move_to(cupy)

    def _sweep(self) -> None:
        sweeper, before, work = self.sweeper, self.sweeper.value, self.sweeper.work
        allowance, tolerance = self._allowance(), 0.01 * self.goal**0.5
        sweeper.coarse = self.error > 1e-6 * self.problem.n_sites
        tally = sweeper.sweep(allowance, tolerance / 100, self._out_of_time, actions=self._actions)
        if tally.finished and sweeper.complete:
            self._solve_exactly()
        elif tally.finished:
            self._conclude(before, tally, tolerance)
        else:
            self.stopped = "time"
            sweeper.recount()
        self.work += sweeper.work - work
        self._keep_if_best()

    def _conclude(self, before: float, tally: Tally, tolerance: float) -> None:
        # The middle node alone can turn the state as a whole, so it gets more steps.
        actions = ACTIONS if self._actions == ACTIONS else 8 * self._actions
        self.sweeper.optimise(actions, tolerance / 100, out_of_time=self._out_of_time)
        earlier_gain = self._gain
        self._judge(before - self.sweeper.recount(), tally.discarded)
        if self.stopped == "goal" and self._actions == ACTIONS and self._needs_a_deep_sweep:
            self.stopped, self._actions = "", 4 * ACTIONS
        elif self.stopped:
            self.probe()
        # Slow gains that truncation does not explain come from small gaps.
        elif self.rounds >= 3 and self._gain > max(0.2 * earlier_gain, 100 * tally.marginal):
            self._actions = min(2 * self._actions, 4 * ACTIONS)
        elif self._gain < 20 * tally.marginal:
            self._actions = ACTIONS

    @property
    def _needs_a_deep_sweep(self) -> bool:
        """A few steps at each node gain nothing visible across a gap that weak bonds make small."""
        strengths = np.linalg.norm(self.problem.exchange, axis=(1, 2))
        return self._work_at(self.cap) < 0.1 or bool(
            (strengths < 0.1 * strengths.max(initial=0)).any()
        )

    def _solve_exactly(self) -> None:
        """Nothing is truncated, so the middle node's lowest eigenvector is the answer."""
        self.sweeper.recount()
        if self.given or self.sweeper.residual() < 1e-5:
            self.sweeper.optimise(300, 1e-8, out_of_time=self._out_of_time)
            self._keep_if_best()
        # Strong noise gives the same chance to the symmetry sectors that the sweeps have left.
        if self.sweeper.optimise(3000, 1e-8, shake=30, out_of_time=self._out_of_time):
            self.error, self.stopped = 0.0, "goal"

    def probe(self) -> None:
        """Look for a lower state that the bases hold but small steps do not reach."""
        self._keep_if_best()
        self.sweeper.optimise(80, 1e-8, shake=1, out_of_time=self._out_of_time)
        if (gain := self.value - self.sweeper.value) > self.goal:
            self.error, self.stopped = max(gain, self.error), ""
        self._keep_if_best()


class ExactClimb(SweepClimb):
    """Two sweeps for a good start; then the bonds grow until the middle node spans all states."""

    def _next_cap(self) -> int:
        return self.limit if self.rounds >= 2 else min(self.limit, max(self.cap, 16))

    def _allowance(self) -> Allowance:
        return Allowance(self.cap, fill=self.cap == self.limit)

    def _conclude(self, before: float, tally: Tally, tolerance: float) -> None:
        self.sweeper.recount()
