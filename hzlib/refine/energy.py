"""The energy of any tree, contracted with NumPy in float64."""

import numpy as np

from hzlib.refine.layout import Layout
from hzlib.refine.problem import pose
from hzlib.refine.sweep import Sweeper
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.spin import SPIN
from hzlib.tree.state import Tree


def tree_energy(system: Hamiltonian, tree: Tree) -> float:
    """⟨Ψ|H|Ψ⟩ / ⟨Ψ|Ψ⟩ in the input's units, offset included. The tree may be in any gauge."""
    problem = pose(system, turn=False)
    if system.n_sites == 1:
        term = np.tensordot(problem.system.field[0], SPIN, 1)
        energy = (np.vdot(tree.top, term @ tree.top) / np.vdot(tree.top, tree.top)).real
    else:
        energy = Sweeper(Layout(problem, tree.children), tree, np.random.default_rng(0)).value
    return problem.in_input_units(energy)
