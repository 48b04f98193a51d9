"""What an optimiser knows about the parameters: names, shapes and roles."""

import enum
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from hzlib.errors import HzlibError


class Role(enum.StrEnum):
    """What a parameter is for. It is declared by the model, never guessed from a shape."""

    HIDDEN = "hidden"  # a dense layer's weight between two hidden features
    MATRIX = "matrix"  # a dense layer's weight in an embedding or a head
    BIAS = "bias"  # of the dense layer whose weight is its sibling in the pytree
    OTHER = "other"


class Parameter(NamedTuple):
    """One leaf of the parameters."""

    name: str
    layer: str  # the name of its parent in the pytree
    shape: tuple[int, ...]
    dtype: str
    role: Role


Layout = Mapping[str, Parameter]
Arrays = dict[str, Array]


def path_name(path: Sequence[object]) -> str:
    """A pytree path as `trunk.blocks.0.weight`."""
    return jax.tree_util.keystr(tuple(path), simple=True, separator=".")


def describe(parameters: PyTree, roles: PyTree) -> Layout:
    """The checked leaves of `parameters` by name, in the pytree's order."""
    leaves, structure = jax.tree.flatten_with_path(parameters)
    if not leaves:
        raise HzlibError("The optimiser was given no parameters.")
    if jax.tree.structure(roles) != structure:  # type: ignore[operator]
        raise HzlibError("The roles do not mirror the parameters: give each one a single role.")
    layout = [
        Parameter(path_name(path), path_name(path[:-1]), leaf.shape, leaf.dtype.name, Role(role))
        for (path, leaf), role in zip(leaves, jax.tree.leaves(roles), strict=True)
    ]
    arrays = Counter(id(leaf) for _, leaf in leaves)
    names = Counter(parameter.name for parameter in layout)
    for parameter, (_, leaf) in zip(layout, leaves, strict=True):
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            raise HzlibError(f"{parameter.name} is {parameter.dtype}: parameters must be real.")
        is_matrix = parameter.role in (Role.HIDDEN, Role.MATRIX)
        if is_matrix and leaf.ndim != 2:
            raise HzlibError(f"{parameter.name} has a matrix's role but the shape {leaf.shape}.")
        if names[parameter.name] > 1 or (is_matrix and arrays[id(leaf)] > 1):
            raise HzlibError(f"{parameter.name} is selected twice: list a shared matrix once.")
    return {parameter.name: parameter for parameter in layout}


def by_shape(layout: Layout) -> dict[str, list[Parameter]]:
    """Parameters grouped under names like `64x256`: a group is updated, and compiled, as one."""
    groups: dict[str, list[Parameter]] = {}
    for parameter in layout.values():
        groups.setdefault("x".join(map(str, parameter.shape)), []).append(parameter)
    return groups


def flatten(arrays: Mapping[str, Array], layout: Layout) -> Float[Array, " size"]:
    """The arrays that `layout` names, end to end, in at least float32. Scalars are spread out."""
    pieces = [jnp.broadcast_to(arrays[name], leaf.shape).ravel() for name, leaf in layout.items()]
    flat = jnp.concatenate(pieces) if pieces else jnp.zeros(0, jnp.float32)
    return flat.astype(jnp.promote_types(flat.dtype, jnp.float32))


def unflatten(flat: Float[Array, " padded"], layout: Layout) -> Arrays:
    """Undo `flatten`, dropping any padding."""
    stops = np.cumsum([0] + [math.prod(leaf.shape) for leaf in layout.values()])
    return {
        name: flat[start:stop].reshape(leaf.shape).astype(leaf.dtype)
        for (name, leaf), start, stop in zip(layout.items(), stops, stops[1:], strict=False)
    }
