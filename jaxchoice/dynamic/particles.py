"""Particle filters."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.dynamic.driver import scan_periods
from jaxchoice.dynamic.ep import run_filter
from jaxchoice.dynamic.model import DynamicProbit, prepared
from jaxchoice.dynamic.paths import moved
from jaxchoice.dynamic.results import Filtered
from jaxchoice.dynamic.sampled import Report, sampled_result
from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import diagonal
from jaxchoice.numerics.compiling import compiled
from jaxchoice.numerics.gaussian import Gaussian, condition_each
from jaxchoice.numerics.weights import effective_size, log_mean, resample, weighted_moments
from jaxchoice.observations import Inequalities
from jaxchoice.posterior import sampling
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.sites import make_blocks

_PROPOSALS = ("ep", "optimal", "bootstrap")
_CANDIDATES = 8


@jax.tree_util.register_static
@dataclass(frozen=True)
class ParticleFilter:
    """Sequential Monte Carlo.

    Attributes:
        proposal: "bootstrap" moves each particle by the model alone. "ep" multiplies that by the period's EP sites,
            and resamples by them beforehand. "optimal" moves it by its law given the period's observations, and weights
            it by their likelihood given its past; both come from eight EP-guided candidates, without bias.
    """

    particles: int = 5000
    proposal: str = "ep"

    def __post_init__(self) -> None:
        sampling.require_draws(self.particles)
        if self.proposal not in _PROPOSALS:
            raise InputError(f"proposal must be one of {', '.join(_PROPOSALS)}, not {self.proposal!r}")

    @property
    def draws(self) -> int:
        return self.particles


@compiled()
def run(key: Array, model: DynamicProbit, data: Inequalities, method: ParticleFilter) -> Filtered:
    model, valid = prepared(model, data.design)
    blocks, reference, count = make_blocks(data, model.error_cov), run_filter(model, data, EP()), method.particles
    points = sampling.likelihood_points(data.longest * data.share.shape[1])
    candidates = _CANDIDATES if method.proposal == "optimal" else 1

    def step(cloud: tuple[Array, Array], _: Gaussian, period: Array) -> tuple[tuple[Array, Array], Gaussian, Report]:
        particles, log_weights = cloud
        parent_key, move_key, pick_key = jax.random.split(jax.random.fold_in(key, period), 3)
        centres, cov = moved(model, particles, period)
        guide = jax.tree.map(
            lambda part: part[period] * (method.proposal != "bootstrap"), reference.estimate.information
        )

        foresight = condition_each(Gaussian(centres, cov), guide)[1] * (method.proposal == "ep")
        chances = jax.nn.log_softmax(log_weights) + foresight
        parents = resample(parent_key, chances)
        priors, first, last = (
            Gaussian(centres[parents].repeat(candidates, 0), cov),
            data.starts[period],
            data.starts[period + 1],
        )
        draws, base, ratio = sampling.guided_draws(move_key, priors, guide, blocks, first, last, data.tied, points)
        options = (base + ratio).reshape(count, candidates)
        particles = draws.reshape(count, candidates, -1)[jnp.arange(count), jax.random.categorical(pick_key, options)]
        log_weights = log_mean(options) - foresight[parents]

        log_predictive = jnp.where(last > first, jax.nn.logsumexp(chances) + log_mean(log_weights), 0)
        ess = effective_size(log_weights)
        ess = jnp.minimum(ess, effective_size(chances)) if method.proposal == "ep" else ess
        report = Report(particles, log_weights, log_predictive, ess, reference.converged[period])
        return (particles, log_weights), weighted_moments(particles, log_weights), report

    start = sampling.repeated(model.initial, count).mean, jnp.zeros(count, model.initial_mean.dtype)
    _, posterior, reports = scan_periods(model, data.n_periods, step, start)
    # With little drift, the particles become copies of a few while each period's weights look healthy.
    known, sd = reference.estimate.posterior, jnp.sqrt(diagonal(reference.estimate.posterior.cov))
    strayed = (jnp.abs(posterior.mean - known.mean) > sd / 2) | (jnp.sqrt(diagonal(posterior.cov)) < sd / 2)
    routes = (f"particles, {method.proposal} proposal",) * data.n_periods
    return sampled_result(posterior, reports, routes, valid & data.valid, (strayed & (sd > 0)).any(1))
