"""One orthant probability in any dimension, by drawing each variable in turn above the bound that the others leave.

`tilting` defines `tilt` and `levels`. The nodes are fixed, so the estimate is smooth, and its derivatives are exact.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp

from jaxchoice.numerics import linear, small
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.normal import CERTAIN, hazard, log_cdf, truncated_quantile, truncated_slope
from jaxchoice.numerics.rules import Rule
from jaxchoice.numerics.tilting import find_tilt


class _Walk(NamedTuple):
    log_weights: Array  # [count]
    z: Array  # [d, count]
    margins: Array  # [d, count]: how far each variable's bound lay below its tilted mean
    quantiles: Array  # [d, count]: `x - tilt`


def _rounded_max(a: Array, b: Array, width: Array) -> Array:
    """max(a, b) with its corner rounded, since EP cannot settle on a kink.

    The rounding is a fourth-order kernel: it adds as much as it takes away, so the bias is far below sampling error.
    """
    gap = jnp.abs(a - b)
    u = jnp.minimum(gap / width, 1) ** 2
    return (a + b + jnp.where(gap < width, width * (5 + u * (45 + u * (7 * u - 25))) / 32, gap)) / 2


def _inside(nodes: Any, dtype: Any) -> Any:
    return nodes.clip(1e-20, 1 - np.finfo(dtype).eps).astype(dtype)


def _walk(mean: Array, chol: Array, tilt: Array, nodes: Any, levels: Array | None) -> _Walk:
    steepness = jnp.sqrt(1 + jnp.mean(tilt**2))

    def draw(state: Any, row: Any) -> tuple[Any, tuple[Array, Array]]:
        log_weight, expected, floor, highest = state
        k, column, shift, upper = row
        if levels is None:
            margin = expected[k] / column[k] + shift
        else:
            opens = levels[k] > jnp.append(0, levels)[k]
            floor = jnp.where(opens, highest, floor)
            margin = jnp.where(levels[k] > 0, (expected[k] - floor) / column[k] + shift, CERTAIN)
        margin = small.stored(margin)
        quantile = small.stored(truncated_quantile(margin, upper))
        log_weight += log_cdf(margin) - shift * (shift / 2 + quantile)
        expected += column[:, None] * (shift + quantile)
        if levels is not None:
            highest = jnp.where(opens, expected[k], _rounded_max(highest, expected[k], column[k] / (5 * steepness)))
        return (log_weight, expected, floor, highest), (margin, quantile)

    zeros = jnp.zeros(nodes.shape[1], mean.dtype)
    rows = jnp.arange(len(nodes)), chol.T[: len(nodes)], tilt[: len(nodes)], nodes
    (log_weights, z, _, _), steps = lax.scan(draw, (zeros, mean + zeros, zeros, zeros), rows)
    return _Walk(log_weights, z, *steps)


def propose(mean: Array, chol: Array, tilt: Array, nodes: Any, levels: Array | None = None) -> tuple[Array, Array]:
    """Turn uniform `nodes [d, count]` into log weights and draws `z [d, count]`. `mean` is `[d, count]` or `[d, 1]`.

    For any tilt, the weights of random nodes average to the probability. With fewer rows of nodes than `d`, the
    variables left over are not drawn, and come back as their means given the others.
    """
    return _walk(mean, chol, tilt, _inside(nodes, mean.dtype), levels)[:2]


def _estimate(mean: Array, chol: Array, tilt: Array, rule: Rule, levels: Array | None) -> tuple[Array, _Walk]:
    walk = _walk(mean[:, None], chol, tilt, rule.nodes, levels)
    return logsumexp(walk.log_weights + jnp.log(rule.weights)), walk


@jax.custom_jvp
def _orthant_estimate(mean: Array, chol: Array, tilt: Array, rule: Rule) -> Array:
    return _estimate(mean, chol, tilt, rule, None)[0]


@_orthant_estimate.defjvp
def _orthant_estimate_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    """Autodiff would sum over the nodes at each step back. Here one product does so at the end, in half the time."""
    mean, chol, tilt, rule = primals
    value, walk = _estimate(mean, chol, tilt, rule, None)
    # Dividing by the value instead would lose digits in a tail.
    share, scale = small.stored(jax.nn.softmax(walk.log_weights + jnp.log(rule.weights))), jnp.diagonal(chol)
    coupling = jnp.tril(chol, -1) / scale[:, None]  # margins = mean / scale + tilt + coupling @ x

    def retreat(by_draws: Array, row: Any) -> tuple[Array, Array]:
        k, links, shift, upper, margin, quantile = row
        slope = truncated_slope(margin, upper, quantile)
        by_margin = small.stored(share * hazard(margin)[0] + slope * (by_draws[k] - share * shift))
        return by_draws + links[:, None] * by_margin, by_margin

    rows = jnp.arange(len(mean)), coupling, tilt, rule.nodes, walk.margins, walk.quantiles
    by_margin = lax.scan(retreat, jnp.zeros_like(walk.margins), rows, reverse=True)[1]
    by_start = dot(by_margin, jnp.ones_like(share))
    by_coupling = jnp.tril(dot(by_margin, walk.quantiles.T) + jnp.outer(by_start, tilt), -1)
    by_log_scale = -by_start * mean / scale - (by_coupling * coupling).sum(1)
    gradients = (
        by_start / scale,
        (by_coupling + jnp.diag(by_log_scale)) / scale[:, None],
        by_start + dot(by_start, coupling) - tilt - dot(walk.quantiles, share),
    )
    return value, jax.tree.reduce(jnp.add, jax.tree.map(lambda a, b: jnp.sum(a * b), gradients, tuple(tangents[:3])))


def log_probability(mean: Array, cov: Array, rule: Rule, levels: Array | None = None) -> Array:
    """log P(z > 0) for one `z ~ N(mean [d], cov)`, or of the order in `levels`. `rule` has `d - 1` dimensions."""
    chol = linear.cholesky(cov)
    # The last variable's tilt is zero, so its draw does not bear on the weight.
    nodes = np.pad(rule.nodes, ((0, 1), (0, 0)), constant_values=0.5)
    tilt, rule = find_tilt(mean, chol, levels), Rule(_inside(nodes, mean.dtype), rule.weights.astype(mean.dtype))
    return _orthant_estimate(mean, chol, tilt, rule) if levels is None else _estimate(mean, chol, tilt, rule, levels)[0]
