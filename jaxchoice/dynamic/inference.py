"""`filter` and `smooth`: checked input, one compiled call, and a result that says whether it can be trusted."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.dynamic.ep import EP, differentiable, run_filter, run_smoother
from jaxchoice.dynamic.model import DynamicProbit, conformed, prepared, require_valid
from jaxchoice.errors import ConvergenceError, InputError, Status
from jaxchoice.numerics.arrays import is_single, is_traced
from jaxchoice.numerics.gaussian import Information
from jaxchoice.observations import Inequalities, Observations


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Posterior:
    """The coefficients in each of T periods. Unless `status` is `Status.OK`, the numbers are NaN.

    Attributes:
        mean: `[T, p]`.
        cov: `[T, p, p]`.
        log_likelihood: the log marginal likelihood of all observations.
        information: each period's summed sites, the Gaussian stand-in for its likelihood.
        sweeps: how many EP took: `[T]` for the filter, and one number for the smoother.
        status: a `Status` code. Eager calls raise instead of returning a bad one.
    """

    mean: Array
    cov: Array
    log_likelihood: Array
    information: Information
    sweeps: Array
    status: Array

    @property
    def sd(self) -> Array:
        return jnp.sqrt(jnp.diagonal(self.cov, axis1=-2, axis2=-1))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Filtered(Posterior):
    """A filter's `Posterior`, with `log_predictive [T]`: each period's log likelihood given the earlier ones."""

    log_predictive: Array


@partial(jax.jit, static_argnames="smoothed")
def _infer(model: DynamicProbit, data: Inequalities, method: EP, smoothed: bool) -> Posterior:
    model, valid = prepared(model, data.design)
    frozen = lax.stop_gradient((model, data))
    run = run_smoother(*frozen, method)[0] if smoothed else run_filter(*frozen, method)
    converged = run.converged.all() & jnp.isfinite(run.estimate.log_evidence).all()
    status = jnp.where(valid & data.valid, jnp.where(converged, Status.OK, Status.NOT_CONVERGED), Status.INVALID_INPUT)
    # A product, unlike a selection, spoils the derivatives too.
    spoiler = jnp.where(status == Status.OK, 1.0, jnp.nan)
    posterior, information, log_evidence = jax.tree.map(
        lambda leaf: leaf * spoiler, differentiable(run, model, data, method, smoothed)
    )
    parts = posterior.mean, posterior.cov, log_evidence.sum(), information, run.sweeps, status
    return Posterior(*parts) if smoothed else Filtered(*parts, log_evidence)


def checked(model: DynamicProbit, observations: Observations, method: EP) -> DynamicProbit:
    """The model conformed to the observations."""
    if not isinstance(observations, Observations):
        raise InputError(f"observations must be Observations, not {type(observations).__name__}")
    if not isinstance(method, EP):
        raise InputError(f"the method must be jaxchoice.EP(), not {method!r}")
    _, n_alternatives, n_coefficients = observations.covariates.shape
    return conformed(model, n_coefficients, n_alternatives, observations.n_periods)


def _run(model: DynamicProbit, observations: Observations, method: EP, smoothed: bool) -> Posterior:
    model = checked(model, observations, method)
    result = _infer(model, observations.inequalities, method, smoothed)
    if is_traced(result.status) or int(result.status) == Status.OK:
        return result
    require_valid(model)
    if int(result.status) == Status.INVALID_INPUT:
        raise InputError(
            "the observations or the model hold values that are not valid; building them outside jit says which"
        )
    sweeps = np.asarray(result.sweeps)
    if sweeps.max() < method.max_sweeps:
        advice = ", or use float64" if is_single(result.mean) else ""
        raise ConvergenceError(f"EP lost its precision: scale the covariates, or narrow initial_cov{advice}")
    place = "" if smoothed else f" in period {sweeps.argmax()}"
    raise ConvergenceError(f"EP did not converge in {method.max_sweeps} sweeps{place}: raise EP(max_sweeps=...)")


def filter(model: DynamicProbit, observations: Observations, method: EP = EP(), key: Array | None = None) -> Filtered:
    """The coefficients of each period, given the observations up to and including it.

    It works under `jit`, `vmap` and `grad`. `key` is for methods that draw at random; EP does not.
    """
    result = _run(model, observations, method, smoothed=False)
    assert isinstance(result, Filtered)
    return result


def smooth(model: DynamicProbit, observations: Observations, method: EP = EP()) -> Posterior:
    """The coefficients of each period, given all observations. It works under `jit`, `vmap` and `grad`."""
    return _run(model, observations, method, smoothed=True)
