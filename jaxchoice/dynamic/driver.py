"""The one scan over periods, and the Gaussian filter and smoother that run on it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.numerics.gaussian import Gaussian, Information, condition, pull_back, push_forward

# (workspace, the period's prior, the period) -> (workspace, the period's posterior, its report)
Step = Callable[[Any, Gaussian, Array], tuple[Any, Gaussian, Any]]


def scan_periods(model: DynamicProbit, n_periods: int, step: Step, workspace: Any = None) -> tuple[Any, Gaussian, Any]:
    """Predict, then `step`, for each period. Returns the last workspace, and the posteriors and reports, stacked."""

    def advance(carry: Any, period: Array) -> tuple[Any, Any]:
        workspace, belief = carry
        workspace, belief, report = step(workspace, push_forward(belief, *model.dynamics(period)), period)
        return (workspace, belief), (belief, report)

    (workspace, _), (beliefs, reports) = lax.scan(advance, (workspace, model.initial), jnp.arange(n_periods))
    return workspace, beliefs, reports


def select(tree: Any, index: Any) -> Any:
    """Index the first axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def kalman_filter(model: DynamicProbit, information: Information) -> tuple[Gaussian, Array]:
    """Each period's posterior and log normaliser, given one Gaussian factor a period."""

    def step(_: None, prior: Gaussian, period: Array) -> tuple[None, Gaussian, Array]:
        return None, *condition(prior, select(information, period))

    return scan_periods(model, len(information.shift), step)[1:]


def backward_messages(model: DynamicProbit, information: Information) -> Information:
    """What all later periods' factors say about each period's state."""

    def retreat(future: Information, period: Array) -> tuple[Information, Information]:
        known = jax.tree.map(jnp.add, future, select(information, period))
        return pull_back(known, *model.dynamics(period)), future

    nothing = jax.tree.map(jnp.zeros_like, select(information, 0))
    return lax.scan(retreat, nothing, jnp.arange(len(information.shift)), reverse=True)[1]


def kalman_smoother(model: DynamicProbit, information: Information) -> tuple[Gaussian, Array]:
    """As `kalman_filter`, with each posterior given all periods.

    A second filter runs backwards in information form. Unlike the usual backward gain, it needs no inverse of the
    predicted covariance, which is singular when a state contracts without drift.
    """
    filtered, log_normalisers = kalman_filter(model, information)
    return lax.map(lambda pair: condition(*pair)[0], (filtered, backward_messages(model, information))), log_normalisers
