"""What the filters that draw at random report for each period, and how that becomes a result."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.dynamic.results import Filtered
from jaxchoice.numerics.gaussian import Gaussian
from jaxchoice.posterior.sampling import LEAST_EFFECTIVE
from jaxchoice.posterior.status import spoiled, status_of


class Report(NamedTuple):
    draws: Array
    log_weights: Array
    log_predictive: Array
    ess: Array
    converged: Array  # whether the EP that guided the draws did


def sampled_result(
    posterior: Gaussian, reports: Report, routes: tuple[str, ...], valid: Array, strayed: Array | bool = False
) -> Filtered:
    collapsed = (reports.ess < LEAST_EFFECTIVE) | strayed
    converged = reports.converged.all() & jnp.isfinite(reports.log_predictive).all()
    status = status_of(valid, converged, collapsed.any())
    mean, cov, log_predictive, draws = spoiled((*posterior, reports.log_predictive, reports.draws), status)
    return Filtered(
        mean,
        cov,
        log_predictive.sum(),
        status,
        log_predictive=log_predictive,
        routes=routes,
        draws=draws,
        log_weights=jax.nn.log_softmax(reports.log_weights),
        ess=reports.ess,
        collapsed=collapsed,
    )
