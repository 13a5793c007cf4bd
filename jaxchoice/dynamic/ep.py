"""Expectation propagation over time.

The filter and the smoother are the same fixed point: each site matches moments against its period's posterior. They
differ only in whether that posterior has seen later periods. So one implicit derivative serves both.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.dynamic.driver import kalman_filter, kalman_smoother, scan_periods, select
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.numerics.differences import full_form
from jaxchoice.numerics.fixed_point import implicit, iterate, with_derivatives_of
from jaxchoice.numerics.gaussian import Gaussian, Information, displacement
from jaxchoice.observations import Inequalities
from jaxchoice.posterior.ep import EP, read_block, update, write_block
from jaxchoice.posterior.sites import Blocks, Refreshed, blend, flat_sites, make_blocks, refresh, summed

Kalman = Callable[[DynamicProbit, Information], tuple[Gaussian, Array]]


class Estimate(NamedTuple):
    """The differentiable part of a run, by period."""

    posterior: Gaussian
    information: Information
    log_evidence: Array


class Run(NamedTuple):
    estimate: Estimate
    sites: Information
    sweeps: Array
    converged: Array


def blocks_of(model: DynamicProbit, data: Inequalities) -> Blocks:
    return make_blocks(data, full_form(model.error_cov, data.contrast.shape[1]))


def run_filter(model: DynamicProbit, data: Inequalities, method: EP) -> Run:
    """Sequential EP: each period's sites are swept to convergence before the next period is seen."""
    blocks = blocks_of(model, data)

    def step(workspace: tuple[Information, Information], prior: Gaussian, period: Array) -> tuple[Any, Gaussian, Any]:
        (sites, scratch), first, last = workspace, data.starts[period], data.starts[period + 1]
        done = update(prior, blocks, first, last, scratch, data, method)
        sites = lax.fori_loop(
            first, last, lambda i, sites: write_block(sites, read_block(done.sites, i - first), i), sites
        )
        return (sites, done.sites), done.posterior, (done.information, done.log_evidence, done.sweeps, done.converged)

    # Sweeps work in a scratch copy, because under `vmap` a loop copies all that it carries on every turn.
    workspace = flat_sites(blocks), select(flat_sites(blocks), slice(data.longest))
    (sites, _), posterior, (information, log_evidence, sweeps, converged) = scan_periods(
        model, data.n_periods, step, workspace
    )
    return Run(Estimate(posterior, information, log_evidence), sites, sweeps, converged)


def _by_period(tree: Any, data: Inequalities) -> Any:
    return jax.tree.map(lambda leaf: jax.ops.segment_sum(leaf, data.period, data.n_periods), tree)


def _map_blocks(function: Callable[..., Any], data: Inequalities, *trees: Any) -> Any:
    """Apply `function` to all blocks, as many at a time as stay in cache."""
    n_blocks, size = data.share.shape
    group = max(g for g in range(1, max(data.batch_target // size, 1) + 1) if n_blocks % g == 0)
    grouped = jax.tree.map(lambda leaf: leaf.reshape(-1, group, *leaf.shape[1:]), trees)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), lax.map(lambda xs: function(*xs), grouped))


def _information(data: Inequalities, blocks: Blocks, sites: Information) -> Information:
    return _by_period(_map_blocks(summed, data, blocks, sites), data)


def _refresh_all(data: Inequalities, blocks: Blocks, sites: Information, posterior: Gaussian, method: EP) -> Refreshed:
    def visit(blocks: Blocks, sites: Information, period: Array) -> Refreshed:
        return refresh(blocks, sites, select(posterior, period), data.tied, method.points_for(data))

    return _map_blocks(visit, data, blocks, sites, data.period)


def run_smoother(
    model: DynamicProbit, data: Inequalities, method: EP, sites: Information | None = None
) -> tuple[Run, Array]:
    """EP over the whole series, from `sites`. Also returns the evidence's derivative in each observation's noise."""
    blocks = blocks_of(model, data)
    sites = flat_sites(blocks) if sites is None else sites

    def sweep(state: tuple[Any, ...], damping: Array, _: Array) -> tuple[tuple[Any, ...], Array]:
        sites, estimate, log_normalisers, _ = state
        refreshed = _refresh_all(data, blocks, sites, estimate.posterior, method)
        sites = blend(sites, refreshed.sites, damping)
        information = _information(data, blocks, sites)
        posterior, next_normalisers = kalman_smoother(model, information)
        updated = Estimate(posterior, information, log_normalisers + _by_period(refreshed.log_correction, data))
        return (sites, updated, next_normalisers, refreshed.noise_gradient), displacement(estimate.posterior, posterior)

    information = _information(data, blocks, sites)
    posterior, log_normalisers = kalman_smoother(model, information)
    start = sites, Estimate(posterior, information, log_normalisers), log_normalisers, jnp.zeros_like(blocks.noise)
    tolerance = method.tolerance_for(log_normalisers)
    done = iterate(sweep, start, displacement(posterior, posterior), tolerance, method.max_sweeps)
    sites, estimate, _, noise_gradient = done.state
    return Run(estimate, sites, done.turns, done.converged), noise_gradient


def differentiable(run: Run, model: DynamicProbit, data: Inequalities, method: EP, smoothed: bool) -> Estimate:
    """The estimate of a run that saw no derivatives, with those of its fixed point in `model` and `data`."""
    kalman = kalman_smoother if smoothed else kalman_filter

    def estimate(inputs: tuple[DynamicProbit, Inequalities], sites: Information) -> Estimate:
        model, data = inputs
        blocks = blocks_of(model, data)

        def sweep(sites: Information) -> tuple[Information, Estimate]:
            information = _information(data, blocks, sites)
            posterior, log_normalisers = kalman(model, information)
            refreshed = _refresh_all(data, blocks, sites, posterior, method)
            log_evidence = log_normalisers + _by_period(refreshed.log_correction, data)
            return refreshed.sites, Estimate(posterior, information, log_evidence)

        tolerance = method.tolerance_for(sites.shift) / 10
        return sweep(implicit(lambda sites: sweep(sites)[0], sites, tolerance, method.max_sweeps))[1]

    return with_derivatives_of(estimate, (model, data), run.sites, run.estimate)


def evidence(model: DynamicProbit, data: Inequalities, method: EP, sites: Information | None) -> tuple[Array, Run]:
    """The log evidence of whole-series EP from a warm start, with a cheap first derivative in `model`."""
    run, noise_gradient = run_smoother(lax.stop_gradient(model), data, method, sites)
    if data.weighted:
        # A site with less than a whole share in its cavity does not leave the evidence stationary.
        return differentiable(run, model, data, method, smoothed=True).log_evidence.sum(), run
    # The evidence is stationary in the sites, so they can be held still.
    moving = kalman_filter(model, run.estimate.information)[1].sum()
    moving += jnp.sum(noise_gradient * blocks_of(model, data).noise)
    return run.estimate.log_evidence.sum() + (moving - lax.stop_gradient(moving)), run
