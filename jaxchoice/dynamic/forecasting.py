"""The coefficients and the choices of periods to come."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxchoice.dynamic.driver import scan_periods
from jaxchoice.dynamic.model import DynamicProbit, conformed, prepared, require_valid
from jaxchoice.dynamic.results import Posterior
from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import as_array
from jaxchoice.numerics.gaussian import Gaussian
from jaxchoice.posterior.predictive import Forecast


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
