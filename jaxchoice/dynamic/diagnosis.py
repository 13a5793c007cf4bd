"""How far EP is off on the user's own data."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.dynamic.inference import checked, smooth
from jaxchoice.dynamic.model import DynamicProbit, prepared
from jaxchoice.dynamic.paths import require_affordable, weighted_paths
from jaxchoice.numerics.arrays import diagonal, is_traced
from jaxchoice.numerics.weights import effective_size, log_mean, pareto_shape, weighted_moments
from jaxchoice.observations import Inequalities, Observations
from jaxchoice.posterior.sampling import LEAST_EFFECTIVE, require_draws, require_samplable


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Checked:
    """The smoother, corrected by importance sampling.

    Attributes:
        mean: `[T, p]`.
        cov: `[T, p, p]`.
        log_likelihood: the log marginal likelihood.
        mean_error: `[T, p]`, EP's mean minus this one, in standard deviations. Its noise is up to `1 / sqrt(ess)`.
        sd_error: `[T, p]`, EP's standard deviation over this one, minus 1.
        log_likelihood_error: EP's minus this one.
        ess: the effective sample size.
        pareto_k: how heavy the weights' tail is.
    """

    mean: Array
    cov: Array
    log_likelihood: Array
    mean_error: Array
    sd_error: Array
    log_likelihood_error: Array
    ess: Array
    pareto_k: Array

    @property
    def reliable(self) -> Array:
        """Whether the correction itself can be trusted. If not, EP's joint posterior is far from the exact one."""
        return (self.pareto_k < 0.7) & (self.ess >= LEAST_EFFECTIVE)

    def __str__(self) -> str:
        verdict = "" if self.reliable else " These weights are too uneven for the check to be trusted."
        return (
            f"EP is off by at most {abs(self.mean_error).max():.2f} sd in a mean and"
            f" {abs(self.sd_error).max():.0%} in a standard deviation, sampling noise included, and by"
            f" {self.log_likelihood_error:.2f} in the log likelihood ({self.ess:,.0f} effective draws, Pareto k"
            f" {self.pareto_k:.2f}).{verdict}"
        )


@jax.jit(static_argnames="count")
def _check(key: Array, model: DynamicProbit, data: Inequalities, count: int) -> Checked:
    model, valid = prepared(model, data.design)
    draws, log_weights, guide = weighted_paths(key, model, data, data.n_periods, count)
    log_weights *= jnp.where(valid & data.valid & guide.converged, 1, jnp.nan)
    (mean, cov), (ep, _, log_evidence) = weighted_moments(draws, log_weights), guide.estimate
    sd, ep_sd = jnp.sqrt(diagonal(cov)), jnp.sqrt(diagonal(ep.cov))
    errors = (jnp.where(ep_sd == 0, 0, gap / sd) for gap in (ep.mean - mean, ep_sd - sd))
    evidence = log_mean(log_weights)
    return Checked(
        mean,
        cov,
        evidence,
        next(errors),
        next(errors),
        log_evidence.sum() - evidence,
        effective_size(log_weights),
        pareto_shape(log_weights),
    )


def check_ep(model: DynamicProbit, observations: Observations, key: Array, draws: int = 5000) -> Checked:
    """Weight paths from EP's smoother by the exact likelihood. Its cost is `draws` times the number of cases."""
    model, data = checked(model, observations), observations.inequalities
    require_draws(draws)
    require_samplable("check_ep", data, key, draws * data.n_periods * len(model.initial_mean))
    require_affordable("check_ep", data, draws, 1)
    result = _check(key, model, data, draws)
    if not is_traced(result) and jnp.isnan(result.log_likelihood):
        smooth(model, observations)  # raises, with the cause
    return result
