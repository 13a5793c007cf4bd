"""The M-step of EM, whose missing data are the errors and the path.

By Fisher's identity, the evidence's gradient in a covariance `C` of `N` Gaussian terms gives their expected squares,
`N C + 2 C gradient C`. So autodiff supplies the whole E-step.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.numerics import linear
from jaxchoice.numerics.arrays import diagonal, dot, symmetric
from jaxchoice.numerics.differences import difference_form
from jaxchoice.numerics.gaussian import Gaussian
from jaxchoice.observations import Inequalities


class Expectations(NamedTuple):
    model: DynamicProbit  # under which they were taken
    n_cases: Array
    errors: Array  # Σ ε εᵀ, for differences from alternative 0
    shocks: Array  # [T, p, p]: η ηᵀ, where η is the step's departure from its mean
    cross: Array  # η βᵀ, with β the state before the step
    states: Array  # β βᵀ


def expanded(model: DynamicProbit, data: Inequalities) -> DynamicProbit:
    """For a model with its own dynamics in each period: with errors as differences, so gradients come in that form."""
    return replace(model, error_cov=difference_form(model.error_cov, data.contrast.shape[1]))


def _squares(cov: Array, gradient: Array, count: Array | int) -> Array:
    return count * cov + 2 * dot(dot(cov, symmetric(gradient)), cov)


def expect(model: DynamicProbit, gradient: DynamicProbit, smoothed: Gaussian, data: Inequalities) -> Expectations:
    """From an `expanded` model, and the evidence's gradient and the smoother there."""
    n_cases, shift = data.multiplicity.sum(), dot(model.initial_cov, gradient.initial_mean)
    centre = model.initial_mean
    initial = (
        _squares(model.initial_cov, gradient.initial_cov, 1)
        + jnp.outer(centre, centre + shift)
        + jnp.outer(shift, centre)
    )
    later = smoothed.cov + smoothed.mean[:, :, None] * smoothed.mean[:, None]
    return Expectations(
        model,
        n_cases,
        _squares(model.error_cov, gradient.error_cov, n_cases),
        _squares(model.drift_cov, gradient.drift_cov, 1),
        dot(model.drift_cov, gradient.transition),
        jnp.concatenate([initial[None], later[:-1]]),
    )


def with_still_coefficients_filled(drift_cov: Array) -> Array:
    """A unit variance for each coefficient that does not drift, which adds only a constant to the log density."""
    return drift_cov + jnp.eye(drift_cov.shape[-1], dtype=drift_cov.dtype) * (diagonal(drift_cov) == 0)[..., None]


def _log_density(cov: Array, squares: Array, count: Array | int) -> Array:
    relative, log_det, _ = linear.solve(cov, squares)
    return -jnp.sum(count * log_det + diagonal(relative).sum(-1)) / 2


def expected_log_density(model: DynamicProbit, known: Expectations, free: tuple[str, ...]) -> Array:
    """Of the complete data under an `expanded` model, up to terms that are not `free`."""
    total = jnp.zeros((), model.initial_mean.dtype)
    if "error_cov" in free:
        total += _log_density(model.error_cov, known.errors, known.n_cases)
    if "drift_cov" in free or "transition" in free:
        change = model.transition - known.model.transition
        shocks = known.shocks - 2 * symmetric(dot(known.cross, change.mT)) + dot(dot(change, known.states), change.mT)
        total += _log_density(with_still_coefficients_filled(model.drift_cov), shocks, 1)
    return total
