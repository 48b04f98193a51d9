"""Complex products, arranged in the way that XLA runs fastest.

Vectors keep their walkers on the last axis. Short sums over such arrays become fused vector loops.
Long ones go through real matrix products, which run three times as fast as complex ones on a CPU.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Inexact

# The longest sum that the compiler still unrolls and vectorises.
_SHORT = 8
# From this many entries on, a real product saves more time than it takes to compile.
_LARGE_MATRIX = 512


def matmul(
    x: Inexact[Array, "*batch rows inner"], y: Inexact[Array, "*batch inner columns"]
) -> Inexact[Array, "*batch rows columns"]:
    """x @ y at full precision, for any mix of real and complex factors."""
    if x.shape[-2] * x.shape[-1] < _LARGE_MATRIX or not (
        jnp.iscomplexobj(x) or jnp.iscomplexobj(y)
    ):
        return _dot(x, y)
    if not jnp.iscomplexobj(x):
        return jax.lax.complex(_dot(x, y.real), _dot(x, y.imag))
    if not jnp.iscomplexobj(y):
        return jax.lax.complex(_dot(x.real, y), _dot(x.imag, y))
    parts = _dot(_real_form(x), jnp.concatenate([y.real, y.imag], -2))
    return jax.lax.complex(*jnp.split(parts, 2, -2))


def fit(array: Array, shape: tuple[int, ...]) -> Array:
    """The array cropped, or padded with zeros, at the end of each axis."""
    if array.shape == shape:
        return array
    change = [(0, new - old, 0) for new, old in zip(shape, array.shape, strict=True)]
    return jax.lax.pad(array, jnp.zeros((), array.dtype), change)


def merge(
    tensor: Inexact[Array, "nodes a b out"],
    many: Complex[Array, "nodes k a walkers"],
    one: Complex[Array, "nodes b walkers"],
) -> Complex[Array, "nodes k out walkers"]:
    """u[k, o] = Σ_ab T[a, b, o] many[k, a] one[b], for each walker.

    One leg is summed by a matrix product that all walkers share, the other walker by walker.
    Derivatives are in reverse mode only.
    """
    nodes, a, b, out = tensor.shape
    k = many.shape[1]
    if k == 1 and a > b:
        return merge(tensor.swapaxes(1, 2), one[:, None], many[:, 0])
    if k == 1 and a <= _SHORT and b < out:
        return merge_pairs(tensor, many, one[:, None])[:, None]
    if a > _SHORT and b <= _SHORT // 2:
        # Summing the thin leg first would leave each walker with a large matrix of its own.
        vectors = many.swapaxes(1, 2).reshape(nodes, a, -1)
        half = matmul(tensor.reshape(nodes, a, -1).mT, vectors).reshape(nodes, b, out, k, -1)
        return (half * one[:, :, None, None]).sum(1).swapaxes(1, 2)
    if a <= _SHORT:
        half = matmul(tensor.swapaxes(2, 3).reshape(nodes, -1, b), one)
        return (half.reshape(nodes, 1, a, out, -1) * many[:, :, :, None]).sum(2)
    return (_merge_one if k == 1 else _merge_thick)(tensor, many, one)


def merge_pairs(
    tensor: Inexact[Array, "nodes a b out"],
    left: Complex[Array, "nodes k a walkers"],
    right: Complex[Array, "nodes k b walkers"],
) -> Complex[Array, "nodes out walkers"]:
    """u[o] = Σ_k Σ_ab T[a, b, o] left[k, a] right[k, b], for each walker."""
    nodes, a, b, out = tensor.shape
    matrix = tensor.reshape(nodes, a * b, out)
    if left.shape[1] <= _SHORT and min(a, b) <= _SHORT:
        pairs = (left[:, :, :, None] * right[:, :, None]).sum(1)
        return matmul(matrix.mT, pairs.reshape(nodes, a * b, -1))
    columns = jnp.moveaxis(jnp.concatenate([right.real, right.imag], 1), 3, 1)
    pairs = _dot(_real_form(left.transpose(0, 3, 2, 1)), columns)
    if jnp.iscomplexobj(tensor):
        parts = _dot(pairs.reshape(nodes, -1, 2 * a * b), _real_form(matrix.conj()))
    else:
        parts = _dot(pairs.reshape(nodes, -1, a * b), matrix).reshape(nodes, -1, 2 * out)
    return jax.lax.complex(*jnp.split(parts, 2, 2)).mT


def _merge_thick(tensor: Array, many: Array, one: Array) -> Array:
    return _applied(_walker_matrices(tensor, one), many)


def _merge_thick_backward(inputs: tuple[Array, ...], cotangent: Array) -> tuple[Array, ...]:
    """For k = 1. One product with T serves both children, and only the children were stored.

    Left alone, JAX would keep each walker's a × out matrix at every node.
    """
    tensor, many, one = inputs
    nodes, a, b, _ = tensor.shape
    matrices = _walker_matrices(tensor.swapaxes(2, 3), cotangent[:, 0])
    upper, lower = jnp.split(_dot(matrices, jnp.stack([one.real.mT, one.imag.mT], 3)), 2, 2)
    by_many = jax.lax.complex(upper[..., 0] - lower[..., 1], upper[..., 1] + lower[..., 0])
    pairs = (many[:, 0, :, None] * one[:, None]).reshape(nodes, a * b, -1)
    by_tensor = matmul(pairs, cotangent[:, 0].mT).reshape(tensor.shape)
    return (
        by_tensor if jnp.iscomplexobj(tensor) else by_tensor.real,
        by_many.mT[:, None],
        _applied(matrices, many)[:, 0],
    )


_merge_one = jax.custom_vjp(_merge_thick)
_merge_one.defvjp(lambda *inputs: (_merge_thick(*inputs), inputs), _merge_thick_backward)


def _walker_matrices(
    tensor: Inexact[Array, "nodes a b out"], one: Complex[Array, "nodes b walkers"]
) -> Float[Array, "nodes walkers 2*a out"]:
    """The real and the imaginary part of T(·, one).

    Walkers go first here, so that this large intermediate is never transposed or copied.
    """
    nodes, a, b, out = tensor.shape
    matrix = tensor.swapaxes(1, 2).reshape(nodes, b, -1)
    rows = jnp.concatenate([one.real, one.imag], 1).mT
    if jnp.iscomplexobj(tensor):
        return _dot(rows, _real_form(matrix.conj())).reshape(nodes, -1, 2 * a, out)
    return _dot(rows.reshape(nodes, -1, b), matrix).reshape(nodes, -1, 2 * a, out)


def _applied(
    matrices: Float[Array, "nodes walkers 2*a out"], many: Complex[Array, "nodes k a walkers"]
) -> Complex[Array, "nodes k out walkers"]:
    parts = _dot(_real_form(jnp.moveaxis(many, 3, 1)), matrices)
    return jnp.moveaxis(jax.lax.complex(*jnp.split(parts, 2, 2)), 1, 3)


def _dot(x: Array, y: Array) -> Array:
    return jnp.matmul(x, y, precision=jax.lax.Precision.HIGHEST)


def _real_form(x: Complex[Array, "*batch m n"]) -> Float[Array, "*batch 2*m 2*n"]:
    """[[Re, −Im], [Im, Re]], which multiplies as x does."""
    upper, lower = jnp.concatenate([x.real, -x.imag], -1), jnp.concatenate([x.imag, x.real], -1)
    return jnp.concatenate([upper, lower], -2)
