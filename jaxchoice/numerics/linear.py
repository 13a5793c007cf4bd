"""LAPACK's factorisations, for stacks of matrices and under `vmap`, without its deadlock.

On a CPU, jaxlib 0.10 hands the parts of a large batch to XLA's thread pool, and waits. Once as many such calls run as
there are threads, two on a small laptop, they wait for ever. So there the matrices go one at a time.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxchoice.numerics.arrays import diagonal, dot, symmetric


def _in_turn(function: Callable[..., Any]) -> Callable[..., Any]:
    """Extend a `function` of single matrices to stacks of them, all with the same leading axes."""
    single = custom_vmap(function)

    @single.def_vmap
    def batched(size: int, mapped: list[bool], *matrices: Array) -> tuple[Any, Any]:
        stacks = [x if has else jnp.broadcast_to(x, (size, *x.shape)) for x, has in zip(matrices, mapped, strict=True)]
        result = lax.platform_dependent(
            *stacks, cpu=lambda *stacks: lax.map(lambda one: single(*one), stacks), default=jax.vmap(function)
        )
        return result, jax.tree.map(lambda _: True, result)

    def stacked(*matrices: Array) -> Any:
        return single(*matrices) if matrices[0].ndim == 2 else jax.vmap(stacked)(*matrices)

    return jax.jit(stacked)


def _eye_like(a: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(a.shape[-1], dtype=a.dtype), a.shape)


@jax.custom_jvp
@_in_turn
def solve(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """`a⁻¹ b` for a matrix `b`, the log of the size of `a`'s determinant, and its sign."""
    lu, pivots, order = lax.linalg.lu(a)
    half = lax.linalg.triangular_solve(lu, b[order], left_side=True, lower=True, unit_diagonal=True)
    flips = jnp.sum((diagonal(lu) < 0) ^ (pivots != jnp.arange(len(a))))
    sign = (1 - 2 * (flips % 2)).astype(a.dtype)
    return lax.linalg.triangular_solve(lu, half, left_side=True), jnp.log(jnp.abs(diagonal(lu))).sum(), sign


def inverse(a: Array) -> Array:
    return solve(a, _eye_like(a))[0]


@solve.defjvp
def _solve_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Any, Any]:
    (x, log_det, sign), inverted, (da, db) = solve(*primals), inverse(primals[0]), tangents
    return (x, log_det, sign), (dot(inverted, db - dot(da, x)), (inverted.mT * da).sum((-2, -1)), jnp.zeros_like(sign))


@jax.custom_jvp
@_in_turn
def cholesky(a: Array) -> Array:
    """The lower factor, or NaN."""
    return jnp.linalg.cholesky(a)


@cholesky.defjvp
def _cholesky_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    factor = cholesky(*primals)
    whitening = inverse(factor)
    white = dot(dot(whitening, symmetric(tangents[0])), whitening.mT)
    return factor, jnp.tril(dot(factor, jnp.tril(white) - white * _eye_like(white) / 2))
