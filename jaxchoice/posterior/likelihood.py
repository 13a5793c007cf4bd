"""The exact likelihood of many draws of the coefficients, for importance weights."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.numerics import linear, normal, plackett, rules, sequential, small, tilting
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.orthant import is_sampled, switch_off
from jaxchoice.numerics.weights import log_mean
from jaxchoice.posterior.sites import Blocks

_MOST_SEPARATE_COPIES = 64


def _estimate(key: Array, means: Array, cov: Array, levels: Array | None, points: int) -> Array:
    """Log orthant probabilities for `means [d, count]`, unbiased before the log: randomly shifted Sobol points."""
    chol = linear.cholesky(cov)
    tilt = tilting.find_tilt(means.mean(1), chol, levels)
    shifts = jax.random.uniform(key, means.shape, means.dtype)

    def at(node: Array) -> Array:
        return sequential.propose(means, chol, tilt, (shifts + node[:, None]) % 1, levels)[0]

    return log_mean(lax.map(at, rules.sobol(len(means), points).nodes.T.astype(means.dtype)).T)


def log_likelihoods(
    key: Array, draws: Array, blocks: Blocks, first: Array, last: Array, tied: bool, points: int
) -> Array:
    """For `draws [count, p]`, of the blocks from `first` up to `last`.

    Where there is no closed form, an unbiased estimate stands in, which leaves importance sampling exact.
    """
    size, zeros = blocks.share.shape[1], jnp.zeros(len(draws), draws.dtype)

    def observation(index: Array) -> Array:
        design, noise, levels, count, _ = (part[index // size, ..., index % size] for part in blocks)
        means, cov = switch_off(dot(design.T, draws.T), noise[..., None], (levels >= 0)[:, None])

        def estimated() -> Array:
            # A power of one estimate would be biased, so the copies get their own.
            copies = jnp.minimum(count, _MOST_SEPARATE_COPIES)

            def add(copy: Array, total: Array) -> Array:
                own_key = jax.random.fold_in(jax.random.fold_in(key, index), copy)
                return total + _estimate(own_key, means, cov[..., 0], levels if tied else None, points)

            return lax.fori_loop(0, copies.astype(jnp.int32), add, zeros) * (count / copies)

        if is_sampled(len(levels), tied):
            return estimated()
        if len(levels) == 1:
            return count * normal.log_cdf(means[0] / jnp.sqrt(cov[0, 0]))
        # XLA vectorises the nodes' loops only if each draw has its own covariance.
        each = small.stored(cov + 0 * means)
        log_probability, _, _, trusted = plackett.orthant_terms(means, each)
        return jnp.where(trusted, count * log_probability, lax.cond(trusted.all(), lambda: zeros, estimated))

    def add(index: Array, total: Array) -> Array:
        counts = blocks.multiplicity[index // size, index % size] > 0
        return lax.cond(counts, lambda: total + observation(index), lambda: total)

    return lax.fori_loop(first * size, last * size, add, zeros)
