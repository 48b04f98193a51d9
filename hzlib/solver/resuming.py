"""Whether a refinement may go on from a saved state."""

import logging
from pathlib import Path

from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.store.states import RefinedState, load_state
from hzlib.systems.hamiltonian import Hamiltonian

log = logging.getLogger(__name__)


def saved_state(
    checkpoint: Path | None, system: Hamiltonian, settings: FinetuneSettings
) -> RefinedState | None:
    """The saved state, if this run could have come to it."""
    # A count of sweeps promises the same result on every run, whatever ran before.
    if checkpoint is None or not checkpoint.exists() or settings.max_sweeps is not None:
        return None
    try:
        state = load_state(checkpoint)
    except HzlibError:
        log.warning("%s cannot be read, so %s starts afresh", checkpoint, system.tag)
        return None
    if state.fingerprint != system.fingerprint or state.method != settings.method:
        return None
    largest = max(state.bond_dimension, (state.projection or state).bond_dimension)
    return state if largest <= (settings.max_bond or largest) else None
