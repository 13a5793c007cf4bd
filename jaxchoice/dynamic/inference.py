"""`filter` and `smooth`: checked input, one compiled call, and a result that says whether it can be trusted."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.dynamic import adf, exact, particles
from jaxchoice.dynamic.adf import ADF
from jaxchoice.dynamic.ep import differentiable, run_filter, run_smoother
from jaxchoice.dynamic.model import DynamicProbit, conformed, prepared, require_valid
from jaxchoice.dynamic.padding import at_rest_after, padded, trimmed
from jaxchoice.dynamic.particles import ParticleFilter
from jaxchoice.dynamic.results import Filtered, Posterior
from jaxchoice.errors import ConvergenceError, InputError, Status
from jaxchoice.numerics.arrays import is_single, is_traced
from jaxchoice.numerics.compiling import compiled
from jaxchoice.observations import Inequalities, Observations, require_observations
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.sampling import ExactSUN, require_samplable, warn_of_collapse
from jaxchoice.posterior.status import spoiled, status_of
from jaxchoice.posterior.sun import SUN

FilterMethod = EP | ADF | ParticleFilter | ExactSUN
_SAMPLERS: dict[type, Any] = {ADF: adf.run, ParticleFilter: particles.run, ExactSUN: exact.run}


@compiled(static_argnames=("smoothed", "traced"), small_kernels=True)
def _solve(model: DynamicProbit, data: Inequalities, n_periods: int, method: EP, smoothed: bool, traced: bool) -> Any:
    """For a padded series. Only `traced` input can be asked for derivatives, which need all sites kept."""
    model, valid = prepared(model, data.design)
    model = at_rest_after(model, n_periods, data.n_periods)
    frozen = lax.stop_gradient((model, data))
    run = run_smoother(*frozen, method)[0] if smoothed else run_filter(*frozen, method, keep_sites=traced)
    status = status_of(valid & data.valid, run.converged.all() & jnp.isfinite(run.estimate.log_evidence).all())
    estimate = differentiable(run, model, data, method, smoothed) if traced else run.estimate
    (mean, cov), information, log_evidence = spoiled(estimate, status)
    return Posterior(mean, cov, log_evidence.sum(), status, information, run.sweeps), log_evidence


def _infer(model: DynamicProbit, data: Inequalities, method: EP, smoothed: bool) -> Any:
    solved = _solve(*padded(model, data), data.n_periods, method, smoothed=smoothed, traced=is_traced(model, data))
    result, log_predictive = trimmed(solved, data.n_periods)
    if smoothed:
        return result
    return Filtered(**vars(result), log_predictive=log_predictive, routes=("EP",) * data.n_periods)


def checked(model: DynamicProbit, observations: Observations) -> DynamicProbit:
    """The model conformed to the observations."""
    require_observations(observations)
    _, n_alternatives, n_coefficients = observations.covariates.shape
    return conformed(model, n_coefficients, n_alternatives, observations.n_periods)


def require_ep(method: object) -> None:
    if not isinstance(method, EP):
        raise InputError(f"only EP() smooths and learns, not {method!r}")


def _vouch(result: Any, model: DynamicProbit, method: FilterMethod) -> None:
    """Raise or warn for an eager result that is not to be trusted."""
    if is_traced(result.status) or (status := int(result.status)) == Status.OK:
        return
    if status == Status.COLLAPSED:
        period = int(np.argmax(result.collapsed))
        warn_of_collapse(type(method).__name__, f" in period {period}", float(result.ess[period]))
        return
    require_valid(model)
    if status == Status.INVALID_INPUT:
        raise InputError(
            "the observations or the model hold values that are not valid; building them outside jit says which"
        )
    if not isinstance(method, EP):
        raise ConvergenceError(f"{type(method).__name__} lost its precision, or the EP that guides it did not converge")
    sweeps = np.asarray(result.sweeps)
    if sweeps.max() < method.max_sweeps:
        advice = ", or use float64" if is_single(result.mean) else ""
        raise ConvergenceError(f"EP lost its precision: scale the covariates, or narrow initial_cov{advice}")
    place = f" in period {sweeps.argmax()}" if sweeps.ndim else ""
    raise ConvergenceError(f"EP did not converge in {method.max_sweeps} sweeps{place}: raise EP(max_sweeps=...)")


def filter(
    model: DynamicProbit, observations: Observations, method: FilterMethod = EP(), key: Array | None = None
) -> Filtered:
    """The coefficients of each period, given the observations up to and including it.

    Args:
        method: `EP()` works under `jit`, `vmap` and `grad`; `ADF()` and `ParticleFilter()` under `jit` and `vmap`;
            `ExactSUN()` only eagerly.
        key: for all but EP, which draws nothing.
    """
    model, data = checked(model, observations), observations.inequalities
    if isinstance(method, EP):
        result = _infer(model, data, method, smoothed=False)
    elif type(method) in _SAMPLERS:
        key = require_samplable(
            type(method).__name__, data, key, method.draws * data.n_periods * len(model.initial_mean)
        )
        result = _SAMPLERS[type(method)](key, model, data, method)
    else:
        raise InputError(f"the method must be EP(), ADF(), ParticleFilter() or ExactSUN(), not {method!r}")
    _vouch(result, model, method)
    return result


def smooth(model: DynamicProbit, observations: Observations, method: EP = EP()) -> Posterior:
    """The coefficients of each period, given all observations. It works under `jit`, `vmap` and `grad`."""
    require_ep(method)
    model = checked(model, observations)
    result = _infer(model, observations.inequalities, method, smoothed=True)
    _vouch(result, model, method)
    return result


def filtering_sun(model: DynamicProbit, observations: Observations, period: int) -> SUN:
    """The exact distribution of `period`'s coefficients, given the observations up to and including it."""
    return exact.sun_at(checked(model, observations), observations.inequalities, period, predictive=False)


def predictive_sun(model: DynamicProbit, observations: Observations, period: int) -> SUN:
    """The exact distribution of `period`'s coefficients, given the observations before it."""
    return exact.sun_at(checked(model, observations), observations.inequalities, period, predictive=True)
