"""Many small matrices, with the batch on the last axes: there XLA fuses written-out products and vectorises them."""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.numerics import linear
from jaxchoice.numerics.arrays import dot

UNROLLED = 8
_MOST_TERMS = 12  # in a product that is written out
_MOST_ELIMINATED = 16  # up to about this size, a LAPACK call is mostly overhead


def merge_batch(tree: Any) -> Any:
    """From `[K, ..., B]` to `[..., K * B]`."""
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1), tree)


def split_batch(tree: Any, count: int) -> Any:
    """From `[..., count * B]` to `[count, ..., B]`."""
    return jax.tree.map(lambda x: jnp.moveaxis(x.reshape(*x.shape[:-1], count, -1), -2, 0), tree)


def stored(x: Array) -> Array:
    """`x`, computed once.

    XLA's CPU backend fuses a chain of cheap operations into each reader, so nested products would be recomputed
    dozens of times. It ignores barriers, but it does not repeat a division, here by a 1 that it cannot see.
    """
    return x / (0 * jax.lax.stop_gradient(x) + 1)


def matmul(a: Array, b: Array) -> Array:
    """`[i, k, ...]` times `[k, j, ...]`."""
    return matvec(a[:, :, None], b)


@jax.jit
def matvec(a: Array, x: Array) -> Array:
    """`[i, k, ...]` times `[k, ...]`."""
    if len(x) > 3 and a.ndim == 2 and x.ndim == 1:
        return dot(a, x)
    if len(x) > _MOST_TERMS:
        return (a * x).sum(1)
    return stored(reduce(jnp.add, (a[:, k] * x[k] for k in range(len(x)))))


def inner(x: Array, y: Array) -> Array:
    """The sum of `x * y` over the first axis."""
    return matvec(x[None], y)[0]


def total(x: Array, weights: np.ndarray | None = None) -> Array:
    """The weighted sum over the first axis, as a product: XLA's CPU reductions leave what feeds them unvectorised."""
    row = jnp.ones(len(x), x.dtype) if weights is None else weights.astype(x.dtype)
    return dot(row[None], x.reshape(len(x), -1)).reshape(x.shape[1:])


def added(x: Array) -> Array:
    """`total`, written out for a short axis so that it fuses with its neighbours."""
    return reduce(jnp.add, x) if len(x) <= UNROLLED else total(x)


def outer(x: Array, y: Array) -> Array:
    return x[:, None] * y[None]


def symmetric(a: Array) -> Array:
    return (a + a.swapaxes(0, 1)) / 2


def diagonal(a: Array) -> Array:
    return jax.lax.slice_in_dim(a.reshape(len(a) ** 2, *a.shape[2:]), 0, None, len(a) + 1)


def eye_like(a: Array) -> Array:
    return jnp.eye(len(a), dtype=a.dtype).reshape(a.shape[:2] + (1,) * (a.ndim - 2))


def take(a: Array, *indices: np.ndarray) -> Array:
    """`a[*indices]` for constant indices. Unlike a stack of slices, it fuses into its readers."""
    flat = np.ravel_multi_index(np.broadcast_arrays(*indices), a.shape[: len(indices)])
    return a.reshape(-1, *a.shape[len(indices) :]).at[flat].get(mode="promise_in_bounds", wrap_negative_indices=False)


@jax.custom_jvp
@jax.jit
def inverse(a: Array) -> tuple[Array, Array]:
    """The inverse and the log determinant, which is NaN where the determinant is negative."""
    size = len(a)
    if size > 3:
        stacked = jnp.moveaxis(a, (0, 1), (-2, -1))
        inverted, log_det, sign = linear.solve(stacked, linear.eye_like(stacked))
        return jnp.moveaxis(inverted, (-2, -1), (0, 1)), log_det + jnp.log(sign)
    if size == 1:
        return 1 / a, jnp.log(a[0, 0])
    column, row = np.indices((size, size))

    def shifted(down: int, right: int) -> Array:
        return take(a, (row + down) % size, (column + right) % size)

    if size == 2:
        adjugate = shifted(1, 1) * (2 * eye_like(a) - 1)
    else:
        adjugate = stored(shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1))
    det = inner(a[0], adjugate[:, 0])
    return adjugate / det, jnp.log(det)


@inverse.defjvp
def _inverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    inverted, log_det = inverse(*primals)
    # Reductions, because `matmul` is not linear to JAX.
    relative = (inverted[:, :, None] * tangents[0]).sum(1)
    return (inverted, log_det), (-(relative[:, :, None] * inverted).sum(1), diagonal(relative).sum(0))


def solve(a: Array, x: Array, pivoting: bool) -> Array:
    """For one matrix `[d, d]` and one vector. A definite matrix, even times a diagonal one, needs no `pivoting`."""
    if len(a) <= 3:
        return matvec(inverse(a)[0], x)
    if pivoting or len(a) > _MOST_ELIMINATED:
        return linear.solve(a, x[:, None])[0][:, 0]

    def eliminate(k: Array, rows: Array) -> Array:
        pivot = rows[k] / rows[k, k]
        return jnp.where(jnp.arange(len(a))[:, None] == k, pivot, rows - stored(rows[:, k, None]) * pivot)

    return jax.lax.fori_loop(0, len(a), eliminate, jnp.column_stack([a, x]))[:, -1]


def cholesky(a: Array) -> Array:
    """The lower factor, written out, for up to three dimensions."""
    columns, below = [], jnp.arange(len(a)).reshape(-1, *(1,) * (a.ndim - 2))
    for k in range(len(a)):
        columns.append(jnp.where(below >= k, a[k] / jnp.sqrt(a[k, k]), 0))
        a = a - outer(columns[k], columns[k])
    return jnp.stack(columns, 1)
