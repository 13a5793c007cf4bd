"""Expectation propagation over time.

The filter and the smoother are the same fixed point: each site matches moments against its period's posterior. They
differ only in whether that posterior has seen later periods. So one implicit derivative serves both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.dynamic.driver import kalman_filter, kalman_smoother, scan_periods, select
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import is_single
from jaxchoice.numerics.differences import full_form
from jaxchoice.numerics.fixed_point import implicit, iterate, with_derivatives_of
from jaxchoice.numerics.gaussian import Gaussian, Information, condition, displacement
from jaxchoice.numerics.orthant import require_points
from jaxchoice.observations import Inequalities
from jaxchoice.posterior.sites import Blocks, Refreshed, blend, flat_sites, make_blocks, refresh, summed

Kalman = Callable[[DynamicProbit, Information], tuple[Gaussian, Array]]


@jax.tree_util.register_static
@dataclass(frozen=True)
class EP:
    """Expectation propagation, with one multivariate site for each observation.

    Attributes:
        tolerance: stop when a sweep moves no mean or standard deviation by more than this many standard deviations.
            By default 1e-4, and 3e-3 in float32.
        max_sweeps: report a failure after this many.
        points: Sobol points for each site, used beyond four alternatives and for ties in the middle of a ranking.
            By default 256, and 1,024 for data with such ties.
    """

    tolerance: float | None = None
    max_sweeps: int = 1000
    points: int | None = None

    def __post_init__(self) -> None:
        if self.points is not None:
            require_points(self.points)
        if self.max_sweeps < 1 or not (self.tolerance is None or self.tolerance > 0):
            raise InputError(f"tolerance and max_sweeps must be positive, not {self.tolerance} and {self.max_sweeps}")

    def points_for(self, data: Inequalities) -> int:
        return self.points or (1024 if data.tied else 256)

    def tolerance_for(self, array: Array) -> float:
        return self.tolerance or (3e-3 if is_single(array) else 1e-4)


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
    nothing = Information(jnp.zeros_like(model.initial_cov), jnp.zeros_like(model.initial_mean))
    zero = jnp.zeros((), model.initial_mean.dtype)

    def read(tree: Any, index: Array) -> Any:
        return jax.tree.map(lambda leaf: lax.dynamic_index_in_dim(leaf, index), tree)

    def write(tree: Any, block: Any, index: Array) -> Any:
        return jax.tree.map(lambda leaf, new: lax.dynamic_update_index_in_dim(leaf, new, index, 0), tree, block)

    def step(workspace: tuple[Information, Information], prior: Gaussian, period: Array) -> tuple[Any, Gaussian, Any]:
        first = data.starts[period]
        n_blocks = data.starts[period + 1] - first

        def sweep(state: tuple[Any, ...], damping: Array, count: Array) -> tuple[tuple[Any, ...], Array]:
            scratch, posterior, log_normaliser, _, _ = state

            def visit(index: Array, carry: tuple[Information, Information, Array]) -> tuple[Any, ...]:
                scratch, information, correction = carry
                block = read(blocks, first + index)
                old = jax.tree.map(lambda site: jnp.where(count == 0, 0, site), read(scratch, index))
                update = refresh(block, old, select(posterior, None), data.tied, method.points_for(data))
                new = blend(old, update.sites, damping)
                information = jax.tree.map(jnp.add, information, select(summed(block, new), 0))
                return write(scratch, new, index), information, correction + update.log_correction[0]

            scratch, information, correction = lax.fori_loop(0, n_blocks, visit, (scratch, nothing, zero))
            updated, next_normaliser = condition(prior, information)
            state = scratch, updated, next_normaliser, information, log_normaliser + correction
            return state, displacement(posterior, updated)

        sites, scratch = workspace
        start = scratch, prior, zero, nothing, zero
        done = iterate(sweep, start, displacement(prior, prior), method.tolerance_for(zero), method.max_sweeps)
        scratch, posterior, _, information, log_evidence = done.state
        sites = lax.fori_loop(0, n_blocks, lambda i, sites: write(sites, read(scratch, i), first + i), sites)
        return (sites, scratch), posterior, (information, log_evidence, done.turns, done.converged)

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
        update = _refresh_all(data, blocks, sites, estimate.posterior, method)
        sites = blend(sites, update.sites, damping)
        information = _information(data, blocks, sites)
        posterior, next_normalisers = kalman_smoother(model, information)
        updated = Estimate(posterior, information, log_normalisers + _by_period(update.log_correction, data))
        return (sites, updated, next_normalisers, update.noise_gradient), displacement(estimate.posterior, posterior)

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
            update = _refresh_all(data, blocks, sites, posterior, method)
            log_evidence = log_normalisers + _by_period(update.log_correction, data)
            return update.sites, Estimate(posterior, information, log_evidence)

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
