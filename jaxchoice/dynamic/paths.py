"""Whole paths drawn from EP and weighted by the exact likelihood."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.dynamic.driver import backward_messages, kalman_filter, select
from jaxchoice.dynamic.ep import Run, run_smoother
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.errors import InputError
from jaxchoice.numerics import gaussian
from jaxchoice.numerics.arrays import dot, is_traced
from jaxchoice.numerics.gaussian import Gaussian, condition_each, log_factor, push_forward
from jaxchoice.numerics.orthant import is_sampled
from jaxchoice.observations import Inequalities
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.likelihood import log_likelihoods
from jaxchoice.posterior.sampling import likelihood_points
from jaxchoice.posterior.sites import make_blocks

# In draws of one truncated normal; about an hour on two cores.
_MOST_WORK, _CLOSED_FORM_WORK = 1e11, 10


class Paths(NamedTuple):
    draws: Array  # [T, count, p]
    log_weights: Array  # [count]; their exponentials average to the evidence
    guide: Run


def require_affordable(name: str, data: Inequalities, count: int, passes: float) -> None:
    """Refuse `passes` over all observations for `count` paths each if they would take hours."""
    dimension, slots = data.levels.shape[1], data.share.size
    cases = slots if is_traced(data.share) else np.count_nonzero(np.asarray(data.share))
    each = dimension * likelihood_points(slots) if is_sampled(dimension, data.tied) else _CLOSED_FORM_WORK
    if (affordable := _MOST_WORK / max(passes * cases * each, 1)) < count:
        raise InputError(f"{name} would take hours on these data; the limit here is {int(affordable):,} draws")


def moved(model: DynamicProbit, previous: Array, period: Array) -> Gaussian:
    """The prior of `period` after each of the states `previous [count, p]`. The initial state is integrated out."""
    (transition, drift_cov), opening = model.dynamics(period), push_forward(model.initial, *model.dynamics(0))
    centres = jnp.where(period == 0, opening.mean, dot(previous, transition.T))
    return Gaussian(centres, jnp.where(period == 0, opening.cov, drift_cov))


def weighted_paths(key: Array, model: DynamicProbit, data: Inequalities, until: Array | int, count: int) -> Paths:
    """Independent paths given the observations up to period `until`, for a prepared model."""
    seen = (data.period <= until)[:, None]
    data = replace(data, multiplicity=data.multiplicity * seen, share=data.share * seen)
    blocks, guide = make_blocks(data, model.error_cov), run_smoother(model, data, EP())[0]
    information, points = guide.estimate.information, likelihood_points(data.share.size)
    ahead = jax.tree.map(jnp.add, information, backward_messages(model, information))

    def advance(state: tuple[Array, Array], period: Array) -> tuple[tuple[Array, Array], Array]:
        previous, log_weights = state
        draw_key, likelihood_key = jax.random.split(jax.random.fold_in(key, period))
        priors = moved(model, previous, period)
        draws = gaussian.draw(draw_key, condition_each(priors, select(ahead, period))[0], count)
        exact = log_likelihoods(
            likelihood_key, draws, blocks, data.starts[period], data.starts[period + 1], data.tied, points
        )
        return (draws, log_weights + exact - log_factor(select(information, period), draws)), draws

    start = (
        jnp.zeros((count, len(model.initial_mean)), model.initial_mean.dtype),
        jnp.full(count, kalman_filter(model, information)[1].sum()),
    )
    (_, log_weights), draws = lax.scan(advance, start, jnp.arange(data.n_periods))
    return Paths(draws, log_weights, guide)
