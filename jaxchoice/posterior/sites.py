"""EP's sites: one Gaussian factor for each observation, on its d utility differences.

With cavity `N(m, V)`, and `g`, `H` the derivatives of the log likelihood `log Φ_d(m; V + noise)` in `m`, matching
moments gives the precision `-(I + H V)⁻¹ H` and the shift `(I + H V)⁻¹ (g - H m)`. Nothing singular is inverted.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.numerics import small
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.differences import full_form
from jaxchoice.numerics.gaussian import Gaussian, Information
from jaxchoice.numerics.orthant import orthant_terms
from jaxchoice.numerics.sharding import map_shards
from jaxchoice.observations import Inequalities, Rows

_MOST_WRITTEN_OUT = 24


class Blocks(NamedTuple):
    """What EP reads of each block of observations. Shapes are those of `Inequalities`."""

    design: Array
    noise: Array  # [K, d, d, B]: the covariance of the errors' differences
    levels: Array
    multiplicity: Array
    share: Array


class Refreshed(NamedTuple):
    sites: Information  # [K, d, d, B] and [K, d, B]
    log_correction: Array  # [K]: what turns the old sites' Gaussian normaliser into EP's evidence
    noise_gradient: Array  # [K, d, d, B]: the evidence's derivative in `noise`, with the sites held still


def _project(design: Array, cov: Array) -> Array:
    """`designᵀ cov design` for each observation of one block."""
    half = dot(cov, design.reshape(len(design), -1)).reshape(design.shape)
    if len(design) > _MOST_WRITTEN_OUT:
        return small.total(design[:, :, None] * half[:, None])
    return small.stored(reduce(jnp.add, map(small.outer, design, half)))


def _each(function: Callable[..., Any], *blocks: Any) -> Any:
    """`vmap`, except for a single block: XLA has faster products without a batch."""
    if len(jax.tree.leaves(blocks)[0]) > 1:
        return jax.vmap(function)(*blocks)
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], blocks)))


def make_blocks(data: Inequalities | Rows, error_cov: Array) -> Blocks:
    """Join the observations with the covariance of the errors, in either form, and in its dtype."""
    dtype, error_cov = error_cov.dtype, full_form(error_cov, data.contrast.shape[1])
    noise = _each(lambda contrast: _project(contrast.astype(dtype), error_cov), data.contrast)
    return Blocks(
        data.design.astype(dtype), noise, data.levels, data.multiplicity.astype(dtype), data.share.astype(dtype)
    )


def flat_sites(data: Inequalities, dtype: Any, count: int | None = None) -> Information:
    """Sites that say nothing, for all blocks or for `count` on each device."""

    def zeros(_: None, levels: Array) -> Information:
        n_blocks, d, size = count or len(levels), *levels.shape[1:]
        return Information(jnp.zeros((n_blocks, d, d, size), dtype), jnp.zeros((n_blocks, d, size), dtype))

    return map_shards(zeros, data.mesh, None, data.levels)


def _gather(design: Array, matrices: Array) -> Array:
    """The sum of `design matrix designᵀ` over the observations of one block."""
    weighted = small.matmul(design, matrices)
    return dot(weighted.reshape(len(design), -1), design.reshape(len(design), -1).T)


def summed(blocks: Blocks, sites: Information) -> Information:
    """What each block's sites say about the coefficients: all that reaches the state."""

    def one(design: Array, multiplicity: Array, site: Information) -> Information:
        precision, shift = (small.stored(part * multiplicity) for part in site)
        return Information(_gather(design, precision), dot(design.reshape(len(design), -1), shift.ravel()))

    return _each(one, blocks.design, blocks.multiplicity, sites)


def error_gradient(contrast: Array, noise_gradient: Array) -> Array:
    """From a derivative in each observation's noise to each block's `[n, n]` one in the covariance of the errors."""
    return _each(_gather, contrast.astype(noise_gradient.dtype), noise_gradient)


@jax.jit(static_argnames=("tied", "weighted", "points"))
def refresh(
    blocks: Blocks, sites: Information, posterior: Gaussian, tied: bool, weighted: bool, points: int
) -> Refreshed:
    """Update every site at once, given each block's `posterior` of the coefficients."""

    def marginals(design: Array, belief: Gaussian) -> tuple[Array, Array]:
        return dot(belief.mean, design.reshape(len(design), -1)).reshape(design.shape[1:]), _project(design, belief.cov)

    mean, cov = small.merge_batch(_each(marginals, blocks.design, posterior))
    (precision, shift), noise, levels, multiplicity, share = small.merge_batch((sites, *blocks[1:]))
    eye = small.eye_like(cov)

    undo, log_det_removal = small.inverse(eye - share * small.matmul(cov, precision))
    cavity_mean = small.matvec(undo, mean - share * small.matvec(cov, shift))
    cavity_cov = small.stored(small.symmetric(small.matmul(undo, cov)))
    terms = orthant_terms(cavity_mean, cavity_cov + noise, levels, tied, points)
    redo, _ = small.inverse(eye + small.matmul(terms.hessian, cavity_cov))
    # Asymmetry from rounding would grow with every sweep.
    new_precision = -small.symmetric(small.matmul(redo, terms.hessian))
    new_shift = small.matvec(redo, terms.gradient - small.matvec(terms.hessian, cavity_mean))

    # The old site's expectation under the cavity, which the likelihood's replaces.
    pull = shift - small.matvec(precision, cavity_mean)
    if weighted:
        shrink, log_det = small.inverse(eye + small.matmul(cavity_cov, precision))
        move = small.matvec(shrink, small.matvec(cavity_cov, pull))
    else:  # a whole site times its cavity is the posterior
        move, log_det = small.matvec(cov, pull), -log_det_removal
    log_site = (small.inner(cavity_mean, shift + pull) + small.inner(pull, move) - log_det) / 2

    active = levels >= 0
    pairs = small.outer(active, active)
    new_sites, correction, noise_gradient = small.split_batch(
        (
            Information(new_precision * pairs, new_shift * active),
            multiplicity * (terms.log_probability - log_site) * active[0],
            multiplicity * terms.cov_gradient * pairs,
        ),
        len(blocks.share),
    )
    return Refreshed(new_sites, correction.sum(-1), noise_gradient)


def blend(old: Information, new: Information, damping: Array) -> Information:
    return jax.tree.map(lambda before, after: before + damping * (after - before), old, new)
