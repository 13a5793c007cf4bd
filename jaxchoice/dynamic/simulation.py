"""Data drawn from the model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxchoice.dynamic.model import DynamicProbit, conformed, prepared, require_valid
from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import as_array, dot, einsum, is_traced
from jaxchoice.numerics.differences import full_form
from jaxchoice.numerics.gaussian import covariance_root
from jaxchoice.observations.records import Faults, Observations, assemble, checked_covariates, checked_periods


class Simulation(NamedTuple):
    observations: Observations
    states: Array  # [T, p]


@jax.jit(static_argnames="n_periods")
def _draw(
    key: Array, model: DynamicProbit, covariates: Array, period: Array, available: Array, top: int, n_periods: int
) -> tuple[Array, Array]:
    model, valid = prepared(model, covariates)
    (n_cases, n, p), dtype = covariates.shape, model.initial_mean.dtype
    state_key, error_key = jax.random.split(key)
    shocks = jax.random.normal(state_key, (n_periods + 1, p), dtype)

    def move(state: Array, period: Array) -> tuple[Array, Array]:
        transition, drift_cov = model.dynamics(period)
        state = dot(transition, state) + dot(covariance_root(drift_cov), shocks[period])
        return state, state

    first = model.initial_mean + dot(covariance_root(model.initial_cov), shocks[-1])
    states = lax.scan(move, first, jnp.arange(n_periods))[1]
    errors = dot(jax.random.normal(error_key, (n_cases, n), dtype), covariance_root(full_form(model.error_cov, n)).T)
    utilities = jnp.where(available, einsum("cnp,cp->cn", covariates, states[period]) + errors, -jnp.inf)
    places = jnp.argsort(jnp.argsort(-utilities, 1), 1)
    return jnp.where(available, jnp.minimum(places, top), -1).astype(jnp.int32), states * jnp.where(valid, 1.0, jnp.nan)


def simulate(
    key: Array,
    model: DynamicProbit,
    covariates: ArrayLike,
    *,
    period: ArrayLike | None = None,
    n_periods: int | None = None,
    available: ArrayLike | None = None,
    top: int = 1,
) -> Simulation:
    """Draw a path of coefficients, and for each case in `covariates [N, n, p]` its `top` ranks.

    `period`, `n_periods` and `available` are as in `Observations.from_choices`.
    """
    values = checked_covariates(covariates)
    n_cases, n, p = values.shape
    periods, n_periods = checked_periods(period, n_periods, n_cases)
    offered = np.ones((n_cases, n), bool) if available is None else as_array(available).astype(bool)
    if offered.shape != (n_cases, n) or top < 1:
        raise InputError(f"available must be shaped {(n_cases, n)} and top at least 1, not {offered.shape} and {top}")
    model = conformed(model, p, n, n_periods)
    require_valid(model)
    tiers, states = _draw(key, model, values, periods, offered, top, n_periods)
    tiers = tiers if is_traced(tiers) else np.asarray(tiers)
    return Simulation(assemble(values, tiers, periods, n_periods, None, None, False, Faults()), states)
