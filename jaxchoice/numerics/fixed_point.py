"""Fixed-point iteration that damps itself only when it oscillates, and implicit derivatives of its result."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

_SMALLEST_DAMPING = 1e-4


class _Loop(NamedTuple):
    state: Any
    residual: Any
    size: Array
    damping: Array
    ceiling: Array
    turns: Array


class Iterate(NamedTuple):
    state: Any
    turns: Array
    converged: Array


class _Change(NamedTuple):
    inputs: Any
    state: Any
    outputs: Any


def _corner(array: Array) -> Array:
    return array[(0,) * array.ndim]


def _largest(tree: Any) -> Array:
    return jax.tree.reduce(jnp.maximum, jax.tree.map(lambda leaf: jnp.max(jnp.abs(leaf)), tree))


def _inner(first: Any, second: Any) -> Array:
    return jax.tree.reduce(jnp.add, jax.tree.map(lambda a, b: jnp.sum(a * b), first, second))


def iterate(
    update: Callable[[Any, Array, Array], tuple[Any, Any]],
    start: Any,
    like: Any,
    tolerance: float,
    limit: int,
    primed: bool = True,
) -> Iterate:
    """Repeat `state, move = update(state, damping, turns)` until an undamped move would be within `tolerance`.

    `move` is a tree shaped `like`, in the units of `tolerance`. A NaN ends the loop, unconverged. Unless `primed`,
    a turn numbered -1 comes first, to complete the state, and its move does not count.
    """

    def advance(loop: _Loop) -> _Loop:
        state, move = update(loop.state, loop.damping, loop.turns)
        residual = jax.tree.map(lambda leaf: jnp.where(loop.turns < 0, 0, leaf / loop.damping), move)
        # Along the last direction the residual shrinks by `ratio`. Dividing the damping by `1 - ratio` would zero it.
        norm = _inner(loop.residual, loop.residual)
        ratio = _inner(residual, loop.residual) / jnp.where(norm > 0, norm, 1)
        settled = loop.turns > 1
        # Each overshoot lowers the ceiling for good. Otherwise the damping would recover, and the cycle repeat.
        ceiling = jnp.where(settled & (ratio < -1), jnp.maximum(0.7 * loop.ceiling, 0.1), loop.ceiling)
        adapted = jnp.clip(loop.damping / jnp.maximum(1 - ratio, 0.5), _SMALLEST_DAMPING, ceiling)
        damping = jnp.where(settled & ((ratio < -0.3) | (loop.damping < 1)), adapted, loop.damping)
        size = jnp.where(jnp.isnan(ratio), jnp.nan, _largest(residual))
        return _Loop(state, residual, jnp.where(loop.turns < 0, jnp.inf, size), damping, ceiling, loop.turns + 1)

    # Constants would all be ready to fill at once, and XLA would wake a second thread for them.
    still = jax.tree.map(lambda leaf: 0 * leaf, like)
    one = 1 + _corner(jax.tree.leaves(still)[0])
    unknown = jnp.inf + one  # XLA may multiply a product out, to NaN
    first = _Loop(start, still, unknown, one, one, jnp.array(0 if primed else -1, jnp.int32))
    last = lax.while_loop(lambda loop: (loop.size > tolerance) & (loop.turns < limit), advance, first)
    return Iterate(last.state, last.turns, last.size <= tolerance)


def _entangled(change: _Change) -> _Change:
    """With every part depending on all: JAX cannot transpose a solve whose right-hand side is partly constant.

    One flat vector would do too, but sharded parts would have to be gathered into it.
    """
    zero = 0 * sum(map(_corner, jax.tree.leaves(change)))
    return jax.tree.map(lambda leaf: leaf + zero, change)


def _solve_linear(apply: Callable[[_Change], _Change], target: _Change, tolerance: float, limit: int) -> _Change:
    def refine(guess: _Change, damping: Array, _: Array) -> tuple[_Change, Any]:
        move = jax.tree.map(lambda wanted, got: damping * (wanted - got), target, apply(guess))
        guess = jax.tree.map(jnp.add, guess, move)
        scale = _largest(guess.state)
        return guess, jax.tree.map(lambda leaf: leaf / jnp.where(scale > 0, scale, 1), move.state)

    result = iterate(refine, target, target.state, tolerance, limit)
    return jax.tree.map(lambda leaf: jnp.where(result.converged, leaf, jnp.nan), result.state)


def implicit(
    update: Callable[[Any, Any], tuple[Any, Any]], inputs: Any, solution: tuple[Any, Any], tolerance: float, limit: int
) -> tuple[Any, Any]:
    """Return `solution`, a `(state, outputs)` that equals `update(inputs, state)`, with its derivatives in `inputs`.

    `update` runs only when they are due. They solve a linear fixed-point problem, and are NaN if that fails.
    """
    leaves, structure = jax.tree.flatten(inputs)

    @jax.custom_jvp
    def known(leaves: list[Any], solution: Any) -> Any:
        return solution

    @partial(known.defjvp, symbolic_zeros=True)
    def known_jvp(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
        leaves, solution = primals[0], known(*primals)
        changes = {index: change for index, change in enumerate(tangents[0]) if not isinstance(change, SymbolicZero)}

        def moved(moving: dict[int, Array], state: Any) -> Any:
            merged = [moving.get(index, leaf) for index, leaf in enumerate(leaves)]
            return update(jax.tree.unflatten(structure, merged), state)

        linear = jax.linearize(moved, {index: leaves[index] for index in changes}, solution[0])[1]

        # With the inputs' changes among the unknowns, the linearised update is compiled only once.
        def apply(change: _Change) -> _Change:
            change = _entangled(change)
            rest = jax.tree.map(jnp.subtract, change[1:], linear(change.inputs, change.state))
            return _entangled(_Change(change.inputs, *rest))

        target = _entangled(_Change(changes, *jax.tree.map(jnp.zeros_like, solution)))
        solve = partial(_solve_linear, tolerance=tolerance, limit=limit)
        return solution, _entangled(lax.custom_linear_solve(apply, target, solve, solve))[1:]

    return known(leaves, solution)
