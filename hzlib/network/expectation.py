"""The energy of one tree in NumPy: double precision, and nothing to compile."""

import numpy as np
from jaxtyping import Float, Inexact

from hzlib.network.assembly import site_energies, tree_operator
from hzlib.network.block_state import BlockTree, abelian
from hzlib.network.couplings import mixed, stream_couplings
from hzlib.network.energy import Energy
from hzlib.network.environments import expectation
from hzlib.network.operators import applied, lift, pieces, spin_operators
from hzlib.network.state import Tree, isometric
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


def tree_energy(system: Hamiltonian, tree: Tree) -> Energy[float]:
    """⟨Ψ|H|Ψ⟩ / ⟨Ψ|Ψ⟩ less the offset, in the system's units. The tree may be in any gauge.

    This is for the model's trees, and takes only what the model takes; `energy_of` takes all.
    """
    if not system.is_quadratic_spin_half:
        raise ValueError("tree_energy takes only spins ½ with pair terms")
    tree, scaled = isometric(tree), system.normalised()
    spin = spin_operators(tree)
    fields = np.tensordot(scaled.field, spin, 1)
    # Each open vertex has its (H_exchange, H_field), and its channels.
    blocks = {site: (np.stack([0 * field, field]), spin) for site, field in enumerate(fields)}
    for node, couplings in enumerate(
        stream_couplings(tree.children, scaled.pairs, scaled.exchange)
    ):
        tensor = tree.tensors[node]
        swapped = np.ascontiguousarray(tensor.swapaxes(0, 1))
        (first, left), (second, right) = (blocks.pop(vertex) for vertex in tree.children[node])
        parts = lift(first, tensor) + lift(second, swapped)
        if len(left) <= len(right):
            parts[0] += _joint(left, mixed(couplings.across.T, right), tensor, swapped)
        else:
            parts[0] += _joint(mixed(couplings.across, left), right, tensor, swapped)
        channels = _handed_on(left, couplings.from_left, tensor)
        channels += _handed_on(right, couplings.from_right, swapped)
        blocks[tree.n_sites + node] = parts, channels
    parts = blocks.popitem()[1][0]
    return Energy(*(system.scale * float(np.vdot(tree.top, x @ tree.top).real) for x in parts))


def _handed_on(
    operators: Inexact[np.ndarray, "old a a"],
    matrix: Float[np.ndarray, "old new"],
    tensor: Inexact[np.ndarray, "a b out"],
) -> Inexact[np.ndarray, "new out out"]:
    """Lifting costs most, so it is done on whichever side of the map has fewer channels."""
    if matrix.shape[1] <= matrix.shape[0]:
        return lift(mixed(matrix, operators), tensor)
    return mixed(matrix, lift(operators, tensor))


def _joint(
    left: Inexact[np.ndarray, "k a a"],
    right: Inexact[np.ndarray, "k b b"],
    tensor: Inexact[np.ndarray, "a b out"],
    swapped: Inexact[np.ndarray, "b a out"],
) -> Inexact[np.ndarray, "out out"]:
    """Σ_k T† (left_k† ⊗ right_k) T."""
    out = tensor.shape[2]
    total = np.zeros((out, out), np.result_type(left, tensor))
    for piece in pieces(len(left), tensor.size):
        bra = applied(left[piece], tensor).reshape(-1, out)
        total += bra.conj().T @ applied(right[piece], swapped).swapaxes(1, 2).reshape(-1, out)
    return total
