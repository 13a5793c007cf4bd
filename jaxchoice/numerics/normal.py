"""The standard normal distribution, accurate however far into the lower tail.

All of it rests on one rational function: the mean excess of a normal kept above `a >= 0`, `φ(a)/Φ(-a) - a`. Having the
excess itself avoids the cancellation that makes variances from derivatives of `log_ndtr` negative. It needs no branch
either, so it compiles to less code than `erfc` and runs faster.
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

# A minimax fit on [0, ∞), highest power first. Its relative error is 1.2e-15.
_NUMERATOR = (
    1.1317450897292127e-06, 3.0366533884384147e-05, 0.0004090088987298589, 0.0035552748373385967, 0.02176937006048436,
    0.0969942478370805, 0.31461646858478515, 0.7200020944903152, 1.0667113372658372, 0.7978845608028654,
)  # fmt: skip
_DENOMINATOR = (
    1.1317450897292127e-06, 3.0366533884381755e-05, 0.0004112723889106165, 0.0036160079048654084, 0.022580597409959092,
    0.10392259705818233, 0.35574873422326575, 0.8939331644956489, 1.582060043781659, 1.7923539759425156, 1.0,
)  # fmt: skip


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    value = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        value = value * x + coefficient
    return value


@jax.jit
def _excess(depth: Array) -> Array:
    # Beyond the cap the excess is 1 / depth to rounding, and the polynomials would overflow.
    cap = 5e3 if is_single(depth) else 1e9
    capped = jnp.minimum(depth, cap)
    return _polynomial(_NUMERATOR, capped) / (_polynomial(_DENOMINATOR, capped) * jnp.maximum(depth / cap, 1))


def pdf(x: Array) -> Array:
    return jnp.exp(-x * x / 2 - _LOG_ROOT_TWO_PI)


@jax.custom_jvp
@jax.jit
def cdf(x: Array) -> Array:
    depth = jnp.minimum(jnp.abs(x), 40)  # where the density has underflowed
    below = _polynomial(_DENOMINATOR, depth)
    tail = pdf(x) * below / (depth * below + _polynomial(_NUMERATOR, depth))
    return jnp.where(x < 0, tail, 1 - tail)


@cdf.defjvp
def _cdf_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return cdf(*primals), pdf(*primals) * tangents[0]


@jax.custom_jvp
@jax.jit
def log_cdf(x: Array) -> Array:
    """log Φ(x), with absolute accuracy above zero and relative accuracy below."""
    rate = jnp.abs(x) + _excess(jnp.abs(x))
    return jnp.log(jnp.where(x < 0, 1 / rate, 1 - pdf(x) / rate)) - jnp.where(x < 0, x * x / 2 + _LOG_ROOT_TWO_PI, 0)


@log_cdf.defjvp
def _log_cdf_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return log_cdf(*primals), hazard(*primals)[0] * tangents[0]


@jax.custom_jvp
@jax.jit
def hazard(x: Array) -> tuple[Array, Array]:
    """φ(x)/Φ(x), and minus its derivative: the mean, and one minus the variance, of a normal kept above `-x`."""
    excess, density = _excess(jnp.abs(x)), pdf(x)
    mirrored = jnp.abs(x) + excess
    rate = jnp.where(x < 0, mirrored, density * mirrored / (mirrored - density))
    return rate, rate * jnp.where(x < 0, excess, rate + x)


@hazard.defjvp
def _hazard_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (x,), (rate, shrinkage) = primals, hazard(*primals)
    bend = rate * (1 - shrinkage) - shrinkage * (rate + x)
    return (rate, shrinkage), (-shrinkage * tangents[0], bend * tangents[0])


@jax.jit
def _truncated_quantile(x: Array, upper: Array) -> tuple[Array, Array]:
    """`truncated_quantile`, and its derivative in `x`."""
    edge = 6.0 if is_single(x) else 25.0
    far = x < -edge
    near, depth = jnp.where(far, -edge, x), jnp.where(far, -x, edge)
    quantile = -ndtri(upper * cdf(near))
    slope = -upper * jnp.exp((quantile - near) * (quantile + near) / 2)
    # Far out, the log of the upper tail is quadratic over the short distance that a draw can go.
    excess, drop = _excess(depth), -2 * jnp.log(upper)
    rate = depth + excess
    rate_there = jnp.sqrt(rate * (rate + excess * drop))
    return jnp.where(far, depth + drop / (rate + rate_there), quantile), jnp.where(far, -rate / rate_there, slope)


@jax.custom_jvp
def truncated_quantile(x: Array, upper: Array) -> Array:
    """The value that a normal kept above `-x` exceeds with probability `upper`, which counts as a constant."""
    return _truncated_quantile(x, upper)[0]


@truncated_quantile.defjvp
def _truncated_quantile_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    quantile, slope = _truncated_quantile(*primals)
    return quantile, slope * tangents[0]
