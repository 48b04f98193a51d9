"""A family's burn-in: its branches, and the tree from which each starts."""

import itertools
import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hzlib.config.training import FamilySettings
from hzlib.devices import blas_threads
from hzlib.family.budget import Machine, budget_for
from hzlib.family.layout import Branch, Layout, Unsuited
from hzlib.family.model import FamilyModel
from hzlib.family.probes import Probe, Prober
from hzlib.family.prospects import cannot_be_projected, gains_nothing
from hzlib.family.sweep import Sweep
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc.group import symmetries_of
from hzlib.vmc.sampler import local_mesh

log = logging.getLogger(__name__)

# By the number of couplings: probes along an axis, on a short budget, at first, and as the grid is
# refined; and anchors along an axis, for a branch as wide as the box.
_PROBES = {1: (3, 5, 9, 17), 2: (2, 3, 5)}
_ANCHORS = {1: 6, 2: 4}
_LEAST_ANCHORS = 3
_MOST_BRANCHES = 8
# States whose fidelity for each site is lower are of different kinds.
_ALIKE = 0.96


class Start(NamedTuple):
    """The untrained model, and what its budget pays for."""

    model: FamilyModel
    samples: int  # at each anchor in a step
    steps: int


def start_of(
    tag: str, points: Sequence[Hamiltonian], settings: FamilySettings, machine: Machine, seed: int
) -> Start | Unsuited:
    """It depends on the points' range, and not on those within it."""
    if reason := cannot_be_projected(sweep := Sweep.of(tag, points), points):
        return Unsuited(tag, reason)
    symmetries = symmetries_of(sweep.generic)
    budget = budget_for(symmetries, settings, machine)
    if reason := gains_nothing(sweep, symmetries, settings, budget.bond):
        return Unsuited(tag, reason)
    prober = Prober(sweep, budget.symmetries, budget.bond, seed, local_mesh(blas_threads()))
    probes = _probed(prober, len(sweep.names), budget.is_short)
    found = _branches(probes, lambda *pair: prober.fidelity(*pair) > _ALIKE**sweep.n_sites)
    if not 0 < len(found) <= _MOST_BRANCHES:
        return Unsuited(tag, "its ground state changes sector too often for one model to follow")
    wiring, branches = prober.sampler.wiring, tuple(branch for branch, _ in found)
    counts = len(symmetries.permutations), budget.point_samples
    layout = Layout(sweep, symmetries.rotation, wiring.blocks, wiring.children, branches, *counts)
    real = wiring.real and not any(np.iscomplexobj(one.sector.characters) for one in branches)
    trees = [found[owner][1].trial.tensors for owner in layout.owners]
    kind = np.float32 if real else np.complex64
    tensors = tuple(np.array(vertex, kind) for vertex in zip(*trees, strict=True))
    for number, branch in enumerate(branches):
        ends = (sweep.label(end) for end in np.transpose(branch.ranges))
        log.info("%s: branch %d is from %s to %s", tag, number, *ends)
    model = FamilyModel.of_trees(tensors, layout)
    return Start(model, budget.samples(len(trees)), budget.steps(len(trees)))


def _probed(prober: Prober, axes: int, hurried: bool) -> list[Probe]:
    """On a grid so fine that no total S_z is passed over, as in a field. None if there is none."""
    found: dict[tuple[float, ...], list[Probe]] = {}
    for count in _PROBES[axes][0 if hurried else 1 :]:
        places = list(itertools.product(np.linspace(-1, 1, count).tolist(), repeat=axes))
        found |= {place: prober(place) for place in places if place not in found}
        downs = np.reshape([found[place][0].trial.sector.downs for place in places], [count] * axes)
        if np.ptp(downs) >= _MOST_BRANCHES:
            break
        if all(np.abs(np.diff(downs, axis=axis)).max() <= 1 for axis in range(axes)):
            return [probe for place in places for probe in found[place]]
    return []


def _branches(
    probes: list[Probe], alike: Callable[[Probe, Probe], bool]
) -> list[tuple[Branch, Probe]]:
    """Each with the probe that starts it, in the order of their places.

    A branch has the probes that are like its start, and reaches on to the next probes. So where
    the ground state changes, the branches on both sides are trained.
    """
    found, waiting = [], probes
    spacing = 2 / max(len({probe.place[0] for probe in probes}) - 1, 1)
    while waiting:
        sector = max(waiting, key=lambda probe: probe.lowest).sector
        peers = [probe for probe in waiting if probe.sector == sector]
        leaders = [probe for probe in peers if probe.lowest] or peers
        middle = np.mean([probe.place for probe in leaders], axis=0).tolist()
        start = min(leaders, key=lambda probe: math.dist(probe.place, middle))
        places = [probe.place for probe in peers if probe is start or alike(start, probe)]
        waiting = [one for one in waiting if one.sector != sector or one.place not in places]
        low, high = np.clip([np.min(places, 0) - spacing, np.max(places, 0) + spacing], -1, 1)
        counts = np.maximum(np.ceil(_ANCHORS[len(low)] * (high - low) / 2), _LEAST_ANCHORS)
        ranges = tuple(zip(low.tolist(), high.tolist(), strict=True))
        found.append((Branch(start.trial.sector, ranges, tuple(map(int, counts))), start))
    return sorted(found, key=lambda pair: (pair[0].ranges, pair[1].place))
