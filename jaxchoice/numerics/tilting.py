"""The minimax tilt and the order of the inequalities, with which `sequential` is accurate in any tail.

With `z = mean + L x`, each `x[k]` in turn is drawn above the bound that the earlier ones leave, from a normal shifted
by `tilt[k]`. The tilt is the saddle point of the log weight (Botev 2017), which keeps the weights nearly equal however
small the probability is.

`levels` extends this to order constraints with ties: `z[k]` must exceed every entry of level `levels[k] - 1`. Level 0
is unconstrained, and includes the constant zero. Levels rise along `z`; negative ones come last and are ignored.
"""

from collections.abc import Callable
from itertools import permutations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp

from jaxchoice.numerics import linear, small
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.normal import CERTAIN, hazard, log_cdf

_NEWTON_STEPS = 60


def _newton_root(
    residual: Callable[[Array], Array], start: Array, jacobian: Callable[[Array], Array] | None = None
) -> Array:
    """A root by Newton's method, with implicit derivatives.

    A residual with a known `jacobian` is taken to be benign. For any other, steps that raise it are halved.
    """
    tolerance = np.finfo(start.dtype).eps ** 0.45

    def solve(function: Callable[[Array], Array], start: Array) -> Array:
        def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            point, _, count = state
            step = small.solve((jacobian or jax.jacfwd(function))(point), function(point), pivoting=jacobian is None)
            size = jnp.max(jnp.abs(step) / (1 + jnp.abs(point)))
            if jacobian is None:
                trials = point - 0.5 ** jnp.arange(8, dtype=point.dtype)[:, None] * step
                return trials[jnp.argmin(jnp.sum(jax.vmap(function)(trials) ** 2, 1))], size, count + 1
            return point - step, size, count + 1

        state = start, jnp.array(jnp.inf, start.dtype), jnp.array(0)
        return lax.while_loop(lambda s: (s[1] > tolerance) & (s[2] < _NEWTON_STEPS), improve, state)[0]

    return lax.custom_root(residual, start, solve, lambda tangent, y: dot(linear.inverse(jax.jacfwd(tangent)(y)), y))


def _orthant_saddle(mean: Array, chol: Array) -> tuple[Array, Array]:
    """The tilt, and the `d` tilted margins at the saddle point, which determine it."""
    scale, eye = small.diagonal(chol), small.eye_like(chol)
    coupling, start = chol / scale[:, None] * (1 - eye), mean / scale
    feedback = coupling + coupling.T + dot(coupling, coupling.T)
    margin = _newton_root(
        lambda margin: margin - start - small.matvec(feedback, hazard(margin)[0]),
        lax.stop_gradient(start),
        lambda margin: eye + feedback * hazard(margin)[1],
    )
    return small.matvec(coupling.T, hazard(margin)[0]), margin


def tilt_and_bound(mean: Array, chol: Array) -> tuple[Array, Array, Array]:
    """An orthant's tilt, the largest log weight that it can give, and how hard each inequality binds."""
    tilt, margin = _orthant_saddle(mean, chol)
    rate = hazard(margin)[0]
    return tilt, jnp.sum(log_cdf(margin) - tilt * (tilt / 2 + rate)), rate / jnp.diagonal(chol)


def _tied_tilt(mean: Array, chol: Array, levels: Array) -> Array:
    """The saddle point, with a soft maximum for the largest of a tie. Any tilt leaves the estimate unbiased."""
    scale, bounded = jnp.diagonal(chol), levels > 0
    rivals = (jnp.append(0, levels) == levels[:, None] - 1) | ~bounded[:, None]
    softness = scale / 2

    def log_weight(point: Array) -> Array:
        x, tilt = jnp.split(point, 2)
        z = mean + dot(chol, x)
        floor = softness * logsumexp(jnp.where(rivals, jnp.append(0, z) / softness[:, None], -jnp.inf), axis=1)
        margin = jnp.where(bounded, (z - floor) / scale - x + tilt, CERTAIN)
        return jnp.sum(log_cdf(margin) + tilt * (tilt / 2 - x))

    return jnp.split(_newton_root(jax.grad(log_weight), jnp.zeros(2 * len(mean), mean.dtype)), 2)[1]


def _hardest_first(mean: Array, cov: Array) -> Array:
    """The order that takes the least likely inequality next, given the expected values of those before it."""

    def take(state: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], Array]:
        mean, cov, taken = state
        sd = jnp.sqrt(jnp.where(taken, 1, jnp.diagonal(cov)))
        index = jnp.argmin(jnp.where(taken, jnp.inf, mean / sd))
        column = cov[index] / sd[index]
        mean += column * hazard(mean[index] / sd[index])[0]
        return (mean, cov - jnp.outer(column, column), taken | (jnp.arange(len(mean)) == index)), index

    return lax.scan(take, (mean, cov, jnp.zeros(len(mean), bool)), length=len(mean))[1]


def best_order(mean: Array, cov: Array) -> Array:
    """Of some promising orders of the inequalities, the one whose largest weight is least.

    A bad order leaves a binding inequality until it is nearly determined, which makes the integrand a narrow ridge.
    """
    mean, cov = lax.stop_gradient((mean, cov))

    def assess(order: Array) -> tuple[Array, Array]:
        _, bound, pressure = tilt_and_bound(mean[order], linear.cholesky(cov[order][:, order]))
        return bound, pressure * jnp.sqrt(jnp.diagonal(cov)[order])

    def most_binding_first(order: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        bound, pressure = assess(order)
        return order[jnp.argsort(-pressure)], (order, bound)

    if len(mean) <= 4:
        orders = jnp.array(list(permutations(range(len(mean)))))
        bounds = jax.vmap(assess)(orders)[0]
    else:
        orders, bounds = lax.scan(most_binding_first, _hardest_first(mean, cov), length=2)[1]
    return orders[jnp.nanargmin(bounds)]


def find_tilt(mean: Array, chol: Array, levels: Array | None = None) -> Array:
    return _orthant_saddle(mean, chol)[0] if levels is None else _tied_tilt(mean, chol, levels)
