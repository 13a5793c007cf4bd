"""Expectation propagation for one Gaussian prior and one run of blocks."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.errors import InputError
from jaxchoice.numerics import small
from jaxchoice.numerics.arrays import is_single
from jaxchoice.numerics.fixed_point import iterate
from jaxchoice.numerics.gaussian import Gaussian, Information, condition, displacement
from jaxchoice.numerics.orthant import require_points
from jaxchoice.numerics.sharding import sum_over_shards
from jaxchoice.observations import Inequalities, Rows
from jaxchoice.posterior.sites import Blocks, Refreshed, blend, make_blocks, refresh, summed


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

    def refresh(self, data: Inequalities, blocks: Blocks, sites: Information, posterior: Gaussian) -> Refreshed:
        return refresh(blocks, sites, posterior, data.tied, data.weighted, self.points_for(data))

    def tolerance_for(self, array: Array) -> float:
        return self.tolerance or (3e-3 if is_single(array) else 1e-4)


class Update(NamedTuple):
    posterior: Gaussian
    information: Information
    log_evidence: Array
    sites: Information  # of the run's blocks, from its first
    sweeps: Array
    converged: Array


def read_block(tree: Any, first: Array, count: int = 1) -> Any:
    return jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, first, count, allow_negative_indices=False), tree)


def write_block(tree: Any, blocks: Any, first: Array) -> Any:
    write = partial(lax.dynamic_update_slice_in_dim, start_index=first, axis=0, allow_negative_indices=False)
    return jax.tree.map(write, tree, blocks)


def _unpacked(rows: Rows, error_cov: Array) -> Blocks:
    """`make_blocks` for a slice. XLA would otherwise fuse the slicing into each reader, and not vectorise those."""
    return make_blocks(jax.tree.map(lambda part: small.stored(part.astype(error_cov.dtype)), rows), error_cov)


def _lone_block(data: Inequalities, error_cov: Array, periods: tuple[Any, Any]) -> Blocks:
    """The block of a range that has at most one. Reading it before the sweeps spares each of them a loop."""
    first, last = data.span(data.rows, *periods)
    rows = read_block(data.rows, first)
    return _unpacked(rows._replace(levels=jnp.where(last > first, rows.levels, -1)), error_cov)


def update(
    prior: Gaussian, data: Inequalities, error_cov: Array, periods: tuple[Any, Any], scratch: Information, method: EP
) -> Update:
    """Sweep the blocks of a half-open range of `periods` until they converge. `scratch` is room for their sites."""
    lone = _lone_block(data, error_cov, periods) if data.mesh is None and len(scratch.shift) == 1 else None

    def on_device(shared: Any, rows: Rows, sites: Information) -> tuple[tuple[Information, Array], Information]:
        error_cov, periods, posterior, damping, turn = shared
        first, last = data.span(rows, *periods)

        def visit(index: Any, carry: tuple[Any, Information]) -> tuple[Any, Information]:
            sums, sites = carry
            block = _unpacked(read_block(rows, first + index), error_cov) if lone is None else lone
            # Unless the old sites are read only once, XLA copies all sites before it writes one block.
            old = jax.tree.map(lambda site: small.stored(jnp.where(turn == 0, 0, site)), read_block(sites, index))
            refreshed = method.refresh(data, block, old, jax.tree.map(lambda x: x[None], posterior))
            new = blend(old, refreshed.sites, damping)
            parts = summed(block, new), refreshed.log_correction
            return jax.tree.map(lambda total, part: total + part[0], sums, parts), write_block(sites, new, index)

        nothing = Information(jnp.zeros_like(posterior.cov), jnp.zeros_like(posterior.mean))
        start = (nothing, jnp.zeros((), error_cov.dtype)), sites
        return lax.fori_loop(0, last - first, visit, start) if lone is None else visit(0, start)

    def sweep(state: tuple[Any, ...], damping: Array, turn: Array) -> tuple[tuple[Any, ...], Array]:
        posterior, _, _, sites, log_normaliser = state
        shared = error_cov, periods, posterior, damping, turn
        (information, correction), sites = sum_over_shards(on_device, data.mesh, shared, data.rows, sites)
        updated, next_normaliser = condition(prior, information)
        state = updated, information, log_normaliser + correction, sites, next_normaliser
        return state, displacement(posterior, updated)

    zero = 0 * prior.mean[0]  # not a constant, for the reason that `iterate` gives
    start = prior, Information(zero * prior.cov, zero * prior.mean), zero, scratch, zero
    done = iterate(sweep, start, displacement(prior, prior), method.tolerance_for(zero), method.max_sweeps)
    posterior, information, log_evidence, sites, _ = done.state
    return Update(posterior, information, log_evidence, sites, done.turns, done.converged)
