"""The model's part in finetune: its tree is the result, or a contestant."""

import logging
import time
from collections.abc import Sequence

from hzlib.config.refinement import FinetuneSettings
from hzlib.devices import available_memory, using_threads
from hzlib.dmrg.result import RefinedState, Stage
from hzlib.errors import HzlibError
from hzlib.model.bonds import padded_size
from hzlib.model.emit import MOST_SITES, ModelState, model_states, usual_bond
from hzlib.model.weights import Weights, shipped_weights
from hzlib.network.block_state import plain
from hzlib.systems.hamiltonian import Hamiltonian

# Unless a model is named, it may take about a tenth of the budget, at 5 ms for each leaf.
_BUDGET_FOR_A_LEAF = 0.05
_BYTES_FOR_A_LEAF = 48  # × χ⁴
log = logging.getLogger(__name__)


def check_zero_shot(system: Hamiltonian, settings: FinetuneSettings) -> None:
    in_sector = system.sz is not None or settings.total_spin is not None
    if settings.max_sweeps == 0 and (in_sector or settings.states > 1):
        raise HzlibError(
            f"{system.tag}: the model's own tree is one state, of no particular S_z. "
            "Leave out sz, total_spin and states, or allow sweeps."
        )


def zero_shot(
    systems: Sequence[Hamiltonian], settings: FinetuneSettings, model: Weights | None
) -> list[RefinedState]:
    """The model's own trees, by default the shipped model's. `max_bond` may also raise their χ."""
    for system in systems:
        check_zero_shot(system.in_sector(settings.sz), settings)
    began = time.monotonic()
    states = _emitted(systems, model, settings.max_bond)
    seconds = (time.monotonic() - began) / max(len(systems), 1)
    return [
        RefinedState(
            plain(tree),
            energy,
            system.fingerprint,
            stages=(Stage(tree.bond_dimension, energy, seconds),),
            model_energy=energy,
            seconds=seconds,
            method=settings.method,
            shape="model",
        )
        for system, (tree, energy) in zip(systems, states, strict=True)
    ]


def contestant(
    system: Hamiltonian, settings: FinetuneSettings, model: Weights | None
) -> ModelState | None:
    """The tree of `model`, or of the shipped model where it is worth its time; if it fits."""
    if not system.is_quadratic_spin_half:
        log.info("%s: solved without the model, which takes only pairs of spins ½", system.tag)
        return None
    leaves, bond = padded_size(system.n_sites), usual_bond(system.n_sites)
    bond = min(bond, settings.max_bond or bond)
    wanted = (
        system.sz is None
        and settings.total_spin is None
        and _BUDGET_FOR_A_LEAF * leaves <= max(settings.seconds, 1)
    )
    fits = (
        system.n_sites <= MOST_SITES and _BYTES_FOR_A_LEAF * leaves * bond**4 < available_memory()
    )
    return _emitted([system], model, bond)[0] if fits and (model or wanted) else None


def _emitted(
    systems: Sequence[Hamiltonian], model: Weights | None, bond: int | None
) -> list[ModelState]:
    # On small matrices, several threads only wait for each other.
    with using_threads(1):
        return model_states(model or shipped_weights(), systems, bond)
