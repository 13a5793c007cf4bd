"""LAPACK's factorisations, for stacks of matrices and under `vmap`, without its deadlock.

On a CPU, jaxlib 0.10 hands the parts of a large batch to XLA's thread pool, and waits. Once as many such calls run as
there are threads, two on a small laptop, they wait for ever. So there the matrices go one at a time.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxchoice.numerics.arrays import diagonal, dot, float_dtype, symmetric

Results = Sequence[Array]


def _stackable(function: Callable[..., Results], change: Callable[..., Results]) -> Primitive:
    """A `function` of single matrices, for stacks of one shape. `change(results, matrices, tangents)` is its JVP.

    `custom_vmap` would be shorter, but has no second derivatives inside a scan.
    """

    def at_once(*stacks: Array) -> Results:
        return function(*stacks) if stacks[0].ndim == 2 else jax.vmap(at_once)(*stacks)

    def in_turn(*stacks: Array) -> Results:
        return function(*stacks) if stacks[0].ndim == 2 else lax.map(lambda rows: in_turn(*rows), stacks)

    def batched(stacks: Results, axes: Sequence[int | None]) -> tuple[Results, list[int]]:
        results = primitive.bind(*jax.vmap(lambda *rows: rows, tuple(axes))(*stacks))
        return results, [0] * len(results)

    def differentiated(stacks: Results, tangents: Sequence[Any]) -> tuple[Results, Results]:
        results = primitive.bind(*stacks)
        return results, change(results, stacks, [ad.instantiate_zeros(tangent) for tangent in tangents])

    primitive = Primitive(function.__name__)
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *stacks: jax.make_jaxpr(at_once)(*stacks).out_avals)
    primitive.def_impl(jax.disable_jit(False)(jax.jit(primitive.bind)))
    mlir.register_lowering(primitive, mlir.lower_fun(at_once))
    mlir.register_lowering(primitive, mlir.lower_fun(in_turn), platform="cpu")
    batching.primitive_batchers[primitive], ad.primitive_jvps[primitive] = batched, differentiated
    return primitive


def _solve(a: Array, b: Array) -> Results:
    lu, pivots, order = lax.linalg.lu(a)
    half = lax.linalg.triangular_solve(lu, b[order], left_side=True, lower=True, unit_diagonal=True)
    flips = jnp.sum((diagonal(lu) < 0) ^ (pivots != jnp.arange(len(a))))
    sign = (1 - 2 * (flips % 2)).astype(a.dtype)
    return lax.linalg.triangular_solve(lu, half, left_side=True), jnp.log(jnp.abs(diagonal(lu))).sum(), sign


def _solve_change(results: Results, matrices: Results, tangents: Results) -> Results:
    (x, _, sign), inverted, (da, db) = results, inverse(matrices[0]), tangents
    return dot(inverted, db - dot(da, x)), (inverted.mT * da).sum((-2, -1)), jnp.zeros_like(sign)


def _cholesky(a: Array) -> Results:
    return (jnp.linalg.cholesky(a),)


def _cholesky_change(results: Results, _: Results, tangents: Results) -> Results:
    whitening = inverse(results[0])
    white = dot(dot(whitening, symmetric(tangents[0])), whitening.mT)
    return (jnp.tril(dot(results[0], jnp.tril(white) - white * eye_like(white) / 2)),)


_SOLVE, _CHOLESKY = _stackable(_solve, _solve_change), _stackable(_cholesky, _cholesky_change)


def eye_like(a: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(a.shape[-1], dtype=a.dtype), a.shape)


def solve(a: Array, b: Array) -> Results:
    """`a⁻¹ b` for matrices `b`, the log of the size of `a`'s determinant, and its sign."""
    return _SOLVE.bind(*map(partial(jnp.asarray, dtype=float_dtype(a, b)), (a, b)))


def inverse(a: Array) -> Array:
    return solve(a, eye_like(a))[0]


def cholesky(a: Array) -> Array:
    """The lower factor, or NaN."""
    return _CHOLESKY.bind(jnp.asarray(a))[0]
