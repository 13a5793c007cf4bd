"""Fixed-point iteration that damps itself only when it oscillates, and implicit derivatives of its result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

_SMALLEST_DAMPING = 1e-4


class _Loop(NamedTuple):
    state: Any
    residual: Array
    size: Array
    damping: Array
    ceiling: Array
    turns: Array


class Iterate(NamedTuple):
    state: Any
    turns: Array
    converged: Array


def iterate(
    update: Callable[[Any, Array, Array], tuple[Any, Array]], start: Any, like: Array, tolerance: float, limit: int
) -> Iterate:
    """Repeat `state, move = update(state, damping, turns)` until an undamped move would be within `tolerance`.

    `move` is a vector shaped `like`, in the units of `tolerance`. A NaN ends the loop, unconverged.
    """

    def advance(loop: _Loop) -> _Loop:
        state, move = update(loop.state, loop.damping, loop.turns)
        residual = move / loop.damping
        # Along the last direction the residual shrinks by `ratio`. Dividing the damping by `1 - ratio` would zero it.
        norm = jnp.sum(loop.residual**2)
        ratio = jnp.sum(residual * loop.residual) / jnp.where(norm > 0, norm, 1)
        settled = loop.turns > 1
        # Each overshoot lowers the ceiling for good. Otherwise the damping would recover, and the cycle repeat.
        ceiling = jnp.where(settled & (ratio < -1), jnp.maximum(0.7 * loop.ceiling, 0.1), loop.ceiling)
        adapted = jnp.clip(loop.damping / jnp.maximum(1 - ratio, 0.5), _SMALLEST_DAMPING, ceiling)
        damping = jnp.where(settled & ((ratio < -0.3) | (loop.damping < 1)), adapted, loop.damping)
        size = jnp.where(jnp.isnan(ratio), jnp.nan, jnp.max(jnp.abs(residual)))
        return _Loop(state, residual, size, damping, ceiling, loop.turns + 1)

    one = jnp.ones((), like.dtype)
    first = _Loop(start, jnp.zeros_like(like), jnp.inf * one, one, one, jnp.zeros((), jnp.int32))
    last = lax.while_loop(lambda loop: (loop.size > tolerance) & (loop.turns < limit), advance, first)
    return Iterate(last.state, last.turns, last.size <= tolerance)


def implicit(update: Callable[[Any], Any], solution: Any, tolerance: float, limit: int) -> Any:
    """Return `solution = update(solution)` with its derivatives in what `update` closes over.

    They solve a linear fixed-point problem, and are NaN if that does not converge.
    """
    flat, unflatten = ravel_pytree(solution)

    def solve_linear(apply: Callable[[Array], Array], target: Array) -> Array:
        def refine(guess: Array, damping: Array, _: Array) -> tuple[Array, Array]:
            move = damping * (target - apply(guess))
            scale = jnp.max(jnp.abs(guess + move))
            return guess + move, move / jnp.where(scale > 0, scale, 1)

        result = iterate(refine, target, target, tolerance, limit)
        return jnp.where(result.converged, result.state, jnp.nan)

    def tangent_solve(linear: Callable[[Array], Array], target: Array) -> Array:
        return lax.custom_linear_solve(linear, target, solve_linear, solve_linear)

    def residual(point: Array) -> Array:
        return point - ravel_pytree(update(unflatten(point)))[0]

    return unflatten(lax.custom_root(residual, flat, lambda _, point: point, tangent_solve))


def with_derivatives_of(function: Callable[[Any, Any], Any], inputs: Any, constants: Any, value: Any) -> Any:
    """Return `value`, which equals `function(inputs, constants)`, and run `function` only when derivatives are due."""

    @jax.custom_jvp
    def known(inputs: Any, constants: Any, value: Any) -> Any:
        return value

    @known.defjvp
    def known_jvp(primals: tuple[Any, Any, Any], tangents: tuple[Any, Any, Any]) -> tuple[Any, Any]:
        return known(*primals), jax.jvp(lambda x: function(x, primals[1]), primals[:1], tangents[:1])[1]

    return known(inputs, constants, value)
