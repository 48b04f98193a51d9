"""A tree's shape as arrays of indices, and the one loop that works upwards through it.

A *message* is whatever a vertex hands to its parent: a pytree of arrays whose first axis counts
vertices and whose other axes may be padded with zeros. Pool 0 holds the leaves' messages, and pool
s + 1 those that stage s leaves behind.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from hzlib.network.arithmetic import fit
from hzlib.network.schedule import Group
from hzlib.network.state import Children

Message = TypeVar("Message")
Indices = Int[Array | np.ndarray, "..."]


class Fetch(NamedTuple):
    """The entries rows[p] of each pool p, joined end to end and then put in `order`."""

    rows: Mapping[int, Indices]
    order: Indices | None


class Stage(NamedTuple):
    """A batch of nodes with its two children each, or a scan over batches.

    A scan keeps *registers*, filled at first by `left`. A node reads its left child from
    register[step, k] and overwrites it. Its right child is register partner[step, k] or, where that
    is −1, comes from `right`. A chain thus carries a single message, however long it is.
    """

    left: Fetch
    right: Fetch
    register: Indices | None
    partner: Indices | None


class Plan(NamedTuple):
    """Rows are the stages' nodes, end to end. Vertex leaves + r is row r."""

    stages: tuple[Stage, ...]
    root: Indices  # the root's place in the last pool
    nodes: Indices  # [rows]: the node of the unpacked tree, or −1 for an empty place
    flipped: Indices  # [rows]: whether its children changed sides
    visits: Indices  # see `depth_first`


ENTER, TURN, EXIT, LEAF = range(4)
# On a CPU, a wide batch is worked this many bytes of messages at a time, to stay in the cache.
_STEP_BYTES = 2**20
# The backward pass of each step touches the whole pool that it read.
_MOST_STEPS = 32


def make_plan(children: Children, flipped: np.ndarray, groups: Sequence[Group]) -> Plan:
    """The plan that works `groups` in turn. `children` have already changed sides."""
    n_sites = len(children) + 1
    places = {site: (0, site) for site in range(n_sites)}
    stages = tuple(
        _stage(children, group.nodes, pool, places) for pool, group in enumerate(groups, 1)
    )
    nodes = np.concatenate([group.nodes.ravel() for group in groups])
    vertices = np.arange(2 * n_sites - 1)
    vertices[n_sites + nodes[nodes >= 0]] = n_sites + np.flatnonzero(nodes >= 0)
    visits = depth_first(vertices[children[nodes]], n_sites, int(vertices[-1]))
    return Plan(
        stages, _indices(places[2 * n_sites - 2][1]), _indices(nodes), flipped[nodes], visits
    )


def depth_first(children: Children, leaves: int, root: int) -> Int[np.ndarray, "visits 4"]:
    """A walk round the tree, as rows (kind, vertex, left child, right child).

    A node is met before its left subtree (ENTER), between the two (TURN) and after both (EXIT).
    """
    visits, pending = [], [(ENTER, root)]
    while pending:
        kind, vertex = pending.pop()
        if vertex < leaves:
            visits.append((LEAF, vertex, vertex, vertex))
            continue
        left, right = children[vertex - leaves].tolist()
        visits.append((kind, vertex, left, right))
        if kind == ENTER:
            pending += [(EXIT, vertex), (ENTER, right), (TURN, vertex), (ENTER, left)]
    return _indices(visits)


def fold(
    plan: Plan | None,
    leaves: Message,
    join: Callable[[Any, Message, Message], Message],
    data: Sequence[Any],
) -> Message:
    """The root's message, given join(data of some nodes, their left messages, their right ones).

    `join` must crop or pad its inputs to the sizes that its data has. Without a plan the tree is
    perfect: node k of a level joins entries 2k and 2k + 1 of the level below.
    """
    if plan is None:
        for level in data:
            leaves = join(level, *siblings(leaves))
        return _take(leaves, 0)
    pools = [leaves]
    for stage, nodes in zip(plan.stages, data, strict=True):
        pools.append((_batch if stage.register is None else _scan)(stage, join, nodes, pools))
    return _take(pools[-1], plan.root)


def siblings(level: Message) -> tuple[Message, Message]:
    """The entries 2k and the entries 2k + 1."""
    pairs = jax.tree.map(lambda x: x.reshape(len(x) // 2, 2, *x.shape[1:]), level)
    return jax.tree.map(lambda x: x[:, 0], pairs), jax.tree.map(lambda x: x[:, 1], pairs)


def _stage(
    children: Children, nodes: np.ndarray, pool: int, places: dict[int, tuple[int, int]]
) -> Stage:
    """Also records in `places` the pool and row where each node's message will be."""
    n_sites, scanned = len(children) + 1, len(nodes) > 1
    lefts: list[tuple[int, int]] = []
    rights: list[tuple[int, int] | None] = []
    register, partner = np.full(nodes.size, -1), np.full(nodes.size, -1)
    for row, node in enumerate(nodes.ravel().tolist()):
        rights.append(None)
        if node < 0:
            continue
        left, right = (places[vertex] for vertex in children[node].tolist())
        if left[0] != pool:
            lefts.append(left)
            left = pool, len(lefts) - 1
        places[n_sites + node], register[row] = left, left[1]
        if right[0] == pool:
            partner[row] = right[1]
        else:
            rights[-1] = right
    # Empty places work on a spare register, and any message will do where none is needed.
    if (register < 0).any():
        register[register < 0] = len(lefts)
        lefts.append(lefts[0])
    spare = next(place for place in rights if place is not None)
    return Stage(
        _fetch_of(lefts),
        _fetch_of([place or spare for place in rights]),
        _indices(register.reshape(nodes.shape)) if scanned else None,
        _indices(partner.reshape(nodes.shape)) if (partner >= 0).any() else None,
    )


def _fetch_of(places: list[tuple[int, int]]) -> Fetch:
    pools, rows = np.array(places).T
    by_pool = {int(pool): _indices(rows[pools == pool]) for pool in np.unique(pools)}
    order = np.argsort(np.argsort(pools, kind="stable"))
    return Fetch(by_pool, _indices(order) if len(by_pool) > 1 else None)


def _indices(values: Any) -> np.ndarray:
    return np.asarray(values, np.int32)


def _take(message: Message, rows: Indices | int) -> Message:
    def take(array: Array) -> Array:
        return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    return jax.tree.map(take, message)


def _widened(*arrays: Any) -> list[Array]:
    """The arrays, padded to one shape but for the first axis."""
    shape = [max(sizes) for sizes in zip(*(array.shape[1:] for array in arrays), strict=True)]
    return [fit(array, (len(array), *shape)) for array in arrays]


def _fetch(pools: list[Message], fetch: Fetch) -> Message:
    return _take(*_source(pools, fetch))


def _source(pools: list[Message], fetch: Fetch) -> tuple[Message, Array]:
    """Messages, and the rows of them that `fetch` names. One pool serves as it is, uncopied."""
    if fetch.order is None:
        [(pool, rows)] = fetch.rows.items()
        return pools[pool], jnp.asarray(rows)
    parts = [_take(pools[pool], rows) for pool, rows in sorted(fetch.rows.items())]
    return jax.tree.map(lambda *x: jnp.concatenate(_widened(*x)), *parts), jnp.asarray(fetch.order)


def _batch(stage: Stage, join: Callable, data: Any, pools: list[Message]) -> Message:
    (left, first), (right, second) = _source(pools, stage.left), _source(pools, stage.right)

    def work(inputs: tuple) -> Message:
        nodes, first, second = inputs
        return join(nodes, _take(left, first), _take(right, second))

    inputs, count = (data, first, second), len(first)
    size = sum(x.size // len(x) * x.dtype.itemsize for x in jax.tree.leaves(left))
    steps = min(count, count * size // _STEP_BYTES, _MOST_STEPS)
    if steps < 2 or jax.default_backend() != "cpu":
        return work(inputs)
    width = -(-count // steps)
    steps = -(-count // width)
    inputs = jax.tree.map(
        lambda x: fit(x, (steps * width, *x.shape[1:])).reshape(steps, width, *x.shape[1:]), inputs
    )
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), jax.lax.map(work, inputs))


def _scan(stage: Stage, join: Callable, data: Any, pools: list[Message]) -> Message:
    registers, right = _fetch(pools, stage.left), _fetch(pools, stage.right)

    def step(registers: Message, inputs: tuple) -> tuple[Message, None]:
        nodes, right, register, partner = inputs

        def choose(inner: Array, outer: Array) -> Array:
            inside = jnp.expand_dims(partner >= 0, range(1, inner.ndim))
            inner, outer = _widened(inner, outer)
            return jnp.where(inside, inner, outer)

        def store(array: Array, new: Array) -> Array:
            new = fit(new, (len(new), *array.shape[1:]))
            return array.at[register].set(new, mode="promise_in_bounds")

        if partner is not None:
            right = jax.tree.map(choose, _take(registers, jnp.maximum(partner, 0)), right)
        return jax.tree.map(store, registers, join(nodes, _take(registers, register), right)), None

    assert stage.register is not None
    steps = stage.register.shape
    data, right = jax.tree.map(lambda x: x.reshape(*steps, *x.shape[1:]), (data, right))
    nodes, first = _take((data, right), 0)
    result = jax.eval_shape(join, nodes, first, first)
    registers = jax.tree.map(
        lambda x, y: _widened(x, jnp.zeros(y.shape, y.dtype))[0], registers, result
    )
    return jax.lax.scan(step, registers, (data, right, stage.register, stage.partner))[0]
