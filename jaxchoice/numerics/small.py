"""Many small matrices, with the batch on the last axes: there XLA fuses written-out products and vectorises them."""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.numerics.arrays import dot

UNROLLED = 8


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


def matvec(a: Array, x: Array) -> Array:
    """`[i, k, ...]` times `[k, ...]`."""
    if len(x) > 3:
        return (a * x).sum(1)
    return stored(reduce(jnp.add, (a[:, k] * x[k] for k in range(len(x)))))


def inner(x: Array, y: Array) -> Array:
    """The sum of `x * y` over the first axis."""
    return matvec(x[None], y)[0]


def total(x: Array) -> Array:
    """The sum over the first axis, as a product: XLA's CPU reductions would run what feeds them unvectorised."""
    return dot(jnp.ones((1, len(x)), x.dtype), x.reshape(len(x), -1)).reshape(x.shape[1:])


def added(x: Array) -> Array:
    """`total`, written out for a short axis so that it fuses with its neighbours."""
    return reduce(jnp.add, x) if len(x) <= UNROLLED else total(x)


def outer(x: Array, y: Array) -> Array:
    return x[:, None] * y[None]


def symmetric(a: Array) -> Array:
    return (a + a.swapaxes(0, 1)) / 2


def diagonal(a: Array) -> Array:
    return jnp.stack([a[i, i] for i in range(len(a))])


def eye_like(a: Array) -> Array:
    return jnp.eye(len(a), dtype=a.dtype).reshape(a.shape[:2] + (1,) * (a.ndim - 2))


def inverse(a: Array) -> tuple[Array, Array]:
    """The inverse and the log determinant, which is NaN where the determinant is negative."""
    size = len(a)
    if size > 3:
        stacked = jnp.moveaxis(a, (0, 1), (-2, -1))
        sign, log_det = jnp.linalg.slogdet(stacked)
        return jnp.moveaxis(jnp.linalg.inv(stacked), (-2, -1), (0, 1)), log_det + jnp.log(sign)

    def cofactor(i: int, j: int) -> Array:
        if size == 1:
            return jnp.ones_like(a[0, 0])
        if size == 2:
            return (-1) ** (i + j) * a[1 - i, 1 - j]
        r, s, u, v = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
        return a[r, u] * a[s, v] - a[r, v] * a[s, u]

    adjugate = jnp.stack([jnp.stack([cofactor(j, i) for j in range(size)]) for i in range(size)])
    det = inner(a[0], adjugate[:, 0])
    return adjugate / det, jnp.log(det)
