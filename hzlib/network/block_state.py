"""The tree wavefunction as block tensors, and its conversion to and from a dense `Tree`."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Float, Inexact

from hzlib.devices import available_memory
from hzlib.errors import HzlibError
from hzlib.network.state import Children, Tree, turned
from hzlib.network.topology import Topology
from hzlib.systems.spin import Site
from hzlib.tensors.blocks import (
    BlockTensor,
    Fusion,
    Matrices,
    Space,
    count_states,
    identities,
    norm,
    space_of,
)
from hzlib.tensors.groups import NONE, SU2, U1, Group, Triple
from hzlib.tensors.truncation import Spectrum
from hzlib.tensors.wigner import clebsch_gordan

Rotation = Float[np.ndarray, "3 3"]


@dataclasses.dataclass(frozen=True, eq=False)
class BlockTree:
    """A tree tensor network state with a definite charge. A chain is a matrix product state.

    The tensors are for the spins S′ = rotation · S, and may be in any gauge. The root's last leg
    has one multiplet, the total. Under SU(2) the state is its member with 2m′ = `member`. A single
    site has no tensor and no group, and `top` is its state.
    """

    group: Group
    children: Children
    tensors: tuple[BlockTensor, ...]
    rotation: Rotation = dataclasses.field(default_factory=lambda: np.eye(3))
    member: int = 0
    top: Inexact[np.ndarray, " states"] = dataclasses.field(default_factory=lambda: np.ones(1))

    @property
    def n_sites(self) -> int:
        return len(self.children) + 1

    @property
    def total(self) -> int:
        return next(iter(self.tensors[-1].legs[2])) if self.tensors else 0

    @cached_property
    def spaces(self) -> list[Space]:
        """Of the bond above each vertex."""
        spaces = [{0: len(self.top)}] * self.n_sites + [one.legs[2] for one in self.tensors]
        for pair, tensor in zip(self.children.tolist(), self.tensors, strict=True):
            for vertex, space in zip(pair, tensor.legs, strict=False):
                if vertex < self.n_sites:
                    spaces[vertex] = space
        return spaces

    @cached_property
    def dimensions(self) -> list[int]:
        """The states on the bond above each vertex."""
        sizes = [count_states(self.group, space) for space in self.spaces]
        return [*sizes[:-1], 1] if self.tensors else sizes

    @property
    def bond_dimension(self) -> int:
        """The largest χ of any node, in states."""
        return max(self.dimensions[self.n_sites :], default=1)

    @property
    def multiplets(self) -> int:
        """The most multiplets on any bond: states, unless the group is SU(2)."""
        return max((sum(one.legs[2].values()) for one in self.tensors), default=1)

    @property
    def is_complex(self) -> bool:
        return any(one.sample.dtype.kind == "c" for one in self.tensors)

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.children, self.dimensions[: self.n_sites])

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "BlockTree":
        return dataclasses.replace(
            self, tensors=tuple(one.mapped(function) for one in self.tensors)
        )

    def dense(self) -> Tree:
        """The state written out, in the input's frame. It has χ² numbers a site, or χ³ a node."""
        state, tensors = abelian(self), []
        size = 16 * sum(math.prod(sum(leg.values()) for leg in one.legs) for one in state.tensors)
        if size > 1e8 and 2 * size > available_memory():
            raise HzlibError(
                f"With χ = {self.bond_dimension}, this state takes {size / 1e9:.2g} GB as dense "
                "tensors, which the memory does not hold. Solve with a smaller `max_bond`."
            )
        for node, tensor in enumerate(state.tensors, self.n_sites):
            vertices = [*self.children[node - self.n_sites].tolist(), node]
            legs = [state.spaces[vertex] for vertex in vertices]
            places = [_places(state.group, state.spaces[v], v < self.n_sites) for v in vertices]
            dtype = np.result_type(float, *{block.dtype for block in tensor.blocks.values()})
            tensors.append(np.zeros([sum(space.values()) for space in legs], dtype))
            for (a, b, o), block in tensor.blocks.items():
                tensors[-1][places[0][a], places[1][b], places[2][o]] = block
        return rotated(Tree(self.children, tuple(tensors), self.top), self.rotation.T)


def rotated(tree: Tree, rotation: Rotation) -> Tree:
    """The same state, given in the spins S′ = rotation · S."""
    if np.array_equal(rotation, np.eye(3)):
        return tree
    matrices = {size: site_turn(size, rotation) for size in set(tree.dimensions[: tree.n_sites])}
    return turned(tree, matrices.__getitem__)


def site_turn(dimension: int, rotation: Rotation) -> Inexact[np.ndarray, "states states"]:
    """Its rows are the bras of the new S_z's eigenstates, with phases that make S_x positive."""
    x, _, z = np.tensordot(rotation, Site((dimension - 1) / 2).operators, 1)
    kets = np.linalg.eigh(z)[1][:, ::-1]
    steps = (kets.conj().T @ x @ kets).diagonal(-1)
    return np.real_if_close((kets * np.cumprod([1, *(steps / np.abs(steps))])).conj().T)


def _places(group: Group, space: Space, is_site: bool) -> dict[int, slice]:
    """Where each sector's states are on a dense leg."""
    if is_site:
        sectors = group.site_sectors(sum(space.values()))
        return {one: slice(sectors.index(one), None, len(space)) for one in space}
    ends = np.cumsum(list(space.values())).tolist()
    return {one: slice(end - space[one], end) for one, end in zip(space, ends, strict=True)}


def canonical(state: BlockTree) -> BlockTree:
    """The same state in double precision, with norm 1 and isometries towards the root."""
    if not state.tensors:
        return dataclasses.replace(state, top=state.top / np.linalg.norm(state.top))
    dtype, tensors = complex if state.is_complex else float, []
    bonds: dict[int, Matrices] = {}
    for node, pair in enumerate(state.children.tolist(), state.n_sites):
        tensor = state.tensors[node - state.n_sites].mapped(lambda block: block.astype(dtype))
        for leg, vertex in enumerate(pair):
            if vertex in bonds:
                tensor = tensor.absorbing(leg, bonds.pop(vertex))
        fusion, matrices = tensor.as_matrices(state.group, 2)
        factors = {sector: np.linalg.qr(matrix.T) for sector, matrix in matrices.items()}
        tensors.append(fusion.tensor({sector: one[0].T for sector, one in factors.items()}))
        # Thousands of factors in a row would overflow.
        length = norm(one[1] for one in factors.values())
        bonds[node] = {sector: one[1].T / length for sector, one in factors.items()}
    tensors[-1] = tensors[-1].absorbing(2, bonds.popitem()[1])
    return dataclasses.replace(state, tensors=tuple(tensors))


def abelian(state: BlockTree) -> BlockTree:
    """An SU(2) state as the U(1) state of its `member`, with the m that it reaches; else itself."""
    if state.group is not SU2:
        return state
    n_sites, pairs = state.n_sites, state.children.tolist()
    # Each vertex's 2m lie within these bounds.
    bounds = {2 * n_sites - 2: (state.member, state.member)}
    for node, (left, right) in reversed(list(enumerate(pairs, n_sites))):
        for child, sibling in (left, right), (right, left):
            own, reach = max(state.spaces[child]), max(state.spaces[sibling])
            low, high = bounds[node][0] - reach, bounds[node][1] + reach
            bounds[child] = (-own, own) if child < n_sites else (max(low, -own), min(high, own))
    places: list[dict[int, dict[int, slice]]] = []  # for each vertex, 2j and 2m
    spaces: list[Space] = []
    for vertex, multiplets in enumerate(state.spaces):
        places.append({j: {} for j in multiplets})
        space: Space = {}
        spaces.append(space)
        for j, size in multiplets.items():
            for m in range(min(j, bounds[vertex][1]), max(-j, bounds[vertex][0]) - 1, -2):
                places[-1][j][m] = slice(space.get(m, 0), space.get(m, 0) + size)
                space[m] = space.get(m, 0) + size
    tensors = []
    for node, (left, right), tensor in zip(
        range(n_sites, len(spaces)), pairs, state.tensors, strict=True
    ):
        blocks: dict[Triple, np.ndarray] = {}
        for (a, b, o), block in tensor.blocks.items():
            for m, rows in places[left][a].items():
                for total, out in places[node][o].items():
                    if columns := places[right][b].get(total - m):
                        if (key := (m, total - m, total)) not in blocks:
                            shape = spaces[left][m], spaces[right][total - m], spaces[node][total]
                            blocks[key] = np.zeros(shape, block.dtype)
                        blocks[key][rows, columns, out] = (
                            clebsch_gordan(a, m, b, total - m, o) * block
                        )
        tensors.append(BlockTensor((spaces[left], spaces[right], spaces[node]), blocks))
    return BlockTree(U1, state.children, tuple(tensors), state.rotation)


def plain(tree: Tree, rotation: Rotation | None = None) -> BlockTree:
    """A dense tree of the input's frame as a state with no group, in the spins rotation · S."""
    rotation = np.eye(3) if rotation is None else rotation
    tree = rotated(tree, rotation)
    arrays = [*tree.tensors[:-1], *(one @ tree.top[:, None] for one in tree.tensors[-1:])]
    if all(np.abs(array.imag).max() < 1e-13 for array in arrays):
        arrays = [array.real for array in arrays]
    arrays = [array.astype(np.result_type(array, float), copy=False) for array in arrays]
    tensors = tuple(
        BlockTensor(({0: a}, {0: b}, {0: o}), {(0, 0, 0): one})
        for one in arrays
        for a, b, o in [one.shape]
    )
    return BlockTree(
        NONE, tree.children, tensors, rotation, top=np.ones(1) if tensors else tree.top
    )


def in_sector(state: BlockTree, group: Group, total: int) -> BlockTree | None:
    """A state with no group, rewritten so that each bond state has a charge under Z2 or U(1).

    A state of the sector is unchanged; any other is projected as well as its bonds allow, and None
    means that nothing of it is left.
    """
    state, sizes = canonical(state), state.dimensions
    tensors: list[BlockTensor] = []
    # For each open vertex and sector, the overlaps [new, old] of the two bases.
    maps: dict[int, Matrices] = {}
    for site, size in enumerate(sizes[: state.n_sites]):
        places = _places(group, space_of(group.site_sectors(size)), True)
        maps[site] = {sector: np.eye(size)[place] for sector, place in places.items()}
    for node, (left, right) in enumerate(state.children.tolist(), state.n_sites):
        array, first, second = state.tensors[len(tensors)].sample, maps.pop(left), maps.pop(right)
        fusion = Fusion(group, 2, *({k: len(v) for k, v in one.items()} for one in (first, second)))
        wanted = [total] if node == len(sizes) - 1 else fusion.space
        halves = {sector: np.tensordot(rows, array, 1) for sector, rows in first.items()}
        blocks = {
            key: second[key[1]] @ halves[key[0]]
            for one in wanted
            for key in fusion.columns.get(one, ())
        }
        if not blocks:
            return None
        matrices = fusion.matrices(blocks, dict.fromkeys(wanted, array.shape[2]), array)
        spectrum = Spectrum(matrices)
        # A bond that breaks the symmetry needs more states to hold its parts.
        basis = spectrum.basis(spectrum.heaviest(group, array.shape[2] + 4, floor=1e-10)[0])
        if not basis:
            return None
        tensors.append(fusion.tensor(basis))
        scale = spectrum.weights[0] ** -0.5
        maps[node] = {
            sector: rows.conj() @ matrices[sector].T * scale for sector, rows in basis.items()
        }
    return BlockTree(group, state.children, tuple(tensors), state.rotation)


def overlap_matrices(
    group: Group, leg: int, bra: BlockTensor, ket: BlockTensor, sides: Sequence[Matrices]
) -> Matrices:
    """⟨bra state|ket state⟩ as [ket, bra] on `leg`, given the same on the other two legs."""
    for other, side in zip((one for one in range(3) if one != leg), sides, strict=True):
        ket = ket.absorbing(other, side, bra.legs[other])
    if not ket.blocks:
        return {}
    bras, kets = bra.as_matrices(group, leg)[1], ket.as_matrices(group, leg)[1]
    return {sector: kets[sector] @ rows.conj().T for sector, rows in bras.items() if sector in kets}


def block_overlap(bra: BlockTree, ket: BlockTree) -> complex:
    """⟨bra|ket⟩ as they are, for two states with the same group, frame and `children`."""
    bonds = {site: identities(space) for site, space in enumerate(bra.spaces[: bra.n_sites])}
    for node, pair in enumerate(bra.children.tolist()):
        sides = [bonds.pop(vertex) for vertex in pair]
        found = overlap_matrices(bra.group, 2, bra.tensors[node], ket.tensors[node], sides)
        bonds[bra.n_sites + node] = found
    if not bra.tensors:
        return complex(np.vdot(bra.top, ket.top))
    top = bonds.popitem()[1]
    return complex(top[bra.total][0, 0]) if top and bra.member == ket.member else 0j
