"""Draws of a Gaussian vector that is kept positive, from the proposal of minimax tilting (Botev 2017)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.numerics import linear, sequential, tilting
from jaxchoice.numerics.weights import log_mean

_BATCH = 512


class Proposal(NamedTuple):
    mean: Array
    chol: Array
    tilt: Array
    bound: Array  # on the log weights
    order: Array

    @staticmethod
    def of(mean: Array, cov: Array) -> "Proposal":
        order = tilting.best_order(mean, cov)
        chol = linear.cholesky(cov[order][:, order])
        tilt, bound, _ = tilting.tilt_and_bound(mean[order], chol)
        return Proposal(mean[order], chol, tilt, bound, order)

    def draw(self, key: Array, count: int) -> tuple[Array, Array]:
        """`[count, d]` draws, and log weights whose exponentials average to P(z > 0)."""
        nodes = jax.random.uniform(key, (len(self.mean), count), self.mean.dtype, minval=jnp.finfo(self.mean.dtype).eps)
        log_weights, draws = sequential.propose(self.mean[:, None], self.chol, self.tilt, nodes)
        return draws[jnp.argsort(self.order)].T, log_weights


class Accepted(NamedTuple):
    draws: Array  # [count, d]; NaN if too few proposals were accepted
    log_probability: Array
    acceptance: Array


def accept_reject(key: Array, mean: Array, cov: Array, count: int, least_acceptance: float) -> Accepted:
    """Exact independent draws of `z ~ N(mean, cov)` given `z > 0`. It gives up below `least_acceptance`."""
    proposal, batch = Proposal.of(mean, cov), _BATCH

    def attempt(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        kept, filled, acceptance, rounds = state
        draw_key, test_key = jax.random.split(jax.random.fold_in(key, rounds))
        draws, log_weights = proposal.draw(draw_key, batch)
        accepted = log_weights - proposal.bound > -jax.random.exponential(test_key, (batch,), mean.dtype)
        slots = jnp.where(accepted, filled + jnp.cumsum(accepted) - 1, count)
        acceptance += (jnp.exp(log_mean(log_weights) - proposal.bound) - acceptance) / (rounds + 1)
        return kept.at[slots].set(draws, mode="drop"), filled + accepted.sum(), acceptance, rounds + 1

    def continues(state: tuple[Array, Array, Array, Array]) -> Array:
        return (state[3] < 4) | ((state[1] < count) & (state[2] >= least_acceptance))

    start = jnp.zeros((count, len(mean)), mean.dtype), jnp.array(0), jnp.zeros((), mean.dtype), jnp.array(0)
    kept, filled, acceptance, _ = lax.while_loop(continues, attempt, start)
    return Accepted(jnp.where(filled >= count, kept, jnp.nan), proposal.bound + jnp.log(acceptance), acceptance)
