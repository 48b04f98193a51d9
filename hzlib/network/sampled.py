"""What one tree of isometries gives by sampling: local energies, and its best bit string."""

import itertools
import logging
import math
import time

import numpy as np
from jaxtyping import Bool, Complex

from hzlib.network.block_state import BlockTree
from hzlib.network.couplings import compress_couplings
from hzlib.network.measurement import bit_strings, direct_bras, heat_bath
from hzlib.network.schmidt import within
from hzlib.network.state import Tree, isometric
from hzlib.network.vectors import local_energies
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.groups import NONE

# Fewer steps or chains than this give no meaningful τ and R-hat.
_LEAST = 16
_MOST_CHAINS = 256
# Samples are held for about this many sites × walkers at a time.
_HELD = 2**22
_MOST_NUMBERS = 2**23  # of a block state that is written out for sampling
_MOST_HELD_WALKERS = 1024
_SECONDS_BETWEEN_LINES = 5.0
log = logging.getLogger(__name__)


def tree_to_sample(state: BlockTree) -> tuple[Tree, float]:
    """Dense isometries, cut down if they would be too large; and the weight that is lost."""
    state, lost = (state, 0.0) if state.group is NONE else within(state, _MOST_NUMBERS)
    return isometric(state.dense()), lost


def chain_energies(
    system: Hamiltonian, tree: Tree, samples: int, rng: np.random.Generator
) -> Complex[np.ndarray, "steps chains"]:
    """At least `samples` local energies, less the offset.

    The chains start from exact samples, so there is no burn-in and no mode is missed.
    """
    chains = min(max(_LEAST, math.isqrt(2 * samples)), _MOST_CHAINS)
    steps = max(_LEAST, math.ceil(samples / chains))
    couplings = compress_couplings(tree.children, system.pairs, system.exchange)
    sweeps = itertools.islice(heat_bath(tree, direct_bras(tree, chains, rng), rng), steps)
    batch = max(1, min(_HELD // tree.n_sites, _MOST_HELD_WALKERS) // chains)
    energies, shown = np.empty((steps, chains), complex), time.monotonic()
    for start in range(0, steps, batch):
        if time.monotonic() > shown + _SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d samples", system.tag, start * chains, energies.size)
            shown = time.monotonic()
        bras = np.concatenate(list(itertools.islice(sweeps, batch)), 2)
        local = local_energies(tree, couplings, system.field, bras)
        energies[start : start + batch] = local.reshape(-1, chains)
    return energies


def best_bit_string(
    system: Hamiltonian, tree: Tree, samples: int, rng: np.random.Generator
) -> tuple[float, Bool[np.ndarray, " sites"]]:
    """The lowest ⟨bits|H|bits⟩ among measurements along z, and its bits. True is spin down."""
    first, second = system.pairs.T
    best = math.inf, np.zeros(tree.n_sites, bool)
    batch = max(1, _HELD // (tree.n_sites + len(first)))
    for start in range(0, samples, batch):
        bits = bit_strings(tree, min(batch, samples - start), rng)
        spins = 0.5 - bits
        energies = system.exchange[:, 2, 2] @ (spins[first] * spins[second])
        energies += system.field[:, 2] @ spins + system.offset
        if energies.min() < best[0]:
            best = float(energies.min()), bits[:, energies.argmin()]
    return best
