"""Expectation propagation over time.

The filter and the smoother are the same fixed point: each site matches moments against its period's posterior. They
differ only in whether that posterior has seen later periods. So one implicit derivative serves both.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.dynamic.driver import kalman_filter, kalman_smoother, scan_periods, select
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.numerics.differences import full_form
from jaxchoice.numerics.fixed_point import implicit, iterate
from jaxchoice.numerics.gaussian import Gaussian, Information, displacement
from jaxchoice.numerics.sharding import map_shards, sum_over_shards
from jaxchoice.observations import Inequalities, Rows
from jaxchoice.posterior.ep import EP, read_block, update, write_block
from jaxchoice.posterior.sites import blend, error_gradient, flat_sites, make_blocks, summed

# (some blocks, their sites) -> (a summand for each block, their new sites)
Visit = Callable[[Rows, Information], tuple[Any, Any]]


class Estimate(NamedTuple):
    """The differentiable part of a run, by period."""

    posterior: Gaussian
    information: Information
    log_evidence: Array


class Sites(NamedTuple):
    """Each observation's site, and their sum in each period."""

    each: Information
    information: Information


class Run(NamedTuple):
    estimate: Estimate
    sites: Any  # each observation's, if they were kept
    sweeps: Array
    converged: Array


def run_filter(model: DynamicProbit, data: Inequalities, method: EP, keep_sites: bool = False) -> Run:
    """Sequential EP: each period's sites are swept to convergence before the next period is seen."""

    def keep(period: Array, rows: Rows, sites: Information, new: Information) -> Information:
        first, last = data.span(rows, period, period + 1)
        return lax.fori_loop(first, last, lambda i, old: write_block(old, read_block(new, i - first), i), sites)

    def step(workspace: tuple[Any, Information], prior: Gaussian, period: Array) -> tuple[Any, Gaussian, Any]:
        sites, scratch = workspace
        done = update(prior, data, model.error_cov, (period, period + 1), scratch, method)
        sites = map_shards(keep, data.mesh, period, data.rows, sites, done.sites) if keep_sites else None
        return (sites, done.sites), done.posterior, (done.information, done.log_evidence, done.sweeps, done.converged)

    # Sweeps work in a scratch copy, because under `vmap` a loop copies all that it carries on every turn.
    dtype = model.error_cov.dtype
    workspace = flat_sites(data, dtype) if keep_sites else None, flat_sites(data, dtype, data.longest)
    (sites, _), posterior, (information, log_evidence, sweeps, converged) = scan_periods(
        model, data.n_periods, step, workspace
    )
    return Run(Estimate(posterior, information, log_evidence), sites, sweeps, converged)


def _group_size(rows: Rows, data: Inequalities) -> int:
    """As many blocks as stay in cache."""
    n_blocks, size = rows.share.shape
    return max(group for group in range(1, max(data.batch_target // size, 1) + 1) if n_blocks % group == 0)


def _visit_in_place(visit: Visit, data: Inequalities, rows: Rows, sites: Information) -> tuple[Any, Information]:
    """Copies nothing and skips the padding. Its reverse pass would take time quadratic in the blocks."""
    group = _group_size(rows, data)

    def step(sites: Information, first: Array) -> tuple[Information, Any]:
        some_rows, old = read_block((rows, sites), first, group)
        idle = jax.tree.map(jnp.zeros_like, jax.eval_shape(visit, some_rows, old))
        summands, new = lax.cond(some_rows.period[0] < data.n_periods, visit, lambda *_: idle, some_rows, old)
        return write_block(sites, new, first), summands

    sites, summands = lax.scan(step, sites, jnp.arange(0, len(rows.period), group))
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), summands), sites


def _visit_differentiably(visit: Visit, data: Inequalities, rows: Rows, sites: Information) -> tuple[Any, Any]:
    grouped = jax.tree.map(lambda leaf: leaf.reshape(-1, _group_size(rows, data), *leaf.shape[1:]), (rows, sites))
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), lax.map(lambda some: visit(*some), grouped))


def _by_period(walk: Any, visit: Any, data: Inequalities, shared: Any, sites: Information) -> tuple[Any, Any]:
    """`walk` all blocks on all devices. Returns their summands added up by period, and their new sites."""

    def on_device(shared: Any, rows: Rows, sites: Information) -> tuple[Any, Any]:
        summands, sites = walk(partial(visit, shared), data, rows, sites)
        return jax.tree.map(lambda leaf: jax.ops.segment_sum(leaf, rows.period, data.n_periods), summands), sites

    return sum_over_shards(on_device, data.mesh, shared, data.rows, sites)


def _add_up(error_cov: Array, rows: Rows, sites: Information) -> tuple[Information, None]:
    return summed(make_blocks(rows, error_cov), sites), None


def _refresh(data: Inequalities, method: EP, shared: Any, rows: Rows, sites: Information) -> tuple[Any, Information]:
    """Its summands are the new sites' information, and the old ones' evidence with its derivative in the errors."""
    error_cov, posterior, damping = shared
    blocks = make_blocks(rows, error_cov)
    refreshed = method.refresh(data, blocks, sites, select(posterior, jnp.minimum(rows.period, data.n_periods - 1)))
    sites = blend(sites, refreshed.sites, damping)
    gradient = error_gradient(rows.contrast, refreshed.noise_gradient)
    return (summed(blocks, sites), refreshed.log_correction, gradient), sites


def no_sites(model: DynamicProbit, data: Inequalities) -> Sites:
    shapes, dtype = (model.initial_cov.shape, model.initial_mean.shape), model.error_cov.dtype
    return Sites(flat_sites(data, dtype), Information(*(jnp.zeros((data.n_periods, *part), dtype) for part in shapes)))


def run_smoother(model: DynamicProbit, data: Inequalities, method: EP, sites: Sites | None = None) -> tuple[Run, Array]:
    """EP over the whole series, from `sites`. Also returns the evidence's `[n, n]` derivative in the errors."""
    sites = no_sites(model, data) if sites is None else sites
    unknown = Gaussian(sites.information.shift, sites.information.precision)
    zeros, no_gradient = jnp.zeros_like(unknown.mean[:, 0]), 0 * full_form(model.error_cov, data.contrast.shape[1])

    def turn(state: tuple[Any, ...], damping: Array, count: Array) -> tuple[tuple[Any, ...], Array]:
        sites, before, log_normalisers, *_ = state

        def sweep() -> tuple[Sites, Array, Array]:
            visit, shared = partial(_refresh, data, method), (model.error_cov, before, damping)
            (information, correction, gradient), each = _by_period(_visit_in_place, visit, data, shared, sites.each)
            return Sites(each, information), correction, gradient.sum(0)

        # The first turn only smooths the starting sites. Done inside the loop, the smoother is compiled once.
        sites, correction, gradient = lax.cond(count < 0, lambda: (sites, zeros, no_gradient), sweep)
        after, next_normalisers = kalman_smoother(model, sites.information)
        return (sites, after, next_normalisers, log_normalisers + correction, gradient), displacement(before, after)

    start, like = (sites, unknown, zeros, zeros, no_gradient), displacement(unknown, unknown)
    done = iterate(turn, start, like, method.tolerance_for(zeros), method.max_sweeps, primed=False)
    (each, information), posterior, _, log_evidence, gradient = done.state
    return Run(Estimate(posterior, information, log_evidence), each, done.turns, done.converged), gradient


def differentiable(run: Run, model: DynamicProbit, data: Inequalities, method: EP, smoothed: bool) -> Estimate:
    """The estimate of a run that saw no derivatives, with those of its fixed point in `model` and `data`."""

    def sweep(inputs: tuple[DynamicProbit, Inequalities], sites: Information) -> tuple[Information, Estimate]:
        model, data = inputs
        information, _ = _by_period(_visit_differentiably, _add_up, data, model.error_cov, sites)
        posterior, log_normalisers = (kalman_smoother if smoothed else kalman_filter)(model, information)
        visit, shared = partial(_refresh, data, method), (model.error_cov, posterior, 1)
        (_, correction, _), sites = _by_period(_visit_differentiably, visit, data, shared, sites)
        return sites, Estimate(posterior, information, log_normalisers + correction)

    tolerance = method.tolerance_for(model.error_cov) / 10
    return implicit(sweep, (model, data), (run.sites, run.estimate), tolerance, method.max_sweeps)[1]


def evidence(model: DynamicProbit, data: Inequalities, method: EP, sites: Sites | None) -> tuple[Array, Run]:
    """The log evidence of whole-series EP from a warm start, with a cheap first derivative in `model`."""
    run, gradient = run_smoother(lax.stop_gradient(model), data, method, sites)
    if data.weighted:
        # A site with less than a whole share in its cavity does not leave the evidence stationary.
        return differentiable(run, model, data, method, smoothed=True).log_evidence.sum(), run
    # The evidence is stationary in the sites, so they can be held still.
    moving = kalman_filter(model, run.estimate.information)[1].sum()
    moving += jnp.sum(gradient * full_form(model.error_cov, len(gradient)))
    return run.estimate.log_evidence.sum() + (moving - lax.stop_gradient(moving)), run
