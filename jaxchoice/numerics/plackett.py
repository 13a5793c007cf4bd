"""Orthant probabilities in two and three dimensions, by Plackett's (1954) identity.

The derivative of an orthant probability in a correlation is a bivariate density times an orthant probability of two
dimensions fewer. Integrating it while the correlations of one variable are switched on needs only Φ. The error is
absolute, so each result says whether it is large enough to trust.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.numerics import small
from jaxchoice.numerics.arrays import is_single
from jaxchoice.numerics.normal import cdf, pdf
from jaxchoice.numerics.rules import legendre

_NODES = 16


def _nodes(like: Array) -> np.ndarray:
    """Gauss–Legendre nodes, along a new first axis."""
    return legendre(_NODES).nodes.astype(like.dtype).reshape(-1, *(1,) * like.ndim)


def _integral(values: Array) -> Array:
    return small.total(values, legendre(_NODES).weights)


def _inverse_root(x: Array) -> Array:
    """XLA turns a division by a square root into `rsqrt`, which on CPUs can be several times slower than this."""
    return jnp.sqrt(1 / x)


def _pair_pdf(x: Array, y: Array, r: Array, steepness: Array) -> Array:
    """`steepness` is `1 / sqrt(1 - r²)`."""
    return jnp.exp((r * x * y - (x * x + y * y) / 2) * steepness**2) * steepness / (2 * math.pi)


def _pair_cdf(x: Array, r: Array) -> Array:
    """Integrates over `w`, with `w⁴ = (1 - |r|) / (1 + |r|)`: that crowds the nodes where `|r|` nears 1."""
    sign = jnp.where(r < 0, -1, 1).astype(r.dtype)
    end = jnp.sqrt(jnp.sqrt((1 - sign * r) / (1 + sign * r)))
    along, across = (small.stored(x[0] + side * x[1]) for side in (sign, -sign))
    w = end + (1 - end) * _nodes(along)
    ratio = w**4
    shared = 1 / (ratio * (1 + ratio))
    exponent = (1 + ratio) * (along**2 + across**2 * (1 + ratio) * shared) / 8
    integral = _integral(w * ratio * shared * jnp.exp(-exponent))
    apart = cdf(x)
    return apart[0] * apart[1] + sign * (1 - end) * integral * (2 / math.pi)


def _determinant(rxy: Array, rxz: Array, ryz: Array) -> Array:
    return (1 - rxy * rxy) * (1 - rxz * rxz) - (ryz - rxy * rxz) ** 2


def _edge(x: Array, y: Array, z: Array, rxy: Array, rxz: Array, ryz: Array, inverse_root_det: Array) -> Array:
    """The trivariate probability's derivative in `rxy`."""
    rest = 1 - rxy * rxy
    margin, steepness = z * rest - x * (rxz - rxy * ryz) - y * (ryz - rxy * rxz), _inverse_root(rest)
    return _pair_pdf(x, y, rxy, steepness) * cdf(margin * steepness * inverse_root_det)


def _bivariate(x: Array, r: Array) -> tuple[Array, Array, Array, Array]:
    rho = r[0, 1]
    rest = 1 - rho * rho
    steepness = _inverse_root(rest)
    edges = (1 - small.eye_like(r)) * _pair_pdf(x[0], x[1], rho, steepness)
    return _pair_cdf(x, rho), cdf((x[::-1] - rho * x) * steepness), edges, rest


def _switched_on(x: Array, r01: Array, r02: Array, r12: Array, det: Array) -> Array:
    """What the first variable's correlations add, on nodes crowded towards the singularity beyond their values."""
    room = det / (1 - r12 * r12)
    low, high = jnp.sqrt(jnp.sqrt(room)), jnp.sqrt(jnp.sqrt(1 + room))
    root = low + (high - low) * _nodes(det)
    first, second = (1 + room - root**4) * r01, (1 + room - root**4) * r02
    inverse_root_det = _inverse_root(_determinant(first, second, r12))
    change = r01 * _edge(x[0], x[1], x[2], first, second, r12, inverse_root_det)
    change += r02 * _edge(x[0], x[2], x[1], second, first, r12, inverse_root_det)
    return 4 * (high - low) * _integral(root**3 * change)


def _trivariate(x: Array, r: Array) -> tuple[Array, Array, Array, Array]:
    # Column i conditions on variable i, and a fourth leaves the first out. One formula for all keeps XLA's graph so
    # narrow that it stays on one thread: waking another costs more than a small block does.
    order = np.array([[0, 1, 2, 0], [1, 2, 0, 1], [2, 0, 1, 2]])
    xyz, rs = small.take(x, order), small.take(r, order[[0, 0, 1]], order[[1, 2, 2]])
    given = rs[:2] * np.array([1, 1, 1, 0], x.dtype).reshape(4, *(1,) * (x.ndim - 1))
    by = _inverse_root(1 - given * given)
    others = small.stored((xyz[1:] - given * xyz[0]) * by)
    pairs = small.stored(_pair_cdf(others, (rs[2] - given[0] * given[1]) * by[0] * by[1]))
    r01, r02, r12 = r[0, 1], r[0, 2], r[1, 2]
    det = _determinant(r01, r02, r12)
    probability = small.stored(cdf(x[0]) * pairs[3] + _switched_on(x, r01, r02, r12, det))
    (own, y, z), (rxy, rxz, ryz) = xyz[:, :3], rs[:, :3]
    edges = small.stored(_edge(own, y, z, rxy, rxz, ryz, _inverse_root(det)))
    edges = (1 - small.eye_like(r)) * small.take(edges, np.array([[0, 0, 2], [0, 0, 1], [2, 1, 0]]))
    return probability, pairs[:3], edges, det / (1 - jnp.minimum(jnp.minimum(r01 * r01, r02 * r02), r12 * r12))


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
    # The limits keep the error of log P under 1e-6 in float64, and 1e-3 in float32.
    smallest = 1e-3 if is_single(x) else jnp.clip(1e-9 / room**2, 1e-8, 1e-3)
    trusted = probability > smallest
    probability = jnp.where(probability <= smallest, 1, probability)  # a NaN stays
    slope = pdf(x) * faces
    curvature = edges - small.eye_like(r) * (x * slope + small.inner(r, edges))
    gradient = slope / (probability * sd)
    hessian = curvature / (probability * small.outer(sd, sd)) - small.outer(gradient, gradient)
    return jnp.log(probability), gradient, hessian, trusted
