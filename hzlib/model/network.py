"""The whole network."""

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray

from hzlib.config.training import ModelSettings
from hzlib.model.conditioner import Conditioner
from hzlib.model.router import Router
from hzlib.model.trunk import Trunk


class Network(eqx.Module):
    """Maps a Hamiltonian of any size to a route and a tree. Every array is a parameter."""

    trunk: Trunk
    router: Router
    conditioner: Conditioner
    settings: ModelSettings = eqx.field(static=True)

    def __init__(self, settings: ModelSettings, *, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 3)
        self.trunk = Trunk(settings.width, settings.layers, key=keys[0])
        self.router = Router(settings.width, key=keys[1])
        self.conditioner = Conditioner(settings.width, settings.bond_dimension, key=keys[2])
        self.settings = settings
