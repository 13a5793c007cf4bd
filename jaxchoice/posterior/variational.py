"""Partially factorised variational Bayes (Fasano and Durante 2022).

The approximation keeps the coefficients' exact law given the utilities, and gives each observation's differences `z`
their own truncated normal, `N(location, spread)`. The spread is that of `z` given all the others. At the optimum, with
`g` the gradient of the orthant's log probability, `location + (spread - noise) g` is the mean of `design · β`, and the
mean of β is the prior's plus `cov · Σ design g`. Newton's method solves that in a few steps.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.numerics import gaussian, linear, sequential, small, tilting
from jaxchoice.numerics.arrays import diagonal, dot, einsum
from jaxchoice.numerics.fixed_point import iterate
from jaxchoice.numerics.gaussian import Gaussian, Information, condition
from jaxchoice.numerics.orthant import Terms, orthant_terms, switch_off
from jaxchoice.observations import Inequalities
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.sampling import Sampler
from jaxchoice.posterior.sites import Blocks, summed

_CHAIN_STEPS = 16


@jax.tree_util.register_static
@dataclass(frozen=True)
class VariationalBayes(Sampler):
    """Partially factorised variational Bayes. It is best with more coefficients than cases; with many cases its
    spread is too small. Its moments need no draws, and its log likelihood is a lower bound."""


class Fitted(NamedTuple):
    posterior: Gaussian
    log_evidence: Array  # here a lower bound
    converged: Array
    draws: Array | None


def _each(function: Any, *trees: Any) -> Any:
    return jax.vmap(function)(*trees)


def fit(prior: Gaussian, blocks: Blocks, data: Inequalities, key: Array | None, count: int) -> Fitted:
    settings, active = EP(), blocks.levels >= 0
    noise = _each(switch_off, jnp.zeros_like(blocks.noise[:, 0]), blocks.noise, active)[1]
    eye, (sharpness, log_det_noise) = small.eye_like(noise[0]), _each(small.inverse, noise)

    def total(precision: Array, shift: Array) -> Information:
        return jax.tree.map(lambda part: part.sum(0), summed(blocks, Information(precision, shift)))

    def terms_at(location: Array) -> Terms:
        each = partial(orthant_terms, tied=data.tied, points=settings.points_for(data))
        return lax.map(lambda block: each(*block), (location, spread, blocks.levels))

    observed = total(sharpness, jnp.zeros_like(noise[:, 0]))
    (_, given_utilities), log_shrinkage = condition(Gaussian(0 * prior.mean, prior.cov), observed)
    loadings = einsum("kpdb,kdeb->kpeb", blocks.design, sharpness)
    spread, log_det_precision = _each(
        small.inverse, sharpness - einsum("kpdb,pq,kqeb->kdeb", loadings, given_utilities, loadings)
    )
    excess = spread - noise

    def project(mean: Array) -> Array:
        return einsum("p,kpdb->kdb", mean, blocks.design)

    def newton(state: tuple[Array, Array], damping: Array, _: Array) -> tuple[tuple[Array, Array], Array]:
        location, mean = state
        _, gradient, hessian = terms_at(location)
        gain = _each(small.inverse, eye + _each(small.matmul, excess, hessian))[0]
        implied = location + _each(small.matvec, excess, gradient)
        precision = -_each(small.matmul, hessian, gain)
        (target, cov), _ = condition(prior, total(precision, gradient + _each(small.matvec, precision, implied)))
        step = damping * _each(small.matvec, gain, project(target) - implied)
        moves = step / jnp.sqrt(_each(small.diagonal, spread)), damping * (target - mean) / jnp.sqrt(diagonal(cov))
        return (location + step, mean + damping * (target - mean)), jnp.concatenate([move.ravel() for move in moves])

    start = project(prior.mean), prior.mean
    like = jnp.zeros(start[0].size + len(prior.mean), prior.mean.dtype)
    done = iterate(newton, start, like, settings.tolerance_for(like) / 3, settings.max_sweeps)
    location, mean = done.state
    log_probability, gradient, hessian = terms_at(location)
    pull = _each(small.matvec, spread, gradient)
    latent_cov = spread + einsum("kdeb,kefb,kfgb->kdgb", spread, hessian, spread)
    between = einsum("kpdb,kdeb,kqeb,kb->pq", loadings, latent_cov, loadings, blocks.multiplicity)
    own = log_probability - (log_det_precision + log_det_noise + jnp.sum(gradient * (location - start[0]), 1)) / 2
    posterior = Gaussian(mean, given_utilities + dot(dot(given_utilities, between), given_utilities))

    draws = None
    if key is not None:
        latent_key, gaussian_key = jax.random.split(key)
        scores = _latent_scores(latent_key, location, spread, pull, loadings, blocks, data.tied, count)
        draws = gaussian.draw(gaussian_key, Gaussian(mean + dot(scores, given_utilities), given_utilities), count)
    return Fitted(posterior, log_shrinkage + jnp.sum(blocks.multiplicity * own), done.converged, draws)


def _latent_scores(
    key: Array, location: Array, spread: Array, pull: Array, loadings: Array, blocks: Blocks, tied: bool, count: int
) -> Array:
    """`[count, p]` draws of the sum over observations of `loadings · (z - mean of z)`.

    Each `z` ends its own short Metropolis chain on the tilted proposal, which unlike rejection also takes ties.
    """

    def add(total: Array, observation: tuple[Array, ...]) -> tuple[Array, None]:
        own_key, mean, cov, shift, loading, levels, copies = observation
        mean, cov = switch_off(mean, cov, levels >= 0)
        chol, ties = linear.cholesky(cov), levels if tied else None
        tilt = tilting.find_tilt(mean, chol, ties)

        def step(state: tuple[Array, Array], step_key: Array) -> tuple[tuple[Array, Array], None]:
            uniform = jax.random.uniform(step_key, (len(mean) + 1, count), mean.dtype, minval=jnp.finfo(mean.dtype).eps)
            log_weights, draws = sequential.propose(mean[:, None], chol, tilt, uniform[1:], ties)
            moves = log_weights - state[0] > jnp.log(uniform[0])
            return (jnp.where(moves, log_weights, state[0]), jnp.where(moves, draws, state[1])), None

        def add_copy(copy: Array, total: Array) -> Array:
            start = jnp.full(count, -jnp.inf, mean.dtype), jnp.zeros((len(mean), count), mean.dtype)
            (_, draws), _ = lax.scan(step, start, jax.random.split(jax.random.fold_in(own_key, copy), _CHAIN_STEPS))
            return total + dot(draws.T - mean - shift, loading.T)

        return lax.fori_loop(0, copies.astype(jnp.int32), add_copy, total), None

    parts = small.merge_batch((location, spread, pull, loadings, blocks.levels, blocks.multiplicity))
    rows = jax.random.split(key, blocks.share.size), *(jnp.moveaxis(part, -1, 0) for part in parts)
    return lax.scan(add, jnp.zeros((count, loadings.shape[1]), location.dtype), rows)[0]
