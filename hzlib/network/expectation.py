"""The energy of one tree in NumPy: double precision, and nothing to compile."""

import numpy as np

from hzlib.network.assembly import site_energies, tree_operator
from hzlib.network.block_state import BlockTree, abelian
from hzlib.network.environments import expectation
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian


def energy_of(system: Hamiltonian, state: BlockTree) -> float:
    """⟨H⟩ less the offset, in the system's units, whether or not H has the state's symmetry."""
    own = in_frame(system.normalised(), state.rotation)
    if not state.tensors:
        energy = np.vdot(state.top, site_energies(own)[0] @ state.top) / np.vdot(
            state.top, state.top
        )
        return system.scale * float(energy.real)
    state = abelian(state) if state.total else state
    return system.scale * expectation(tree_operator(own, state.group, state.children), state)
