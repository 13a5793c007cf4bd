"""The exact filter, whose SUN distribution gains a latent dimension with every inequality. It runs on the host."""

from collections.abc import Iterator
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.dynamic.driver import select
from jaxchoice.dynamic.model import DynamicProbit, prepared, require_valid
from jaxchoice.dynamic.paths import require_affordable, weighted_paths
from jaxchoice.dynamic.results import Filtered
from jaxchoice.dynamic.sampled import Report, sampled_result
from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import is_traced
from jaxchoice.numerics.weights import effective_size, log_mean, weighted_moments
from jaxchoice.observations import Inequalities
from jaxchoice.posterior import sampling
from jaxchoice.posterior.sampling import ExactSUN, Weighted
from jaxchoice.posterior.sites import Blocks, make_blocks
from jaxchoice.posterior.static import require_sun, try_rejection
from jaxchoice.posterior.sun import SUN, Joint, latent_size, observed_rows


@jax.jit
def _prepare(model: DynamicProbit, data: Inequalities) -> tuple[DynamicProbit, Blocks]:
    model, _ = prepared(model, data.design)
    return model, make_blocks(data, model.error_cov)


def _on_host(model: DynamicProbit, data: Inequalities) -> tuple[DynamicProbit, Blocks, np.ndarray]:
    sampling.require_one_device("the exact filter", data)
    require_valid(model)
    if is_traced(result := _prepare(model, data)):
        raise InputError("the exact filter's state grows with every period, so it cannot run under jit, vmap or grad")
    model, blocks = jax.device_get(result)
    return model, blocks, np.asarray(data.starts)


def _joints(model: DynamicProbit, blocks: Blocks, starts: np.ndarray) -> Iterator[Joint]:
    """The predictive and then the filtering distribution of each period in turn, computed on demand."""
    joint = Joint.of(model.initial)
    for period in range(len(starts) - 1):
        yield (joint := joint.moved(*model.dynamics(period)))
        yield (joint := joint.observing(*observed_rows(select(blocks, slice(*starts[period : period + 2])))))


def sun_at(model: DynamicProbit, data: Inequalities, period: int, predictive: bool) -> SUN:
    if not 0 <= period < data.n_periods:
        raise InputError(f"period must be from 0 to {data.n_periods - 1}, not {period}")
    model, blocks, starts = _on_host(model, data)
    require_sun(data, select(blocks, slice(starts[period + (not predictive)])))
    return next(islice(_joints(model, blocks, starts), 2 * period + (not predictive), None)).sun()


@jax.jit(static_argnames="count")
def _guided(key: Array, model: DynamicProbit, data: Inequalities, period: int, count: int) -> tuple[Weighted, Array]:
    draws, log_weights, guide = weighted_paths(key, model, data, period, count)
    return Weighted(draws[period], log_weights), guide.converged


@jax.jit(static_argnames="routes")
def _assemble(samples: Weighted, converged: Array, data: Inequalities, routes: tuple[str, ...]) -> Filtered:
    # An empty period leaves the evidence as it was, whatever its own draws estimate.
    latest = jax.lax.cummax(jnp.where(jnp.diff(data.starts) > 0, jnp.arange(1, data.n_periods + 1), 0))
    log_predictive = jnp.diff(jnp.pad(log_mean(samples.log_weights), (1, 0))[latest], prepend=0)
    reports = Report(*samples, log_predictive, effective_size(samples.log_weights), converged)
    return sampled_result(weighted_moments(*samples), reports, routes, data.valid)


def run(key: Array, model: DynamicProbit, data: Inequalities, method: ExactSUN) -> Filtered:
    require_affordable("ExactSUN", data, method.draws, (data.n_periods + 1) / 2)
    model, blocks, starts = _on_host(model, data)
    filtering, rejects, periods = islice(_joints(model, blocks, starts), 1, None, 2), not data.tied, []
    for period, own_key in enumerate(jax.random.split(key, data.n_periods)):
        rejects = (
            rejects and latent_size(select(blocks, slice(starts[period + 1]))) <= sampling.MOST_REJECTION_DIMENSIONS
        )
        sample = try_rejection(own_key, next(filtering), method.draws) if rejects else None
        # Acceptance only falls as the dimension grows, so one failure ends the attempts.
        rejects = sample is not None
        outcome = (sample, True) if rejects else _guided(own_key, model, data, period, method.draws)
        periods.append((outcome, sampling.REJECTION if rejects else sampling.GUIDED))
    outcomes, routes = zip(*periods, strict=True)
    return _assemble(*jax.tree.map(lambda *leaves: np.stack(leaves), *outcomes), data, routes)
