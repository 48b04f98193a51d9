"""Markov chains of one state, and the local estimators on them."""

import dataclasses

import numpy as np
from jaxtyping import Complex, Float

from hzlib.api.arguments import expect, whole
from hzlib.api.state import State
from hzlib.errors import HzlibError
from hzlib.network.couplings import compress_couplings
from hzlib.network.local_spin import local_spins
from hzlib.network.measurement import direct_bras, heat_bath
from hzlib.network.vectors import Bras, local_energies


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Walkers:
    """Independent samples of |ψ|², as `burn_in` and `step` return them."""

    state: State
    _bras: Bras
    _seed: int
    _steps: int = 0

    @property
    def quaternions(self) -> Float[np.ndarray, "walkers sites 4"]:
        """Each site's unit quaternion q, which is the spinor z = (q0 + i q1, q2 + i q3)."""
        return np.ascontiguousarray(self._bras.conj().transpose(2, 0, 1)).view(float)

    def __repr__(self) -> str:
        return f"<{self._bras.shape[2]} walkers of {self.state.system.tag!r} at step {self._steps}>"


def burn_in(state: State, walkers: int = 256, *, seed: int = 0) -> Walkers:
    """Walkers in equilibrium. A tree is sampled exactly, so there are no steps to choose."""
    expect("state", state, State, "solve or hzlib.prepare")
    if not state.system.is_quadratic_spin_half:
        raise HzlibError("state: walkers need spins 1/2 with terms on one or two sites.")
    seed = whole("seed", seed)
    rng = np.random.default_rng([seed, 0])
    return Walkers(state, direct_bras(state._tree, whole("walkers", walkers, 1), rng), seed)


def step(walkers: Walkers) -> Walkers:
    """The walkers after each site has been redrawn from its density given all the others."""
    expect("walkers", walkers, Walkers, "burn_in")
    steps = walkers._steps + 1
    rng = np.random.default_rng([walkers._seed, steps])
    bras = next(heat_bath(walkers.state._tree, walkers._bras, rng))
    return dataclasses.replace(walkers, _bras=bras, _steps=steps)


def local_energy(walkers: Walkers) -> Complex[np.ndarray, " walkers"]:
    """⟨z|H|Ψ⟩ / ⟨z|Ψ⟩, offset included. Its mean is ⟨H⟩, and that of its squared modulus ⟨H²⟩."""
    expect("walkers", walkers, Walkers, "burn_in")
    system, tree = walkers.state.system, walkers.state._tree
    scaled = system.normalised()
    couplings = compress_couplings(tree.children, scaled.pairs, scaled.exchange)
    energies = local_energies(tree, couplings, scaled.field, walkers._bras)
    return system.offset + system.scale * energies


def local_spin(walkers: Walkers) -> Complex[np.ndarray, "walkers sites 3"]:
    """⟨z|S_i^a|Ψ⟩ / ⟨z|Ψ⟩. Its mean is ⟨S_i^a⟩."""
    expect("walkers", walkers, Walkers, "burn_in")
    return local_spins(walkers.state._tree, walkers._bras)
