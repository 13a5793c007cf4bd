"""Orthant probabilities in two and three dimensions, by Plackett's (1954) identity.

The derivative of an orthant probability in a correlation is a bivariate density times an orthant probability of two
dimensions fewer. Integrating it while the correlations of one variable are switched on needs only Φ. The error is
absolute, so each result says whether it is large enough to trust.
"""

import math

import jax.numpy as jnp
from jax import Array

from jaxchoice.numerics import small
from jaxchoice.numerics.arrays import is_single
from jaxchoice.numerics.normal import cdf, pdf
from jaxchoice.numerics.rules import legendre

_NODES = 16


def _path(room: Array) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1], crowded towards a singularity that lies about `room` beyond 1."""
    rule, shape = legendre(_NODES), (-1,) + (1,) * room.ndim
    nodes, weights = (part.astype(room.dtype).reshape(shape) for part in rule)
    low, high = jnp.sqrt(jnp.sqrt(room)), jnp.sqrt(jnp.sqrt(1 + room))
    root = low + (high - low) * nodes
    return 1 + room - root**4, 4 * weights * (high - low) * root**3


def _pair_pdf(x: Array, y: Array, r: Array) -> Array:
    rest = 1 - r * r
    return jnp.exp((2 * r * x * y - x * x - y * y) / (2 * rest)) / (2 * math.pi * jnp.sqrt(rest))


def _pair_cdf(x: Array, y: Array, r: Array) -> Array:
    along, weights = _path(1 - r * r)
    return cdf(x) * cdf(y) + r * small.total(weights * _pair_pdf(x, y, along * r))


def _determinant(rxy: Array, rxz: Array, ryz: Array) -> Array:
    return (1 - rxy * rxy) * (1 - rxz * rxz) - (ryz - rxy * rxz) ** 2


def _edge(x: Array, y: Array, z: Array, rxy: Array, rxz: Array, ryz: Array) -> Array:
    """The trivariate probability's derivative in `rxy`."""
    rest = 1 - rxy * rxy
    margin = z * rest - x * (rxz - rxy * ryz) - y * (ryz - rxy * rxz)
    return _pair_pdf(x, y, rxy) * cdf(margin / jnp.sqrt(_determinant(rxy, rxz, ryz) * rest))


def _bivariate(x: Array, r: Array) -> tuple[Array, Array, Array, Array]:
    rho = r[0, 1]
    rest = 1 - rho * rho
    faces = cdf((x[::-1] - rho * x) / jnp.sqrt(rest))
    return _pair_cdf(x[0], x[1], rho), faces, (1 - small.eye_like(r)) * _pair_pdf(x[0], x[1], rho), rest


def _trivariate(x: Array, r: Array) -> tuple[Array, Array, Array, Array]:
    # Row i of each holds variable i's part, in cyclic order, so that one traced formula serves all three.
    y, z = jnp.roll(x, -1, 0), jnp.roll(x, -2, 0)
    rxy = jnp.stack([r[0, 1], r[1, 2], r[2, 0]])
    ryz, rxz = jnp.roll(rxy, -1, 0), jnp.roll(rxy, -2, 0)
    sy, sz = jnp.sqrt(1 - rxy * rxy), jnp.sqrt(1 - rxz * rxz)
    faces = _pair_cdf((y - rxy * x) / sy, (z - rxz * x) / sz, (ryz - rxy * rxz) / (sy * sz))
    det = _determinant(r[0, 1], r[0, 2], r[1, 2])
    along, weights = _path(det / (1 - r[1, 2] ** 2))
    first, second = along * r[0, 1], along * r[0, 2]
    change = r[0, 1] * _edge(x[0], x[1], x[2], first, second, r[1, 2])
    change += r[0, 2] * _edge(x[0], x[2], x[1], second, first, r[1, 2])
    xy, yz, zx = _edge(x, y, z, rxy, rxz, ryz)
    zero = jnp.zeros_like(xy)
    edges = jnp.stack([jnp.stack(row) for row in ([zero, xy, zx], [xy, zero, yz], [zx, yz, zero])])
    probability = cdf(x[0]) * _pair_cdf(x[1], x[2], r[1, 2]) + small.total(weights * change)
    return probability, faces, edges, det / (1 - rxy * rxy).max(0)


def _standardized(mean: Array, cov: Array) -> tuple[Array, Array, Array]:
    sd = jnp.sqrt(small.diagonal(cov))
    return mean / sd, cov / small.outer(sd, sd), sd


def rough_probability(mean: Array, cov: Array) -> Array:
    """P(z > 0) for `mean [d, ...]` in up to three dimensions, to absolute accuracy only."""
    if len(mean) == 0:
        return jnp.ones(mean.shape[1:], mean.dtype)
    x, r, _ = _standardized(mean, cov)
    if len(mean) == 1:
        return cdf(x[0])
    return jnp.clip((_bivariate if len(mean) == 2 else _trivariate)(x, r)[0], 0, 1)


def orthant_terms(mean: Array, cov: Array) -> tuple[Array, Array, Array, Array]:
    """log P(z > 0), its gradient and Hessian in `mean [d, ...]`, and whether they can be trusted."""
    x, r, sd = _standardized(mean, cov)
    probability, faces, edges, room = (_bivariate if len(mean) == 2 else _trivariate)(x, r)
    edges = small.stored(edges)
    # The limits keep the error of log P under 1e-6 in float64, and 1e-3 in float32.
    smallest = 1e-3 if is_single(x) else jnp.clip(1e-9 / room**2, 1e-8, 1e-3)
    trusted = probability > smallest
    probability = jnp.where(trusted, probability, 1)
    slope = pdf(x) * faces
    curvature = edges - small.eye_like(r) * (x * slope + small.inner(r, edges))
    gradient = slope / (probability * sd)
    hessian = curvature / (probability * small.outer(sd, sd)) - small.outer(gradient, gradient)
    return jnp.log(probability), gradient, hessian, trusted
