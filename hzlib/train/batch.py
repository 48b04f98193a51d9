"""Pool draws as padded arrays, grouped by size."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from hzlib.errors import HzlibError
from hzlib.model.features import padded_size
from hzlib.model.frames import classical_directions, classical_frames, spinor_rotations
from hzlib.model.problem import Problem, problem_of
from hzlib.store.pool_reader import Draw
from hzlib.systems.hamiltonian import Hamiltonian

# Training holds each route's couplings densely.
_MOST_SITES = 512
_REMEMBERED = 1024
_directions: OrderedDict[str, np.ndarray] = OrderedDict()


class Prepared(NamedTuple):
    """A draw as the network sees it."""

    draw: Draw
    problem: Problem
    # Takes the spinor of the problem's site k to that of site draw.order[k] in the pool's frame.
    to_pool: Complex[np.ndarray, "sites 2 2"]


def prepared(draw: Draw) -> Prepared:
    """Augment the draw and rotate it into its classical frames.

    The classical state is found before augmenting, so that every visit breaks a symmetry in the
    same way and the parked walkers stay near equilibrium.
    """
    if draw.system.n_sites > _MOST_SITES:
        raise HzlibError(
            f"{draw.system.tag}: training takes at most {_MOST_SITES} sites, not "
            f"{draw.system.n_sites}. Take it out of the pool; `systems` can still solve it."
        )
    augmented = draw.augmented
    rotations = draw.rotations[draw.order]
    directions = np.einsum("iab,ib->ia", rotations, _remembered_directions(draw.system)[draw.order])
    frames = classical_frames(augmented, directions)
    problem = problem_of(augmented.normalised().rotated(frames))
    return Prepared(draw, problem, spinor_rotations(frames @ rotations))


def groups(draws: Sequence[Draw], size: int) -> Iterator[list[int]]:
    """The draws' positions, in lists of at most `size` that share a padded size."""
    buckets = defaultdict(list)
    for position, draw in enumerate(draws):
        buckets[padded_size(draw.system.n_sites)].append(position)
    for positions in buckets.values():
        for start in range(0, len(positions), size):
            yield positions[start : start + size]


def _remembered_directions(system: Hamiltonian) -> Float[np.ndarray, "sites 3"]:
    key = system.fingerprint
    directions = _directions.pop(key) if key in _directions else classical_directions(system)
    _directions[key] = directions
    if len(_directions) > _REMEMBERED:
        _directions.popitem(last=False)
    return directions
