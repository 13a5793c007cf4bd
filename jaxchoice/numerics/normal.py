"""The standard normal distribution, accurate however far into the lower tail.

All of it rests on one rational function: the mean excess of a normal kept above `a >= 0`, `φ(a)/Φ(-a) - a`. Having the
excess itself avoids the cancellation that makes variances from derivatives of `log_ndtr` negative. It needs no branch
either, so it compiles to less code than `erfc` and runs faster.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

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

# A minimax fit of -Φ⁻¹(p) / s in s = √(-2 log p) - √(2 log 2), for 1e-164 < p <= 1/2. Its relative error is 5.6e-15.
_QUANTILE_NUMERATOR = (
    1.6243712639400491e-07, 2.2475095746993163e-05, 0.0009193303768027764, 0.01613744971037339, 0.14591768297009916,
    0.7521294264142201, 2.296532800552715, 4.0777155413407975, 3.8470239352605597, 1.4756646266355977,
)  # fmt: skip
_QUANTILE_DENOMINATOR = (
    1.6243622541067755e-07, 2.2284455439999694e-05, 0.0008941833084794893, 0.01519794624108585, 0.13162257958229626,
    0.6456818841728906, 1.8667390103292685, 3.123897419974036, 2.771021242516405, 1.0,
)  # fmt: skip
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    value = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        value = value * x + coefficient
    return value


def _log(x: Array) -> Array:
    """For 1e-307 < x < 1e307. In float64, jaxlib 0.10 would call the C library for each, seven times more slowly."""
    if is_single(x):
        return jnp.log(x)
    exponent = (lax.bitcast_convert_type(x, jnp.int64) - _ROOT_HALF_BITS) >> 52
    mantissa = x * lax.bitcast_convert_type((1023 - exponent) << 52, x.dtype)  # a product keeps the derivative
    s = (mantissa - 1) / (mantissa + 1)
    return s * _polynomial(tuple(2 / odd for odd in range(19, 0, -2)), s * s) + exponent * math.log(2)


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
    return _log(jnp.where(x < 0, 1 / rate, 1 - pdf(x) / rate)) - jnp.where(x < 0, x * x / 2 + _LOG_ROOT_TWO_PI, 0)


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
def quantile(p: Array) -> Array:
    """Φ⁻¹(p), for 1e-164 < p < 1."""
    s = jnp.sqrt(-2 * _log(jnp.minimum(p, 1 - p))) - math.sqrt(2 * math.log(2))
    return jnp.where(p < 0.5, -s, s) * _polynomial(_QUANTILE_NUMERATOR, s) / _polynomial(_QUANTILE_DENOMINATOR, s)


def _far(x: Array) -> Array:
    return x < (-6 if is_single(x) else -25)


@jax.custom_jvp
@jax.jit
def truncated_quantile(x: Array, upper: Array) -> Array:
    """The value that a normal kept above `-x` exceeds with probability `upper`, which counts as a constant."""
    # Far out, the log of the upper tail is quadratic over the short distance that a draw can go.
    excess, drop = _excess(jnp.abs(x)), -2 * _log(upper)
    rate = jnp.abs(x) + excess
    step = drop / (rate + jnp.sqrt(rate * (rate + excess * drop)))
    return jnp.where(_far(x), step - x, -quantile(upper * cdf(x)))


@jax.jit
def truncated_slope(x: Array, upper: Array, value: Array) -> Array:
    """The derivative in `x` of the `value` of `truncated_quantile`."""
    far, excess = _far(x), _excess(jnp.abs(x))
    rate = jnp.abs(x) + excess
    near = upper * jnp.exp(jnp.where(far, 0, (value - x) * (value + x) / 2))
    return -jnp.where(far, jnp.sqrt(rate / (rate - 2 * excess * jnp.log(upper))), near)


@truncated_quantile.defjvp
def _truncated_quantile_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    value = truncated_quantile(*primals)
    return value, truncated_slope(*primals, value) * tangents[0]
