"""What a family's seconds buy. It goes by a model of the cost, so that runs repeat and resume."""

from typing import NamedTuple

from hzlib.config.refinement import FinetuneSettings
from hzlib.config.training import FamilySettings
from hzlib.vmc.group import Symmetries
from hzlib.vmc.schedule import compile_seconds, parameters, sample_seconds, schedule_for, speed

# Shares of the budget: for the steps, and for measuring each point.
_TRAINING, _MEASURING = 0.62, 0.005
# A family needs about this many times the samples of one state, and so affords a smaller χ.
_STATES = 6
# The kernels' model is of a fast core to itself. This is for cores that share their caches.
_SLOWER = 2
_STEP_SAMPLES = {False: (8, 32), True: (32, 256)}  # at each anchor, on a CPU and on a GPU
_MOST_DERIVATIVES = {False: 2**27, True: 2**30}  # numbers on one device
_LEAST_STEPS = 20
_POINT_SAMPLES = 2**9, 2**16
# What a step costs besides its samples: for each anchor's tables and gauge, and on a GPU in all.
_SECONDS_FOR_A_PARAMETER, _SECONDS_TO_LAUNCH = 1.5e-7, 0.05


class Machine(NamedTuple):
    """What a family is to be trained on."""

    devices: int
    on_gpu: bool


class Budget(NamedTuple):
    """`symmetries` has the group that is summed over."""

    settings: FamilySettings
    machine: Machine
    symmetries: Symmetries
    bond: int

    def samples(self, anchors: int) -> int:
        """At each anchor in a step: a power of two, so that a similar budget chooses the same."""
        if self.settings.samples:
            return self.settings.samples
        total = self._seconds / self._sample_seconds
        count, most = _STEP_SAMPLES[self.machine.on_gpu]
        room = _MOST_DERIVATIVES[self.machine.on_gpu] * self.machine.devices / self._parameters
        while 2 * count <= most and 2 * count * anchors <= min(0.5 * total**0.5, room):
            count *= 2
        return count

    def step_seconds(self, anchors: int) -> float:
        fixed = _SECONDS_FOR_A_PARAMETER * anchors * self._parameters / self.machine.devices
        fixed = _SECONDS_TO_LAUNCH if self.machine.on_gpu else fixed
        return fixed + anchors * self.samples(anchors) * self._sample_seconds

    def steps(self, anchors: int) -> int:
        """Those that the seconds pay for."""
        return max(int(self._seconds / self.step_seconds(anchors)), _LEAST_STEPS)

    @property
    def is_short(self) -> bool:
        """Then the usual count of starts would take too much of it."""
        work = self.settings.seconds * speed(self.symmetries, *self.machine)
        return work < 50 * compile_seconds(self.symmetries.system.n_sites)

    @property
    def point_samples(self) -> int:
        """It does not depend on how many points there are, so that adding one changes no other."""
        count = _MEASURING * self.settings.seconds / self._sample_seconds
        return int(min(max(count, _POINT_SAMPLES[0]), _POINT_SAMPLES[1]))

    @property
    def _seconds(self) -> float:
        seconds, n_sites = self.settings.seconds, self.symmetries.system.n_sites
        return _TRAINING * max(seconds - 6 * compile_seconds(n_sites), seconds / 4)

    @property
    def _parameters(self) -> float:
        return parameters(self.symmetries.system.n_sites, self.bond)

    @property
    def _sample_seconds(self) -> float:
        own = _SLOWER * sample_seconds(self.symmetries, self.bond)
        return own / speed(self.symmetries, *self.machine)


def budget_for(symmetries: Symmetries, settings: FamilySettings, machine: Machine) -> Budget:
    seconds = settings.seconds / (_STATES * _SLOWER)
    own = FinetuneSettings(seconds=seconds, max_bond=settings.bond_dimension)
    schedule = schedule_for(symmetries, own, *machine)
    bond = settings.bond_dimension or schedule.bond
    return Budget(settings, machine, symmetries.limited(schedule.permutations), bond)
