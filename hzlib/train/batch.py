"""Pool draws as padded arrays."""

from collections import OrderedDict
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Complex, Float

from hzlib.errors import HzlibError
from hzlib.model.bonds import dense_bonds, padded_size
from hzlib.model.frames import classical_directions, classical_frames, spinor_rotations
from hzlib.model.problem import Problem
from hzlib.model.search import automorphisms
from hzlib.systems.automorphisms import Permutations
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.train.draws import Draw

# Training holds each route's couplings densely.
_MOST_SITES = 512
_REMEMBERED = 1024
_known: OrderedDict[str, tuple[np.ndarray, Permutations]] = OrderedDict()


class Prepared(NamedTuple):
    """A draw as the network sees it."""

    draw: Draw
    problem: Problem
    automorphisms: Permutations  # in the problem's labels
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
    if not draw.system.is_quadratic_spin_half:
        raise HzlibError(
            f"{draw.system.tag}: training takes only spins 1/2 with terms on one or two sites. "
            "Take it out of the pool; `systems` can still solve it."
        )
    directions, group = _remembered(draw.system)
    n_sites, rotations = draw.system.n_sites, draw.rotations[draw.order]
    frames = np.tile(np.eye(3), (padded_size(n_sites), 1, 1))
    frames[:n_sites] = classical_frames(np.vecdot(rotations, directions[draw.order, None]))
    problem = Problem.of(dense_bonds([draw.augmented]).rotated(frames[None]))
    return Prepared(
        draw,
        jax.tree.map(lambda array: array[0], problem),
        np.argsort(draw.order)[group[:, draw.order]],
        spinor_rotations(frames[:n_sites] @ rotations),
    )


def _remembered(system: Hamiltonian) -> tuple[Float[np.ndarray, "sites 3"], Permutations]:
    """The classical directions and the automorphisms, in the pool's own labels and frame."""
    key = system.fingerprint
    found = _known.pop(key, None)
    _known[key] = found or (classical_directions(dense_bonds([system]))[0], automorphisms(system))
    if len(_known) > _REMEMBERED:
        _known.popitem(last=False)
    return _known[key]
