"""Whether training has made a model better on its pool."""

from collections import Counter

import numpy as np

from hzlib.model.emit import model_states
from hzlib.model.weights import Weights
from hzlib.train.draws import Pool

_DRAWS = 96


def energy_change(before: Weights, after: Weights, pool: Pool) -> tuple[int, float]:
    """How many systems were compared, and the mean relative change of their zero-shot energies.

    The systems are those of the pool's first draws, each as often as it was drawn.
    """
    draws = [pool.draw(position) for position in range(_DRAWS)]
    systems = {draw.index: draw.system.normalised() for draw in draws}
    old, new = (
        np.array([state.energy for state in model_states(network, list(systems.values()))])
        for network in (before, after)
    )
    visits = list(Counter(draw.index for draw in draws).values())
    return len(systems), float(
        np.average((new - old) / np.maximum(np.abs(old), 1e-9), weights=visits)
    )
