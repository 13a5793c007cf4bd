"""The coefficients and the choices of periods to come."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.dynamic.driver import scan_periods
from jaxchoice.dynamic.inference import Posterior
from jaxchoice.dynamic.model import DynamicProbit, conformed, prepared, require_valid
from jaxchoice.errors import InputError
from jaxchoice.models.probit import Probit
from jaxchoice.numerics.arrays import as_array, require_finite
from jaxchoice.numerics.differences import difference_form, require_form
from jaxchoice.numerics.gaussian import Gaussian, push_forward


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Forecast:
    """Beliefs about the coefficients, `mean [..., p]` and `cov [..., p, p]`, with the model's `error_cov`."""

    mean: Array
    cov: Array
    error_cov: Array

    def choice_model(self, covariates: ArrayLike) -> Probit:
        """One person's choices at `covariates [..., n, p]`, with the coefficients' uncertainty integrated out.

        That is exact, since a Gaussian coefficient only adds to the errors. Covariates must be finite: give
        alternatives that will not be on offer any value, such as zero.
        """
        values = as_array(covariates)
        if values.ndim < 2 or values.shape[-1] != self.mean.shape[-1]:
            raise InputError(f"covariates must be [..., alternatives, {self.mean.shape[-1]}], not {values.shape}")
        require_form("error_cov", self.error_cov, values.shape[-2])
        require_finite("covariates", values)
        return _predictive(self, values)


@jax.jit
def _predictive(belief: Forecast, covariates: Array) -> Probit:
    # Differences come first, so that a large common level in the covariates cancels exactly.
    differences = covariates[..., 1:, :] - covariates[..., :1, :]
    noise = difference_form(belief.error_cov, covariates.shape[-2])
    gaps, cov = push_forward(Gaussian(belief.mean, belief.cov), differences, noise)
    return Probit(jnp.concatenate([jnp.zeros_like(gaps[..., :1]), gaps], -1), cov)


@jax.jit(static_argnames="steps")
def _forecast(model: DynamicProbit, last: Gaussian, steps: int) -> Forecast:
    model, valid = prepared(model, last.mean)
    model = replace(model, initial_mean=last.mean, initial_cov=last.cov)
    _, beliefs, _ = scan_periods(model, steps, lambda _, prior, __: (None, prior, None))
    mean, cov = (part[-1] * jnp.where(valid, 1.0, jnp.nan) for part in beliefs)
    return Forecast(mean, cov, model.error_cov)


def forecast(
    model: DynamicProbit,
    result: Posterior,
    steps: int = 1,
    *,
    transition: ArrayLike | None = None,
    drift_cov: ArrayLike | None = None,
) -> Forecast:
    """The coefficients `steps` periods after the last one of `result`, from `filter` or `smooth`.

    `transition` and `drift_cov` are those of the coming periods, `[p, p]` or `[steps, p, p]`. By default the model's
    last ones carry on.
    """
    if steps < 1:
        raise InputError(f"steps must be at least 1, not {steps}")
    n_periods, p = result.mean.shape
    model = conformed(model, p, None, n_periods)
    last_transition, last_drift_cov = model.dynamics(n_periods - 1)
    future = replace(
        model,
        transition=last_transition if transition is None else as_array(transition),
        drift_cov=last_drift_cov if drift_cov is None else as_array(drift_cov),
    )
    require_valid(conformed(future, p, None, steps))
    return _forecast(future, Gaussian(result.mean[-1], result.cov[-1]), steps)
