"""The static Bayesian probit: one Gaussian prior, and all observations at once."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import ConvergenceError, InputError, Status
from jaxchoice.models.base import ChoiceModel
from jaxchoice.models.mixture import Mixture
from jaxchoice.models.probit import Probit
from jaxchoice.numerics import gaussian
from jaxchoice.numerics.arrays import as_array, diagonal, einsum, float_dtype, is_traced, require_finite
from jaxchoice.numerics.compiling import compiled
from jaxchoice.numerics.covariances import is_covariance, require_covariance
from jaxchoice.numerics.differences import require_form
from jaxchoice.numerics.gaussian import Gaussian
from jaxchoice.numerics.weights import effective_size, log_mean, weighted_moments
from jaxchoice.observations import Inequalities, Observations, require_observations
from jaxchoice.posterior import ep, sampling, variational
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.predictive import Forecast
from jaxchoice.posterior.sampling import ExactSUN, Weighted
from jaxchoice.posterior.sites import Blocks, flat_sites, make_blocks
from jaxchoice.posterior.status import spoiled, status_of
from jaxchoice.posterior.sun import MOST_LATENT, SUN, Joint, additive_draws, latent_size, observed_rows, padded
from jaxchoice.posterior.variational import Fitted, VariationalBayes


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StaticPosterior:
    """What `bayesian_probit` returns.

    Attributes:
        log_likelihood: the log marginal likelihood; for variational Bayes, a lower bound on it.
        draws: `[count, p]`, if a key was given, with normalised `log_weights [count]`.
        route: how the result was computed.
    """

    mean: Array
    cov: Array
    log_likelihood: Array
    error_cov: Array
    status: Array
    draws: Array | None
    log_weights: Array | None
    route: str = field(metadata={"static": True})

    @property
    def sd(self) -> Array:
        return jnp.sqrt(diagonal(self.cov))

    @property
    def ess(self) -> Array | None:
        """The draws' effective sample size."""
        return None if self.log_weights is None else effective_size(self.log_weights)

    def choice_model(self, covariates: ArrayLike) -> ChoiceModel:
        """One person's predictive choices at `covariates [..., n, p]`: over the draws, or else over a Gaussian."""
        gaussian_model = Forecast(self.mean, self.cov, self.error_cov).choice_model(covariates)
        if self.draws is None or self.log_weights is None or self.route == "EP":
            return gaussian_model
        utilities = einsum("...np,sp->...sn", as_array(covariates), self.draws)
        return Mixture(Probit(utilities, self.error_cov), jnp.exp(self.log_weights))


def require_sun(data: Inequalities, blocks: Blocks) -> None:
    """Raise unless the posterior's SUN parameters can be written down."""
    if data.weighted or data.tied:
        cause = "sampling weights give no likelihood" if data.weighted else "a tie in the middle makes Γ singular"
        raise InputError(f"these observations have no SUN parameters: {cause}")
    if (size := latent_size(blocks)) > MOST_LATENT:
        raise InputError(f"the SUN would have {size:,} latent dimensions, and the limit is {MOST_LATENT:,}")


def try_rejection(key: Array, joint: Joint, count: int) -> Weighted | None:
    """Exact unweighted draws, unless too few proposals are accepted."""
    draws, log_probability, _ = additive_draws(key, padded(joint.sun()), count, sampling.LEAST_ACCEPTANCE)
    return None if np.isnan(draws).any() else Weighted(draws, jnp.full(count, log_probability))


def _checked(mean: ArrayLike, cov: ArrayLike, error_cov: ArrayLike, observations: Observations) -> tuple[Gaussian, Any]:
    require_observations(observations)
    (_, n, p), arrays = observations.covariates.shape, [as_array(part) for part in (mean, cov, error_cov)]
    dtype = float_dtype(*arrays, observations.inequalities.design)
    centre, spread, errors = (array.astype(dtype) for array in arrays)
    if (centre.shape, spread.shape, errors.ndim) != ((p,), (p, p), 2):
        raise InputError(f"prior_mean must be [{p}], prior_cov [{p}, {p}], and error_cov one matrix")
    require_form("error_cov", errors, n)
    require_finite("prior_mean", centre)
    require_covariance("prior_cov", spread)
    require_covariance("error_cov", errors)
    return Gaussian(centre, spread), errors


_blocks = jax.jit(make_blocks)


def probit_sun(prior_mean: ArrayLike, prior_cov: ArrayLike, error_cov: ArrayLike, observations: Observations) -> SUN:
    """The exact posterior of `bayesian_probit`, with one latent dimension for each inequality. It runs on the host."""
    prior, errors = _checked(prior_mean, prior_cov, error_cov, observations)
    sampling.require_one_device("probit_sun", observations.inequalities)
    require_sun(observations.inequalities, blocks := jax.device_get(_blocks(observations.inequalities, errors)))
    return Joint.of(jax.device_get(prior)).observing(*observed_rows(blocks)).sun()


def _summarized(sample: Weighted, error_cov: Array, route: str, converged: Any = True) -> StaticPosterior:
    status = status_of(True, converged, effective_size(sample.log_weights) < sampling.LEAST_EFFECTIVE)
    (mean, cov), log_weights = weighted_moments(*sample), jax.nn.log_softmax(sample.log_weights)
    return StaticPosterior(mean, cov, log_mean(sample.log_weights), error_cov, status, sample.draws, log_weights, route)


def _approximated(fitted: Fitted, error_cov: Array, route: str) -> StaticPosterior:
    (mean, cov), log_evidence, converged, draws = fitted
    log_weights = None if draws is None else jnp.full(len(draws), -np.log(len(draws)), draws.dtype)
    return StaticPosterior(mean, cov, log_evidence, error_cov, status_of(True, converged), draws, log_weights, route)


def _update(prior: Gaussian, error_cov: Array, data: Inequalities, method: EP) -> ep.Update:
    return ep.update(prior, data, error_cov, (0, data.n_periods), flat_sites(data, error_cov.dtype), method)


def _by_ep(prior: Gaussian, error_cov: Array, data: Inequalities, method: EP, key: Array | None) -> StaticPosterior:
    done = _update(prior, error_cov, data, method)
    draws = None if key is None else gaussian.draw(key, done.posterior, sampling.Sampler.draws)
    return _approximated(Fitted(done.posterior, done.log_evidence, done.converged, draws), error_cov, "EP")


def _by_variation(
    prior: Gaussian, error_cov: Array, data: Inequalities, method: VariationalBayes, key: Array | None
) -> StaticPosterior:
    fitted = variational.fit(prior, make_blocks(data, error_cov), data, key, method.draws)
    return _approximated(fitted, error_cov, "variational Bayes")


def _by_weights(prior: Gaussian, error_cov: Array, data: Inequalities, method: ExactSUN, key: Array) -> StaticPosterior:
    guide, blocks = _update(prior, error_cov, data, EP()), make_blocks(data, error_cov)
    points, priors = sampling.likelihood_points(blocks.share.size), sampling.repeated(prior, method.draws)
    draws, base, ratio = sampling.guided_draws(
        key, priors, guide.information, blocks, data.starts[0], data.starts[-1], data.tied, points
    )
    return _summarized(Weighted(draws, base + ratio), error_cov, sampling.GUIDED, guide.converged)


_SOLVERS: dict[type, Any] = {EP: _by_ep, VariationalBayes: _by_variation, ExactSUN: _by_weights}


@compiled()
def _solve(prior: Gaussian, error_cov: Array, data: Inequalities, method: Any, key: Array | None) -> StaticPosterior:
    result = _SOLVERS[type(method)](prior, error_cov, data, method, key)
    valid = data.valid & is_covariance(prior.cov) & is_covariance(error_cov)
    status = jnp.maximum(result.status, status_of(valid, True))
    return replace(spoiled(result, status), status=status)


def bayesian_probit(
    prior_mean: ArrayLike,
    prior_cov: ArrayLike,
    error_cov: ArrayLike,
    observations: Observations,
    method: EP | VariationalBayes | ExactSUN = EP(),
    key: Array | None = None,
) -> StaticPosterior:
    """The posterior of constant coefficients. Periods are ignored, and there may be more coefficients than cases.

    It works under `jit` and `vmap`, where `ExactSUN` always takes its weighted route. For gradients, use `filter` with
    one period.

    Args:
        key: gives draws. `ExactSUN` needs it.
    """
    if type(method) not in _SOLVERS:
        raise InputError(f"the method must be EP(), VariationalBayes() or ExactSUN(), not {method!r}")
    (prior, errors), data = _checked(prior_mean, prior_cov, error_cov, observations), observations.inequalities
    name, count = type(method).__name__, getattr(method, "draws", sampling.Sampler.draws)
    if not isinstance(method, EP):
        sampling.require_samplable(
            name, data, key if isinstance(method, ExactSUN) else jax.random.key(0), count * len(prior.mean)
        )
    if isinstance(method, ExactSUN) and key is not None and not data.tied and not is_traced(prior, errors, data, key):
        blocks = _blocks(data, errors)
        if not is_traced(blocks) and latent_size(blocks) <= sampling.MOST_REJECTION_DIMENSIONS:
            joint = Joint.of(jax.device_get(prior)).observing(*observed_rows(jax.device_get(blocks)))
            if (sample := try_rejection(key, joint, count)) is not None:
                return _summarized(sample, errors, sampling.REJECTION)
    result = _solve(prior, errors, data, method, key)
    if not is_traced(result) and int(result.status) > Status.COLLAPSED:
        raise ConvergenceError(f"{name} did not converge: scale the covariates, or narrow prior_cov")
    if not is_traced(result) and int(result.status) == Status.COLLAPSED:
        sampling.warn_of_collapse(name, "", float(effective_size(jnp.asarray(result.log_weights))))
    return result
