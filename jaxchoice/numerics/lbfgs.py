"""L-BFGS as a state machine that spends exactly one evaluation a step.

Optax supplies the directions. Its line search cannot pass a warm start from one evaluation to the next, and traces the
objective more than once, which doubles the compile time of an objective like EP. So the Wolfe search is written here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

# (point, warm start) -> ((value, new warm start), gradient). A NaN value rejects the point.
Objective = Callable[[Array, Any], tuple[tuple[Array, Any], Array]]

_DIRECTIONS = optax.scale_by_lbfgs(memory_size=40)
_SUFFICIENT_DECREASE, _CURVATURE = 1e-4, 0.9
_MOST_TRIALS = 20


class Search(NamedTuple):
    """The last accepted point, and the line search from it."""

    point: Array
    value: Array
    slope: Array  # along `direction`
    gain: Array  # an estimate of how far `value` is above the minimum
    warm: Any
    memory: Any
    direction: Array
    step: Array
    bracket: Array  # a step known to be too short, and one known to be too long
    trials: Array
    evaluations: Array

    def converged(self, tolerance: float) -> Array:
        return self.gain <= tolerance

    @property
    def stuck(self) -> Array:
        return (self.trials >= _MOST_TRIALS) | ((self.evaluations > 0) & ~jnp.isfinite(self.value))


def begin(point: Array, warm: Any) -> Search:
    """A search whose first step evaluates `point`."""
    zero, count = jnp.zeros((), point.dtype), jnp.zeros((), jnp.int32)
    bracket, memory = jnp.array([0, jnp.inf], point.dtype), _DIRECTIONS.init(point)
    return Search(point, zero + jnp.inf, zero, zero + jnp.inf, warm, memory, 0 * point, zero, bracket, count, count)


def _stretched(memory: Any, scale: Array) -> Any:
    """The memory in coordinates that are `scale` times these."""
    return memory._replace(
        params=memory.params * scale,
        updates=memory.updates / scale,
        diff_params_memory=memory.diff_params_memory * scale,
        diff_updates_memory=memory.diff_updates_memory / scale,
    )


def advance(objective: Objective, curvature: Callable[[Array], Array], search: Search, longest_move: Any) -> Search:
    """Evaluate the next trial, then accept it or choose another. A first trial stays within `longest_move`.

    `curvature` guesses the diagonal of the Hessian at a point, and the memory corrects that guess.
    """
    point = search.point + search.step * search.direction
    (value, warm), gradient = objective(point, search.warm)
    slope, rise = jnp.sum(gradient * search.direction), value - search.value
    # Near the minimum, rounding hides the decrease in the value, but the slope still shows it (Hager and Zhang 2005).
    noise = 100 * np.finfo(point.dtype).eps * jnp.abs(value) + 1e-6
    descends = (rise <= _SUFFICIENT_DECREASE * search.step * search.slope) | (
        (rise <= noise) & (slope <= -_CURVATURE * search.slope)
    )
    descends &= jnp.isfinite(value + slope)
    accept = descends & (slope >= _CURVATURE * search.slope)

    scale = jnp.sqrt(curvature(point))
    direction, memory = _DIRECTIONS.update(gradient / scale, _stretched(search.memory, scale), point * scale)
    # Optax would shorten the first step, for want of any curvature.
    direction = jnp.where(memory.count == 1, gradient / scale, direction) / scale
    new_slope = -jnp.sum(gradient * direction)
    accepted = Search(
        point=point,
        value=value,
        slope=new_slope,
        # The second term guards against a memory that has not yet seen a flat direction.
        gain=jnp.maximum(jnp.abs(new_slope) / 2, jnp.max((gradient / scale) ** 2, initial=0) / 2),
        warm=warm,
        memory=_stretched(memory, 1 / scale),
        direction=-direction,
        step=1 / jnp.max(jnp.abs(direction) / longest_move.astype(point.dtype), initial=1),
        bracket=jnp.array([0, jnp.inf], point.dtype),
        trials=0 * search.trials,
        evaluations=search.evaluations + 1,
    )

    short, long = jnp.where(descends, search.bracket.at[0].set(search.step), search.bracket.at[1].set(search.step))
    secant = jnp.nan_to_num(search.step * search.slope / (search.slope - slope))
    inside = jnp.clip(secant, short + (long - short) / 5, long - (long - short) / 3)
    retry = search._replace(
        step=jnp.where(jnp.isfinite(long), inside, 4 * search.step),
        bracket=jnp.stack([short, long]),
        trials=search.trials + 1,
        evaluations=search.evaluations + 1,
    )
    return jax.tree.map(lambda yes, no: jnp.where(accept, yes, no), accepted, retry)
