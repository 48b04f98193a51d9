"""The network, as Equinox modules.

A module holds parameters and draws their first values. Its formula is a function in a file that
does not import JAX, so that `weights.py` can run a trained network in NumPy alone.
The values come from NumPy's generator: JAX's would be compiled for each shape, for seconds in all.
"""

import equinox as eqx
import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from hzlib.config.training import ModelSettings
from hzlib.model import conditioner, dense, router, trunk
from hzlib.model.dense import Taps
from hzlib.model.features import AFFINITIES, EDGE_FEATURES, SITE_FEATURES
from hzlib.model.trees import tree_on
from hzlib.tensors.backend import Array


class Dense(eqx.Module):
    """A linear layer. A `hidden` one lies between two others, and Muon trains its matrix."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]
    taps: Taps | None
    hidden: bool = eqx.field(static=True)

    def __init__(
        self, inputs: int, outputs: int, *, rng: Generator, gain: float = 1, hidden: bool = False
    ) -> None:
        self.weight = rng.normal(0, gain / inputs**0.5, (inputs, outputs)).astype(np.float32)
        self.bias = np.zeros(outputs, np.float32)
        self.taps, self.hidden = None, hidden

    __call__ = dense.affine


class Layer(eqx.Module):
    """Attention to a site's partners, then a perceptron."""

    attend: Dense
    bias: Dense
    mix: Dense
    widen: Dense
    narrow: Dense

    def __init__(self, width: int, *, rng: Generator) -> None:
        self.attend = Dense(width, 3 * width, rng=rng, hidden=True)
        self.bias = Dense(trunk.EDGE_WIDTH, trunk.HEADS, rng=rng)
        self.mix = Dense(width, width, rng=rng, gain=0.5, hidden=True)
        self.widen = Dense(width, 2 * width, rng=rng, hidden=True)
        self.narrow = Dense(2 * width, width, rng=rng, gain=0.5, hidden=True)

    __call__ = trunk.attention


class Trunk(eqx.Module):
    """A transformer over the sites."""

    embed_edge: Dense
    embed_site: Dense
    layers: tuple[Layer, ...]

    def __init__(self, width: int, layers: int, *, rng: Generator) -> None:
        self.embed_edge = Dense(EDGE_FEATURES, trunk.EDGE_WIDTH, rng=rng, gain=2)
        self.embed_site = Dense(SITE_FEATURES + trunk.EDGE_WIDTH, width, rng=rng)
        self.layers = tuple(Layer(width, rng=rng) for _ in range(layers))

    __call__ = trunk.site_features


class Router(eqx.Module):
    """The probability of each route."""

    site_keys: Dense
    edge_keys: Dense
    critic: Dense
    cost: Dense
    pointing: Dense
    following: Dense

    def __init__(self, width: int, *, rng: Generator) -> None:
        kinds, pointer = router.KINDS, router.POINTER
        self.site_keys = Dense(width, 2 * kinds * pointer, rng=rng, gain=0.3)
        self.edge_keys = Dense(EDGE_FEATURES, kinds, rng=rng, gain=0.3)
        self.critic = Dense(kinds + 3, router.CRITIC, rng=rng, hidden=True)
        self.cost = Dense(router.CRITIC, 1, rng=rng, gain=0.1)
        self.pointing = Dense(width, 2 * pointer + len(router.GAINS), rng=rng, gain=0.1)
        self.following = Dense(EDGE_FEATURES, 1, rng=rng, gain=0.1)

    __call__ = router.log_probability


class Round(eqx.Module):
    """Each site hears from its partners inside its block and from those outside."""

    send: Dense
    widen: Dense
    narrow: Dense

    def __init__(self, width: int, *, rng: Generator) -> None:
        heard = 2 * AFFINITIES * (width // 4)
        self.send = Dense(width, width // 4, rng=rng, hidden=True)
        self.widen = Dense(width + heard, width, rng=rng, hidden=True)
        self.narrow = Dense(width, width, rng=rng, gain=0.7, hidden=True)


class Conditioner(eqx.Module):
    """Untrained, its K is nearly the block's Hamiltonian in half the field of classical spins."""

    embed_site: Dense
    embed_boundary: Dense
    rounds: tuple[Round, ...]
    head: Dense

    def __init__(self, width: int, *, rng: Generator) -> None:
        self.rounds = tuple(Round(width, rng=rng) for _ in range(conditioner.ROUNDS))
        self.embed_site = Dense(width, width, rng=rng, gain=0.5, hidden=True)
        self.embed_boundary = Dense(conditioner.BOUNDARY, width, rng=rng)
        self.head = Dense(width, conditioner.OUTPUTS, rng=rng, gain=0.03)

    __call__ = conditioner.entanglement_hamiltonian


class Network(eqx.Module):
    """Maps a Hamiltonian of any size to a route and a tree. Every array is a parameter."""

    trunk: Trunk
    router: Router
    conditioner: Conditioner

    def __init__(self, width: int, layers: int, *, rng: Generator) -> None:
        self.trunk = Trunk(width, layers, rng=rng)
        self.router = Router(width, rng=rng)
        self.conditioner = Conditioner(width, rng=rng)

    __call__ = tree_on

    @property
    def settings(self) -> ModelSettings:
        width = self.trunk.embed_site.weight.shape[1]
        return ModelSettings(width=width, layers=len(self.trunk.layers))
