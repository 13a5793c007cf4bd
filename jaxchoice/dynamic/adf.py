"""Assumed density filtering: update a Gaussian prior to its SUN posterior, and keep that one's two moments."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.dynamic.driver import scan_periods, select
from jaxchoice.dynamic.model import DynamicProbit, prepared
from jaxchoice.dynamic.results import Filtered
from jaxchoice.dynamic.sampled import Report, sampled_result
from jaxchoice.numerics import gaussian
from jaxchoice.numerics.compiling import compiled
from jaxchoice.numerics.covariances import is_covariance
from jaxchoice.numerics.gaussian import Gaussian
from jaxchoice.numerics.normal import CERTAIN
from jaxchoice.numerics.truncated import Proposal
from jaxchoice.numerics.weights import effective_size, log_mean, weighted_moments
from jaxchoice.observations import Inequalities
from jaxchoice.posterior import ep, sampling
from jaxchoice.posterior.sampling import Sampler, Weighted
from jaxchoice.posterior.sites import Blocks, flat_sites, make_blocks
from jaxchoice.posterior.sun import Joint, stacked

# With more inequalities in a period, draws from EP keep more of their weight than tilted ones, and cost less.
_MOST_TILTED = 96


@jax.tree_util.register_static
@dataclass(frozen=True)
class ADF(Sampler):
    """Assumed density filtering. The moments of each period's SUN posterior come from weighted draws."""


def _tilted(key: Array, prior: Gaussian, blocks: Blocks, inside: Array, count: int) -> tuple[Weighted, Gaussian]:
    """By the additive representation, keeping every proposal. Only the blocks `inside` the period count."""
    latent_key, gaussian_key = jax.random.split(key)
    active = (blocks.levels >= 0) & (inside[:, None] & (blocks.multiplicity > 0))[:, None]
    design, noise = stacked(blocks.design * active[:, None], blocks.noise * active[:, None] * active[:, :, None])
    idle = (~active).mT.ravel().astype(design.dtype)
    sun = Joint.of(prior).observing(design, noise + jnp.diag(idle), CERTAIN * idle).sun()
    latent, log_weights = Proposal.of(sun.gamma, sun.gamma_cov).draw(latent_key, count)
    given = sun.given(latent)
    # The Gaussian part's moments are known, so only the truncated part's carry noise.
    mean, between = weighted_moments(given.mean, log_weights)
    return Weighted(gaussian.draw(gaussian_key, given, count), log_weights), Gaussian(mean, between + given.cov)


@compiled()
def run(key: Array, model: DynamicProbit, data: Inequalities, method: ADF) -> Filtered:
    model, valid = prepared(model, data.design)
    blocks, slots = make_blocks(data, model.error_cov), data.longest * data.share.shape[1]
    tilts = not (data.tied or data.repeated) and slots * data.levels.shape[1] <= _MOST_TILTED

    def step(scratch: Any, prior: Gaussian, period: Array) -> tuple[Any, Gaussian, Report]:
        own_key, first, last = jax.random.fold_in(key, period), data.starts[period], data.starts[period + 1]
        if tilts:
            index = first + jnp.arange(data.longest)
            sample, posterior = _tilted(own_key, prior, select(blocks, index), index < last, method.draws)
            converged = jnp.array(True)
        else:
            done = ep.update(prior, data, model.error_cov, (period, period + 1), scratch, ep.EP())
            priors, points = sampling.repeated(prior, method.draws), sampling.likelihood_points(slots)
            draws, base, ratio = sampling.guided_draws(
                own_key, priors, done.information, blocks, first, last, data.tied, points
            )
            sample, converged, scratch = Weighted(draws, base + ratio), done.converged, done.sites
            # The draws' own noise, seen in their unweighted moments, cancels against EP's known ones.
            parts = weighted_moments(*sample), weighted_moments(draws, 0 * ratio), done.posterior
            controlled = jax.tree.map(lambda weighted, plain, known: weighted - plain + known, *parts)
            is_sound = is_covariance(controlled.cov, singular_ok=True)
            posterior = jax.tree.map(lambda a, b: jnp.where(is_sound, a, b), controlled, parts[0])
        log_predictive = jnp.where(last > first, log_mean(sample.log_weights), 0)
        return scratch, posterior, Report(*sample, log_predictive, effective_size(sample.log_weights), converged)

    _, posterior, reports = scan_periods(
        model, data.n_periods, step, flat_sites(data, blocks.noise.dtype, data.longest)
    )
    return sampled_result(
        posterior, reports, (sampling.TILTING if tilts else sampling.GUIDED,) * data.n_periods, valid & data.valid
    )
