"""One contestant's ascent: a state of one shape and sector that improves while its χ rises."""

import dataclasses
import logging
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hzlib.clock import Clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import using_threads
from hzlib.dmrg import gpu
from hzlib.dmrg.costs import ACTIONS, largest_bond, sweep_work
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.problem import OutsideSector
from hzlib.dmrg.starts import completed
from hzlib.dmrg.sweep import DMRG, Tally
from hzlib.errors import HzlibError
from hzlib.network.block_state import BlockTree
from hzlib.network.bonds import Allowance
from hzlib.network.environments import expectation
from hzlib.network.schmidt import truncated
from hzlib.tensors.backend import Namespace
from hzlib.tensors.groups import NONE, SU2, U1
from hzlib.tensors.threads import sector_threads

FIRST_BOND = 8
# The energy that a unit of discarded weight costs, in units of the Hamiltonian's scale.
_COST_OF_WEIGHT = 12.0
_WORK_GROWTH = 3.0
_MOST_GROWTH = 2.5
# Lower by less than this, relatively, is rounding.
_TIE = 1e-13
# The relative errors that single precision resolves: in its own energies, and in those of its
# states, where rounding is of second order. It pays once a site takes this much work.
_SINGLE_ENERGIES, _SINGLE_STATES, _WORTH_SINGLE = 4e-7, 1e-10, 3e-3
_MARGIN = 30
_WORTH_THREADS = 0.02
_CLEARLY_ABOVE = 100  # estimated errors
# A sweep's gain over the marginal weight before it. A larger χ alone explains about 1 to 3, and
# costs three times as much as a repeat. States that have lost less weight are past rearranging.
_REARRANGING, _WORTH_REPEATING, _ROUGH_WEIGHT = 4.0, 0.3, 1e-3
log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Conditions:
    """What all the contestants of one search have in common."""

    settings: FinetuneSettings
    clock: Clock
    rng: np.random.Generator
    memory: float = np.inf
    threads: int = 1
    lower: Sequence[BlockTree] = ()  # states to stay orthogonal to
    penalty: float = 0.0
    ceiling: float = np.inf  # an energy above which the state is of no further interest


class Round(NamedTuple):
    """The best state after one round."""

    state: BlockTree
    value: float
    work: float
    seconds: float
    discarded_weight: float | None = None
    single: bool = False  # whether `value` is only as exact as single precision


class Climb(ABC):
    """Values are in the problem's units, and `cap` counts multiplets."""

    def __init__(self, name: str, layout: Layout, start: BlockTree, conditions: Conditions) -> None:
        self.name, self.layout, self.problem = name, layout, layout.problem
        self.conditions, self.settings, self.clock = (
            conditions,
            conditions.settings,
            conditions.clock,
        )
        self.error = np.inf  # an estimate of value − the lowest value that this climb can reach
        self.rounds, self.work = 0, 0.0
        self.stopped = ""  # "goal", or the budget that ran out: "bond", "sweeps" or "time"
        self.held_back = False  # by `max_bond`
        start = self.problem.entered(start)
        self.is_complex = layout.operator.is_complex or start.is_complex
        self.limit = largest_bond(layout, conditions.memory, self.is_complex, len(conditions.lower))
        self.limit = min(self.limit, most := self.settings.max_bond or 4 * self.limit)
        if start.multiplets > self.limit or start.bond_dimension > most:
            start = truncated(start, most if start.multiplets <= self.limit else self.limit)[0]
            if start.bond_dimension > most or not all(one.blocks for one in start.tensors):
                raise OutsideSector
        self.dmrg = self._begin(start)
        self.cap = self._multiplets = self.dmrg.multiplets
        self._gain = self._truncated = np.inf
        self._settling = False  # at the largest χ, once new directions no longer help
        self._rearranging = False  # so that χ should wait
        self._pace = 1.0  # seconds for a unit of `sweep_work`
        self.history = [Round(self.dmrg.state(), self.dmrg.value, 0.0, self.clock.elapsed)]
        if self.settings.max_sweeps == 0:
            self.stopped = "sweeps"

    @property
    def value(self) -> float:
        return self.history[-1].value

    @property
    def state(self) -> BlockTree:
        """The best so far."""
        return self.history[-1].state

    @property
    def device(self) -> str:
        return "cpu" if self.dmrg.xp is np else "gpu"

    @property
    def magnitude(self) -> float:
        """What errors are relative to: the energy, with or without the offset."""
        source = self.problem.source
        shifted = abs(self.value + source.offset / source.scale)
        return max(min(abs(self.value), shifted), 1e-2 * abs(self.value), 1e-3)

    @property
    def trusted(self) -> float:
        """The error under which the state counts as converged."""
        return self.settings.tolerance * self.magnitude

    @property
    def goal(self) -> float:
        """The error at which to stop. While rounds are cheap, more digits are worth having."""
        goal = self.trusted / 20 * float(np.clip(self.work / 4, 0.02, 1))
        source = self.problem.source
        above = self.value - (self.conditions.ceiling - source.offset) / source.scale
        return max(goal, above / _CLEARLY_ABOVE) if self.rounds >= 2 else goal

    @property
    def _residual(self) -> float:
        """To which the middle node is solved, in the problem's units."""
        return min(1e-8, self.settings.tolerance / 10)

    @property
    def converged(self) -> bool:
        return bool(self.error <= self.trusted)

    def value_after(self, work: float) -> float:
        works, values = np.array([(one.work, one.value) for one in self.history]).T
        return float(np.interp(np.log(work + 1e-6), np.log(works + 1e-6), values))

    def advance(self) -> None:
        """One round: raise χ if that pays, and improve the tensors."""
        if self.clock.expired():
            self.stopped = "time"
            return
        self.cap, began = self._next_cap(), self.clock.elapsed
        # On small matrices, several threads only wait for each other.
        threads = self.conditions.threads if self._arithmetic > _WORTH_THREADS else 1
        blas = threads if self.problem.group is NONE else max(1, threads // 4)
        with using_threads(blas), sector_threads(threads // blas):
            self._round()
        self._pace = (self.clock.elapsed - began) / self._work_at(
            min(self.cap, self.dmrg.multiplets)
        )
        self.rounds += 1
        if not self.stopped and self.rounds == self.settings.max_sweeps:
            self.stopped = "sweeps"

    @abstractmethod
    def _round(self) -> None:
        """Improve the state with bonds of up to `cap`; update `work`, `error` and `stopped`."""

    def _begin(self, start: BlockTree) -> DMRG:
        return self._dmrg(start)

    def _dmrg(
        self, state: BlockTree, single: bool = False, xp: Namespace = np, centre: int | None = None
    ) -> DMRG:
        own = self.conditions
        options = {"lower": own.lower, "penalty": own.penalty, "single": single, "centre": centre}
        return DMRG(self.layout, state, own.rng, xp=xp, **options)  # type: ignore[arg-type]

    def _record(self, discarded_weight: float | None = None) -> None:
        """Of equal states the first stays, so that a degenerate one is not mixed at random."""
        best, dmrg = self.history[-1], self.dmrg
        if discarded_weight is None:
            discarded_weight = best.discarded_weight
        if dmrg.value < best.value - _TIE * abs(best.value):
            best = Round(dmrg.state(), dmrg.value, 0, self.clock.elapsed, single=dmrg.is_rounded)
        self.history.append(best._replace(work=self.work, discarded_weight=discarded_weight))
        # Each χ keeps only its last state.
        for k, earlier in enumerate(self.history):
            if earlier.state.bond_dimension >= best.state.bond_dimension:
                self.history[k] = earlier._replace(state=best.state)

    def _work_at(self, cap: int) -> float:
        return sweep_work(self.layout, cap, self.is_complex)

    @property
    def _arithmetic(self) -> float:
        """The work for each site of a round at `cap`, less that of the calls."""
        return (self._work_at(self.cap) - self._work_at(FIRST_BOND)) / self.problem.n_sites

    def _next_cap(self) -> int:
        """Each round costs a fixed multiple of the last, so the last few take most of the time."""
        present = min(self.cap, self.dmrg.multiplets)
        if self.error <= self.goal or self._rearranging:
            cap = self.cap
        elif not self.rounds:
            cap = max(
                FIRST_BOND * (2 if self.problem.group in (U1, SU2) else 1), present + present // 4
            )
        else:
            left, now = self.clock.left / self._pace, self._work_at(present)
            # The last two rounds share what time is left, so that neither is cut short.
            allowed = min(_WORK_GROWTH * now, 0.95 * left)
            if now * _WORK_GROWTH * 1.5 < left < now * _WORK_GROWTH * (1 + _WORK_GROWTH):
                allowed = now * ((1 + 4 * left / now) ** 0.5 - 1) / 2
            # The error falls at least as fast as work^(−5/3), so near the goal less growth will do.
            allowed = min(allowed, now * (1.5 * self.error / self.goal) ** 0.6)
            caps = range(present, int(_MOST_GROWTH * present) + 2)
            cap = max(self.cap, caps[max(bisect_right(caps, allowed, key=self._work_at) - 1, 0)])
        if self.settings.max_bond and self.settings.max_sweeps:
            cap = max(
                cap, self.limit >> min(max(self.settings.max_sweeps - self.rounds - 2, 0), 60)
            )
        return min(cap, self.limit)

    def _out_of_time(self, work: float = 0.0) -> bool:
        return self.clock.left <= work

    def _judge(self, gain: float, discarded: float) -> None:
        """Estimate the error from the last gains, which fall geometrically, and the lost weight."""
        is_worse, gain = gain < 0, abs(gain)
        ratio = np.clip(gain / max(self._gain, 1e-300), 0.25, 0.95)
        unsettled = gain * ratio / (1 - ratio) if self.rounds else np.inf
        if not self._settling:
            self._truncated = _COST_OF_WEIGHT * discarded
        self.error, self._gain = max(unsettled, self._truncated), gain
        # `max_bond` and the cutoff can hold a bond below its cap.
        before, self._multiplets = self._multiplets, self.dmrg.multiplets
        at_limit = self.cap == self.limit or before >= self._multiplets < self.cap
        if self.error <= self.goal:
            self.stopped = "goal"
        elif self._settling and (is_worse or unsettled <= max(self.goal, 1e-4 * self.error)):
            self.stopped = "bond"
        elif at_limit and gain < (1 if is_worse else 0.01) * self._truncated:
            self._settling = True


class SweepClimb(Climb):
    """A round is one sweep."""

    _actions = ACTIONS
    _gpu_tried = False
    _marginal_weight = 0.0

    def _round(self) -> None:
        xp = self.dmrg.xp
        if not self._gpu_tried and gpu.is_due(self.settings, self.problem, self._work_at(self.cap)):
            self._gpu_tried, xp = True, gpu.library(self.settings)
        try:
            with gpu.guarded(xp):
                self._settle_in(xp)
                self._sweep()
        except gpu.Failure as error:
            tag = self.problem.source.tag
            if self.settings.device == "gpu":
                raise HzlibError(f"{tag}: the GPU failed ({error}). Leave `device` out.") from error
            log.warning("%s: the GPU failed at χ = %d (%s); on with the CPU", tag, self.cap, error)
            self.dmrg = self._dmrg(self.state)
            gpu.release(xp)

    def _settle_in(self, xp: Namespace) -> None:
        """Take the precision and the device that this round needs."""
        least = _SINGLE_STATES if xp is np and self._contracts_in_double else _SINGLE_ENERGIES
        least = self.magnitude * (least if self.dmrg.single else _MARGIN * _SINGLE_ENERGIES)
        single = bool(min(self.error, 3 * self._gain) > least and self._arithmetic > _WORTH_SINGLE)
        if single != self.dmrg.single or xp is not self.dmrg.xp:
            self._rebuild(single, xp)

    def _rebuild(self, single: bool, xp: Namespace) -> None:
        centre = self.dmrg.environments.centre if single or not self.dmrg.single else None
        state, work = self.dmrg.state() if centre else self.state, self.dmrg.work
        del self.dmrg  # two sets of environments would double the memory
        self.dmrg = self._dmrg(state, single, xp, centre)
        self.dmrg.work = work
        if not centre:
            self._correct_best(self.dmrg.value)

    def _correct_best(self, value: float) -> None:
        self.history = [one._replace(value=max(one.value, value)) for one in self.history]
        self.history[-1] = self.history[-1]._replace(value=value, single=False)

    @property
    def _contracts_in_double(self) -> bool:
        """Whether sweeps stay in single precision past what its own energies resolve.

        Not where weak bonds would drown in its rounding, or where nothing is truncated.
        """
        is_plain = self.dmrg.xp is np and not self.conditions.lower
        return is_plain and not (self.dmrg.complete or self._needs_a_deep_sweep)

    def _gain_since(self, before: float, was_rounded: bool) -> float:
        """Where it is too small for single precision, the energies are contracted again."""
        dmrg, rounding = self.dmrg, _SINGLE_ENERGIES * self.magnitude
        if dmrg.single and before - dmrg.value < _MARGIN * rounding and self._contracts_in_double:
            dmrg.contract_in_double()
            if self.history[-1].single and self.value < dmrg.value + rounding:
                own = expectation(self.layout.operator, self.state)
                self._correct_best(own + self.problem.field_energy)
            if was_rounded and abs(before - dmrg.value) < rounding:
                return rounding
        return before - dmrg.value

    def _allowance(self, cap: int) -> Allowance:
        states = self.settings.max_bond or np.inf
        return (
            Allowance(cap, states)
            if self._settling
            else Allowance(cap, states, self.settings.cutoff)
        )

    def _sweep(self) -> None:
        work, gain = (
            self.dmrg.work,
            partial(self._gain_since, self.dmrg.value, self.dmrg.is_rounded),
        )
        tolerance, present = 1e-4 * self.goal**0.5, min(self.cap, self.dmrg.multiplets)
        outwards = self._allowance(round((self.cap * present) ** 0.5) if self.rounds else self.cap)
        tally = self.dmrg.sweep(
            self._allowance(self.cap),
            tolerance,
            self._out_of_time,
            outwards=outwards,
            actions=self._actions,
            expand=not self._settling,
        )
        self.held_back = tally.held_back
        if tally.finished and self.dmrg.complete and not self.dmrg.single:
            self._solve_exactly()
        elif tally.finished:
            self._conclude(gain, tally, tolerance)
        else:
            self.stopped = "time"
            self.dmrg.energy()
            gain()
        self.work += self.dmrg.work - work
        self._record(0.0 if self.error == 0 else tally.discarded_weight if tally.finished else None)

    def _conclude(self, gain: Callable[[], float], tally: Tally, tolerance: float) -> None:
        # The middle node alone can turn the state as a whole, so it gets more steps.
        actions = ACTIONS if self._actions == ACTIONS else 8 * self._actions
        self.dmrg.optimise(actions, tolerance, out_of_time=self._out_of_time)
        earlier_gain = self._gain
        self._judge(gain(), tally.discarded_weight)
        weight, self._marginal_weight = self._marginal_weight, tally.marginal_weight
        least = weight * (_WORTH_REPEATING if self._rearranging else _REARRANGING)
        self._rearranging = self.rounds >= 2 and weight > _ROUGH_WEIGHT and self._gain > least
        if self.stopped == "goal" and self._actions == ACTIONS and self._needs_a_deep_sweep:
            self.stopped, self._actions = "", 4 * ACTIONS
        elif self.stopped:
            self.probe()
        # Slow gains that truncation does not explain come from small gaps.
        elif self.rounds >= 3 and self._gain > max(0.2 * earlier_gain, 300 * tally.marginal_weight):
            self._actions = min(2 * self._actions, 4 * ACTIONS)
        elif self._gain < 60 * tally.marginal_weight:
            self._actions = ACTIONS

    @property
    def _needs_a_deep_sweep(self) -> bool:
        """A few steps at each node gain nothing visible across a gap that weak bonds make small."""
        strengths = np.linalg.norm(self.problem.system.exchange, axis=(1, 2))
        return self._work_at(self.cap) < 0.1 or bool(
            (strengths < 0.1 * strengths.max(initial=0)).any()
        )

    def _solve_exactly(self) -> None:
        """Nothing is truncated, so the middle node's lowest eigenvector is the answer."""
        dmrg, options = self.dmrg, {"out_of_time": self._out_of_time}
        if self.name == "start" or dmrg.residual < 1e-5:
            dmrg.optimise(300, self._residual, **options)  # type: ignore[arg-type]
            self._record()
        # Strong noise gives the same chance to the symmetry sectors that the sweeps have left.
        if dmrg.optimise(3000, self._residual, shake=30, **options):  # type: ignore[arg-type]
            self.error, self.stopped = 0.0, "goal"

    def probe(self) -> None:
        """Look for a lower state that the bases hold but small steps do not reach."""
        self._record()
        if self.dmrg.single and self.error < _SINGLE_ENERGIES * self.magnitude:
            self._rebuild(False, self.dmrg.xp)
        self.dmrg.optimise(80, self._residual, shake=1, out_of_time=self._out_of_time)
        if (gain := self.value - self.dmrg.value) > max(self.goal, 1e-5 * self.dmrg.single):
            self.error, self.stopped = max(gain, self.error), ""
        self._record()


class ExactClimb(SweepClimb):
    """The middle node spans all states of the sector, so that no sweep is needed."""

    def _begin(self, start: BlockTree) -> DMRG:
        return self._dmrg(completed(self.layout, start), centre=self.layout.topology.home)

    def _next_cap(self) -> int:
        return self.cap

    def _settle_in(self, xp: Namespace) -> None:
        if xp is not self.dmrg.xp:
            self.dmrg = self._dmrg(self.dmrg.state(), False, xp, self.layout.topology.home)

    def _sweep(self) -> None:
        work = self.dmrg.work
        self._solve_exactly()
        self.work += self.dmrg.work - work
        self._record(0.0)

    def is_clearly_above(self, value: float) -> bool:
        """Whether a rough solution shows that the sector's lowest level is higher."""
        found = self.dmrg.optimise(3000, 1e-3, shake=30, out_of_time=self._out_of_time)
        return found and self.dmrg.value > value + 0.02
