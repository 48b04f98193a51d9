"""One-site sweeps with subspace expansion, on a tree of any shape."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hzlib.dmrg import basis as bases
from hzlib.dmrg import operators
from hzlib.dmrg.costs import ACTIONS, node_cost, step_work
from hzlib.dmrg.eigen import lowest_eigenpair
from hzlib.dmrg.layout import NOWHERE, OTHER_LEGS, Edge, Layout, Link
from hzlib.dmrg.operators import Block, DiagonalisedHamiltonian, LocalHamiltonian
from hzlib.network.backend import Array, Namespace, noise, on_host, single
from hzlib.network.state import Tree, isometric

_WORTH_SINGLE = 4e6  # multiply-adds of one action
_KEEP = 0.92  # the share of a full bond that is not traded for new states
_OVERSAMPLE = 1.5


class Allowance(NamedTuple):
    """How large the bonds may be in one sweep.

    `explore` trades the lightest states of a full bond for new ones, and `fill` makes each bond as
    large as it may be.
    """

    cap: int
    explore: bool = True
    fill: bool = False


@dataclasses.dataclass
class Tally:
    """What one sweep did."""

    discarded: float = 0.0  # weight, summed over bonds
    marginal: float = 0.0  # the same, with the last third of each full bond
    finished: bool = True


class Sweeper:
    """A state with its orthogonality centre on one node, and the blocks that point to that node.

    With `lower` states, it minimises ⟨H⟩ + penalty × Σ |⟨lower|Ψ⟩|². In a sector, `charges` label
    the bond states of `tree` (see `in_sector`), and S_z is then conserved exactly.
    """

    def __init__(
        self,
        layout: Layout,
        tree: Tree,
        rng: np.random.Generator,
        *,
        charges: Sequence[np.ndarray] | None = None,
        lower: Sequence[Tree] = (),
        penalty: float = 0.0,
    ) -> None:
        self.layout, self.rng, self.penalty = layout, rng, penalty
        self.xp: Namespace = np
        self._all_links = layout.links
        problem = layout.problem
        trees = [tree if charges else isometric(tree), *lower]
        self.dtype = np.result_type(problem.spin, *{t.dtype for one in trees for t in one.tensors})
        self.tensors, *self._lower = (
            {node: self._array(tensor) for node, tensor in layout.unrooted(one).items()}
            for one in trees
        )
        self.centre, self.work = layout.top, 0.0
        self.coarse = False  # whether the state is so far off that no step needs double precision
        self._charged = charges is not None
        spin, same = self._array(problem.spin), (self._array(np.eye(2)),) * len(lower)
        self._sites = [
            Block(self._array(term), spin, charges[site] if charges else None, same)
            for site, term in enumerate(problem.site_terms)
        ]
        self._blocks: dict[Edge, Block] = {}
        for node, parent in layout.inwards(self.centre):
            self._stand_on(node, without=2)
            self._blocks[node, parent] = self._joined(
                node, 2, self.tensors[node], charges[node] if charges else None
            )
        self._stand_on(self.centre)
        self.recount()

    def move_to(self, xp: Namespace) -> None:
        """Go on with the arrays of another library."""

        def moved(block: Block) -> Block:
            energy, channels, *overlaps = map(xp.asarray, (*block[:2], *block.overlaps))
            return Block(energy, channels, block.charges, tuple(overlaps))

        self.xp = xp
        self.tensors, *self._lower = (
            {node: xp.asarray(tensor) for node, tensor in tensors.items()}
            for tensors in (self.tensors, *self._lower)
        )
        self._sites = list(map(moved, self._sites))
        self._blocks = {edge: moved(block) for edge, block in self._blocks.items()}
        self._all_links = {
            node: {pair: Link._make(map(xp.asarray, link)) for pair, link in links.items()}
            for node, links in self._all_links.items()
        }
        self._stand_on(self.centre)

    def host_tensors(self) -> dict[int, np.ndarray]:
        return {node: on_host(tensor) for node, tensor in self.tensors.items()}

    def recount(self) -> float:
        """Contract `value` afresh. After a few steps it is only as exact as single precision."""
        local = LocalHamiltonian(self._legs, self._links, self._sides, 1)
        vector = local.flattened(self.tensors[self.centre])
        image = self._action(local)(vector)
        self.value = float((vector.conj() @ image).real / (vector.conj() @ vector).real)
        return self.value

    def residual(self) -> float:
        """‖Hv − Ev‖ of the centre's tensor."""
        local = LocalHamiltonian(self._legs, self._links, self._sides, 1)
        vector = local.flattened(self.tensors[self.centre])
        return float(
            self.xp.linalg.norm(
                self._action(local, self._mask(local))(vector) - self.value * vector
            )
        )

    @property
    def bond_dimension(self) -> int:
        return max(tensor.shape[2] for tensor in self.tensors.values())

    @property
    def complete(self) -> bool:
        """Whether the centre's legs span all states, so that nothing is truncated anywhere."""
        return not any(self._open(v, self.centre) for v in self.layout.neighbours[self.centre])

    def sweep(
        self,
        allowance: Allowance,
        tolerance: float,
        stop: Callable[[float], bool],
        *,
        actions: int = ACTIONS,
        shake: float = 0.0,
    ) -> Tally:
        """Optimise every node on a round trip from the middle of the tree.

        `stop` is asked before each step, with that step's work. The state is valid at any point.
        """
        tally = Tally()
        for target in self._round_trip(self._open):
            if stop(self._step_work(actions + 2)):
                tally.finished = False
                break
            self._move(target, allowance, tally)
            self.optimise(actions, tolerance, shake=shake)
        return tally

    def trim(self, cap: int, floor: float = bases.SMALLEST_WEIGHT) -> None:
        """Cut each bond to `cap` states, and drop those lighter than `floor`."""
        for target in self._round_trip(lambda vertex, _: vertex in self.tensors):
            self._move(target, Allowance(cap), Tally(), floor)
        self.recount()

    def optimise(
        self,
        actions: int,
        tolerance: float,
        *,
        shake: float = 0.0,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> bool:
        """Lower the centre's energy, after adding noise of norm `shake`. True if it converged."""
        # A few corrections need not be exact, and single precision is twice as quick.
        mixed = 1 < actions <= ACTIONS and self._cost(self.centre) > _WORTH_SINGLE
        around = self._legs, self._links, self._sides, 1 if mixed else actions
        if actions > ACTIONS:
            local: LocalHamiltonian = DiagonalisedHamiltonian(*around, self.tensors[self.centre])
        else:
            local = LocalHamiltonian(*around)
        rough = local.in_single_precision(actions - 1) if mixed else local
        vector, mask = local.flattened(self.tensors[self.centre]), self._mask(local)
        diagonal = local.diagonal()
        if shake:
            kick = noise(self.rng, vector.shape, self.xp) * (1 if mask is None else mask)
            kick = kick / (diagonal - (diagonal.min() - 1)) ** 2
            sign = 1 if (vector.conj() @ kick).real >= 0 else -1  # so that the two cannot cancel
            vector = vector + kick * (sign * shake / self.xp.linalg.norm(kick))
        found = lowest_eigenpair(
            self._action(rough if self.coarse else local, mask),
            self._action(rough, mask),
            vector,
            diagonal,
            actions,
            tolerance,
            out_of_time,
        )
        self.tensors[self.centre], self.value = local.restored(found.vector), found.value
        self.work += self._step_work(found.actions + 2)
        return found.converged

    def _array(self, array: np.ndarray) -> Array:
        return self.xp.asarray(array, dtype=self.dtype)

    def _step_work(self, actions: int) -> float:
        return step_work(actions * self._cost(self.centre), self.dtype.kind == "c")

    def _cost(self, node: int) -> float:
        return node_cost(self.tensors[node].shape, self.layout.ranks[node])

    def _open(self, vertex: int, node: int) -> bool:
        """Whether the basis beyond an edge is truncated. A sweep gains nothing from the others."""
        if vertex not in self.tensors:
            return False
        return len(self._blocks[vertex, node].energy) < self.layout.states_beyond(vertex, node)

    def _round_trip(self, enter: Callable[[int, int], bool]) -> Iterator[int]:
        layout = self.layout
        if self.centre != layout.home:
            towards = dict(layout.inwards(layout.home))
            while self.centre != layout.home:
                yield towards[self.centre]
        path = [(layout.home, list(layout.neighbours[layout.home]))]
        while path:
            node, waiting = path[-1]
            if not waiting:
                path.pop()
                if path:
                    yield path[-1][0]
            elif enter(vertex := waiting.pop(), node):
                path.append((vertex, [v for v in layout.neighbours[vertex] if v != node]))
                yield vertex

    def _stand_on(self, node: int, without: int | None = None) -> None:
        """Gather the blocks around `node`, and their operators for each pair of legs."""
        self._links = self._all_links[node]
        self._legs = [
            self._block(NOWHERE if leg == without else vertex, node)
            for leg, vertex in enumerate(self.layout.neighbours[node])
        ]
        present = {pair: link for pair, link in self._links.items() if pair[0] != without}
        self._sides = operators.leg_operators(self._legs, present)

    def _block(self, vertex: int, node: int) -> Block:
        if vertex == NOWHERE:
            one = self._array(np.ones((1, 1)))
            charges = np.zeros(1, int) if self._charged else None
            return Block(0 * one, one[None][:0], charges, (one,) * len(self._lower))
        return self._sites[vertex] if vertex < len(self._sites) else self._blocks[vertex, node]

    def _joined(self, node: int, leg: int, basis: Array, charges: np.ndarray | None) -> Block:
        """The block that leaves `node` by `leg`, in the isometry basis[x, y, o]."""
        x, y = OTHER_LEGS[leg]
        energy, channels = operators.projected(basis, leg, self._legs, self._links, self._sides)
        overlaps = []
        for k, lower in enumerate(self._lower):
            maps = self._legs[x].overlaps[k], self._legs[y].overlaps[k]
            ket = operators.transformed(lower[node].transpose(x, y, leg), *maps)
            overlaps.append(basis.reshape(-1, len(energy)).conj().T @ ket.reshape(-1, ket.shape[2]))
        return Block(energy, channels, charges, tuple(overlaps))

    def _mask(self, local: LocalHamiltonian) -> Array | None:
        a, b, c = (block.charges for block in self._legs)
        if a is None or b is None or c is None:
            return None
        allowed = a[:, None, None] + b[:, None] + c == self.layout.problem.ups
        return self.xp.asarray(allowed.transpose(local.order).ravel())

    def _action(
        self, local: LocalHamiltonian, mask: Array | None = None
    ) -> Callable[[Array], Array]:
        if mask is not None:
            action = self._action(local)
            return lambda vector: action(vector) * mask
        if not self._lower:
            return local
        shadows = []
        for k, lower in enumerate(self._lower):
            a, b, c = (block.overlaps[k] for block in self._legs)
            shadows.append(local.flattened(operators.transformed(lower[self.centre], a, b) @ c.T))
        kets = self.xp.stack(shadows)
        bras = self.penalty * kets.conj()
        return lambda vector: local(vector) + (bras @ vector) @ kets

    def _move(
        self, target: int, allowance: Allowance, tally: Tally, trim: float | None = None
    ) -> None:
        """Shift the centre to a neighbour, choosing the basis of the bond between them."""
        node, layout = self.centre, self.layout
        leg, back = layout.neighbours[node].index(target), layout.neighbours[target].index(node)
        x, y = OTHER_LEGS[leg]
        tensor = self.tensors[node].transpose(x, y, leg)
        matrix = tensor.reshape(-1, tensor.shape[2])
        rows, first, second = None, self._legs[x].charges, self._legs[y].charges
        if first is not None and second is not None and layout.problem.ups is not None:
            beyond = layout.sites_beyond(target, node)
            rows = bases.joint_charges(first, second, layout.problem.ups, beyond)

        found = bases.directions(matrix, rows)
        if trim is None:
            kept, total = self._bond_size(target, found.weights, len(matrix), allowance, tally)
        else:
            kept = total = min(allowance.cap, int(np.count_nonzero(found.weights > trim)))
        basis = bases.orthonormal(found.leading(kept))
        charges = None if found.charges is None else found.charges[:kept]
        carried = basis.conj().T @ matrix
        carried = carried / self.xp.linalg.norm(carried)
        if total > kept:
            sketch = self._sketch(matrix.reshape(tensor.shape), leg, total - kept)
            extra = bases.new_directions(basis, sketch, rows, self.rng)
            count = min(total - kept, int(np.count_nonzero(extra.weights > 1e-11)))
            if count:
                added = extra.leading(count)
                added = bases.orthonormal(added - basis @ (basis.conj().T @ added))
                basis = self.xp.concatenate([basis, added], axis=1)
                carried = self.xp.concatenate([carried, self.xp.zeros((count, matrix.shape[1]))])
                if charges is not None and extra.charges is not None:
                    charges = np.concatenate([charges, extra.charges[:count]])

        basis = basis.reshape(*tensor.shape[:2], -1)
        self._blocks[node, target] = self._joined(node, leg, basis, charges)
        del self._blocks[target, node]
        self.tensors[node] = _with_last_leg_at(basis, leg)
        ahead = self.tensors[target].transpose(*OTHER_LEGS[back], back)
        ahead = (ahead.reshape(-1, ahead.shape[2]) @ carried.T).reshape(*ahead.shape[:2], -1)
        self.tensors[target] = _with_last_leg_at(ahead, back)
        self.centre = target
        self._stand_on(target)

    def _bond_size(
        self, target: int, weights: np.ndarray, rows: int, allowance: Allowance, tally: Tally
    ) -> tuple[int, int]:
        """How many of the present states a bond keeps, and how many it has with the new ones."""
        node, layout = self.centre, self.layout
        exact = min(layout.states_beyond(node, target), layout.states_beyond(target, node))
        room = min(allowance.cap, exact, rows)
        present = len(self._blocks[target, node].energy)
        wanted = max(1, int(np.count_nonzero(weights > bases.SMALLEST_WEIGHT)))
        crowded = wanted >= present
        total = room if allowance.fill else int(wanted * (1.6 if crowded else 1.2)) + 3
        total = min(room, total)
        capped = total == allowance.cap < min(exact, rows)
        kept = min(wanted, int(total * _KEEP) if capped and allowance.explore else total)
        kept = max(kept, 1)
        # A full bond's lightest state counts as lost. Each bond is crossed twice in a sweep.
        tally.discarded += float(weights[min(kept, total - capped) :].clip(0).sum()) / 2
        tally.marginal += float(weights[min(kept, total * 2 // 3 if capped else kept) :].sum()) / 2
        return kept, total

    def _sketch(self, tensor: Array, leg: int, count: int) -> Array:
        """Random sums of O_r · tensor[x, y, o] over o and over the operators that cross `leg`."""
        x, y = OTHER_LEGS[leg]
        width = int(count * _OVERSAMPLE) + 2
        tensor = single(tensor)
        sketch = self.xp.zeros((*tensor.shape[:2], width), self.dtype)
        for near, axes in ((x, (1, 0, 2)), (y, (0, 1, 2))):
            strength = self._links[near, leg].strength
            if len(strength):
                first = operators.side_by_side(self._sides[near, leg] * strength[:, None, None])
                second = noise(self.rng, (tensor.shape[2], len(strength) * width), self.xp)
                sketch += operators.two_sided(
                    tensor.transpose(axes), single(first), single(second)
                ).transpose(axes)
        return sketch.reshape(-1, width)


def _with_last_leg_at(tensor: Array, leg: int) -> Array:
    return tensor.transpose(((2, 0, 1), (0, 2, 1), (0, 1, 2))[leg])
