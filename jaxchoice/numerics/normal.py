"""The standard normal distribution, accurate however far into the lower tail.

With `a = -x` large, the hazard is `a + 1/(a + 2/(a + 3/(a + ...)))` (Laplace's continued fraction). Taking the
fraction alone avoids the cancellation that makes variances from derivatives of `log_ndtr` negative.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jaxchoice.numerics.arrays import is_single

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2

# Φ is 1 here to rounding: the threshold of an inequality that is switched off.
CERTAIN = 12.0


def pdf(x: Array) -> Array:
    return jnp.exp(-x * x / 2 - _LOG_ROOT_TWO_PI)


def cdf(x: Array) -> Array:
    return jax.lax.erfc(-x * math.sqrt(0.5)) / 2


def _split(x: Array) -> tuple[Array, Array, Array, Array]:
    """Whether `x` is far out; a safe `x` for the near formulas; a safe `-x` for the far ones; the fraction there."""
    edge, terms = (6.0, 9) if is_single(x) else (25.0, 6)
    far = x < -edge
    depth = jnp.where(far, -x, edge)
    fraction = 0.0 * depth
    for k in range(terms, 0, -1):
        fraction = k / (depth + fraction)
    return far, jnp.where(far, -edge, x), depth, fraction


@jax.custom_jvp
def log_cdf(x: Array) -> Array:
    """log Φ(x), with absolute accuracy above zero and relative accuracy below."""
    far, near, depth, fraction = _split(x)
    return jnp.log(jnp.where(far, 1 / (depth + fraction), cdf(near))) - jnp.where(far, x * x / 2 + _LOG_ROOT_TWO_PI, 0)


@log_cdf.defjvp
def _log_cdf_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return log_cdf(*primals), hazard(*primals)[0] * tangents[0]


def hazard(x: Array) -> tuple[Array, Array]:
    """φ(x)/Φ(x), and minus its derivative: the mean, and one minus the variance, of a normal kept above `-x`."""
    far, near, depth, fraction = _split(x)
    rate = jnp.where(far, depth + fraction, pdf(near) / cdf(near))
    return rate, rate * jnp.where(far, fraction, rate + near)


def _truncated_quantile(x: Array, upper: Array) -> tuple[Array, Array]:
    """`truncated_quantile`, and its derivative in `x`."""
    far, near, depth, fraction = _split(x)
    quantile = -ndtri(upper * cdf(near))
    slope = -upper * jnp.exp((quantile - near) * (quantile + near) / 2)
    # Far out, the log of the upper tail is quadratic over the short distance that a draw can go.
    rate, drop = depth + fraction, -2 * jnp.log(upper)
    rate_there = jnp.sqrt(rate * (rate + fraction * drop))
    return jnp.where(far, depth + drop / (rate + rate_there), quantile), jnp.where(far, -rate / rate_there, slope)


@jax.custom_jvp
def truncated_quantile(x: Array, upper: Array) -> Array:
    """The value that a normal kept above `-x` exceeds with probability `upper`, which counts as a constant."""
    return _truncated_quantile(x, upper)[0]


@truncated_quantile.defjvp
def _truncated_quantile_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    quantile, slope = _truncated_quantile(*primals)
    return quantile, slope * tangents[0]
