"""Gaussian beliefs and the Gaussian factors that update them. Updates invert no covariance, so any may be singular."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.numerics import linear
from jaxchoice.numerics.arrays import diagonal, dot, symmetric


class Gaussian(NamedTuple):
    mean: Array  # [..., p]
    cov: Array  # [..., p, p]


class Information(NamedTuple):
    """The factor `exp(shift · x - x · precision · x / 2)`."""

    precision: Array
    shift: Array


def condition(prior: Gaussian, factor: Information) -> tuple[Gaussian, Array]:
    """The normalised product of `prior` and `factor`, and the log of its normaliser."""
    gain = jnp.eye(len(prior.mean), dtype=prior.cov.dtype) + dot(prior.cov, factor.precision)
    cov, log_det, _ = linear.solve(gain, prior.cov)
    cov, pull = symmetric(cov), factor.shift - dot(factor.precision, prior.mean)
    move = dot(cov, pull)
    return Gaussian(prior.mean + move, cov), (jnp.sum(prior.mean * (factor.shift + pull) + pull * move) - log_det) / 2


def push_forward(belief: Gaussian, matrix: Array, noise_cov: Array) -> Gaussian:
    """The distribution of `matrix @ x + noise`. Leading axes broadcast."""
    mean = dot(matrix, belief.mean[..., None])[..., 0]
    return Gaussian(mean, symmetric(dot(dot(matrix, belief.cov), matrix.mT) + noise_cov))


def pull_back(factor: Information, matrix: Array, noise_cov: Array) -> Information:
    """What a factor on `matrix @ x + noise` says about `x`."""
    blur = jnp.eye(len(matrix), dtype=matrix.dtype) + dot(factor.precision, noise_cov)
    solved = dot(matrix.T, linear.solve(blur, jnp.column_stack(factor))[0])
    return Information(symmetric(dot(solved[:, :-1], matrix)), solved[:, -1])


def displacement(old: Gaussian, new: Gaussian) -> Array:
    """How far each mean and standard deviation has moved, in standard deviations, as one vector."""
    # A variance that rounding has left at zero belongs to a coefficient that is known exactly.
    before, after = (jnp.sqrt(jnp.abs(diagonal(belief.cov))) for belief in (old, new))
    return (jnp.stack([new.mean - old.mean, after - before]) / jnp.where(after == 0, 1, after)).ravel()


def covariance_root(cov: Array) -> Array:
    """A Cholesky factor of one semidefinite matrix. Unlike an eigenvector root, it has a derivative at the identity."""
    rounding = 64 * jnp.finfo(cov.dtype).eps * diagonal(cov)

    def eliminate(rest: Array, k: Array) -> tuple[Array, Array]:
        varies = rest[k, k] > rounding[k]
        column = jnp.where(varies, rest[k] / jnp.sqrt(jnp.where(varies, rest[k, k], 1)), 0)
        return rest - jnp.outer(column, column), column

    return jnp.tril(lax.scan(eliminate, cov, jnp.arange(len(cov)))[1].T)


def draw(key: Array, belief: Gaussian, count: int) -> Array:
    """`[count, p]` draws. The mean may be `[count, p]` too."""
    return belief.mean + dot(
        jax.random.normal(key, (count, len(belief.cov)), belief.cov.dtype), covariance_root(belief.cov).T
    )


def condition_each(priors: Gaussian, factor: Information) -> tuple[Gaussian, Array]:
    """`condition` for many means `[count, p]` that share one covariance."""
    shared = Gaussian(0, None)  # type: ignore[arg-type]
    return jax.vmap(condition, (shared, None), (shared, 0))(priors, factor)


def log_density(belief: Gaussian, points: Array) -> Array:
    """At `points [..., p]`, for a covariance that is not singular."""
    root = linear.cholesky(belief.cov)
    white = dot(points - belief.mean, linear.inverse(root).T)
    return -jnp.sum(white**2 + jnp.log(2 * jnp.pi * diagonal(root) ** 2), -1) / 2


def log_factor(factor: Information, points: Array) -> Array:
    return jnp.sum(points * (factor.shift - dot(points, factor.precision) / 2), -1)
