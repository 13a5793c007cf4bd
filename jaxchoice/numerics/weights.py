"""Importance weights, held as logs."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp

from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.gaussian import Gaussian


def log_mean(log_weights: Array) -> Array:
    """Over the last axis."""
    return logsumexp(log_weights, -1) - math.log(log_weights.shape[-1])


def effective_size(log_weights: Array) -> Array:
    return 1 / jnp.sum(jax.nn.softmax(log_weights) ** 2, -1)


def weighted_moments(draws: Array, log_weights: Array) -> Gaussian:
    """Of `draws [..., count, p]`."""
    weights = jax.nn.softmax(log_weights)[..., None]
    mean = jnp.sum(weights * draws, -2)
    deviations = draws - mean[..., None, :]
    return Gaussian(mean, dot((weights * deviations).mT, deviations))


def resample(key: Array, log_weights: Array) -> Array:
    """Indices by systematic resampling."""
    count, cumulative = len(log_weights), jnp.cumsum(jax.nn.softmax(log_weights))
    marks = (jnp.arange(count) + jax.random.uniform(key, dtype=cumulative.dtype)) / count
    return jnp.minimum(jnp.searchsorted(cumulative, marks * cumulative[-1]), count - 1)


def pareto_shape(log_weights: Array) -> Array:
    """The shape k of a generalised Pareto law fitted to the largest weights, by Zhang and Stephens (2009).

    The weights have a variance below 0.5, and estimates from them are unreliable above 0.7.
    """
    size = int(min(len(log_weights) / 5, 3 * math.sqrt(len(log_weights))))
    largest = jnp.exp(jnp.sort(log_weights)[-size - 1 :] - log_weights.max())
    excess = largest[1:] - largest[0]
    trials = 30 + int(math.sqrt(size))
    rates = 1 / excess[-1] + (1 - jnp.sqrt(trials / (jnp.arange(trials) + 0.5))) / (3 * excess[size // 4])
    shapes = jnp.log1p(-rates[:, None] * excess).mean(1)
    rate = jnp.sum(rates * jax.nn.softmax(size * (jnp.log(-rates / shapes) - shapes - 1)))
    return jnp.where(
        excess[size // 4] > 0, jnp.log1p(-rate * excess).mean(), jnp.where(largest[0] > 0, -jnp.inf, jnp.inf)
    )
