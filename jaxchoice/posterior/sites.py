"""EP's sites: one Gaussian factor for each observation, on its d utility differences.

With cavity `N(m, V)`, and `g`, `H` the derivatives of the log likelihood `log Φ_d(m; V + noise)` in `m`, matching
moments gives the precision `-(I + H V)⁻¹ H` and the shift `(I + H V)⁻¹ (g - H m)`. Nothing singular is inverted.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.numerics import small
from jaxchoice.numerics.arrays import einsum
from jaxchoice.numerics.gaussian import Gaussian, Information
from jaxchoice.numerics.orthant import orthant_terms
from jaxchoice.observations import Inequalities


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
    half = einsum("pq,qdb->pdb", cov, design)
    return small.total(design[:, :, None] * half[:, None])


def make_blocks(data: Inequalities, error_cov: Array) -> Blocks:
    """Join the observations with the `[n, n]` covariance of the errors, in its dtype."""
    dtype = error_cov.dtype
    noise = jax.vmap(_project, (0, None))(data.contrast.astype(dtype), error_cov)
    return Blocks(
        data.design.astype(dtype), noise, data.levels, data.multiplicity.astype(dtype), data.share.astype(dtype)
    )


def flat_sites(blocks: Blocks) -> Information:
    """Sites that say nothing."""
    return Information(jnp.zeros_like(blocks.noise), jnp.zeros_like(blocks.noise[:, 0]))


def summed(blocks: Blocks, sites: Information) -> Information:
    """What each block's sites say about the coefficients: all that reaches the state."""

    def one(design: Array, multiplicity: Array, site: Information) -> Information:
        precision, shift = (small.stored(part * multiplicity) for part in site)
        weighted = small.matmul(design, precision)
        return Information(einsum("qdb,pdb->qp", weighted, design), einsum("pdb,db->p", design, shift))

    return jax.vmap(one)(blocks.design, blocks.multiplicity, sites)


def refresh(blocks: Blocks, sites: Information, posterior: Gaussian, tied: bool, points: int) -> Refreshed:
    """Update every site at once, given each block's `posterior` of the coefficients."""
    mean = small.merge_batch(einsum("kp,kpdb->kdb", posterior.mean, blocks.design))
    cov = small.merge_batch(jax.vmap(_project)(blocks.design, posterior.cov))
    (precision, shift), noise, levels, multiplicity, share = small.merge_batch((sites, *blocks[1:]))
    eye = small.eye_like(cov)

    undo, _ = small.inverse(eye - share * small.matmul(cov, precision))
    cavity_mean = small.matvec(undo, mean - share * small.matvec(cov, shift))
    cavity_cov = small.stored(small.symmetric(small.matmul(undo, cov)))
    terms = orthant_terms(cavity_mean, cavity_cov + noise, levels, tied, points)
    redo, _ = small.inverse(eye + small.matmul(terms.hessian, cavity_cov))
    # Asymmetry from rounding would grow with every sweep.
    new_precision = -small.symmetric(small.matmul(redo, terms.hessian))
    new_shift = small.matvec(redo, terms.gradient - small.matvec(terms.hessian, cavity_mean))

    # The old site's expectation under the cavity, which the likelihood's replaces.
    shrink, log_det = small.inverse(eye + small.matmul(cavity_cov, precision))
    pull = shift - small.matvec(precision, cavity_mean)
    move = small.matvec(shrink, small.matvec(cavity_cov, pull))
    log_site = (small.inner(cavity_mean, shift + pull) + small.inner(pull, move) - log_det) / 2

    active = levels >= 0
    pairs = small.outer(active, active)
    new_sites, correction, noise_gradient = small.split_batch(
        (
            Information(new_precision * pairs, new_shift * active),
            multiplicity * (terms.log_probability - log_site) * active.any(0),
            multiplicity * terms.cov_gradient * pairs,
        ),
        len(blocks.share),
    )
    return Refreshed(new_sites, correction.sum(-1), noise_gradient)


def blend(old: Information, new: Information, damping: Array) -> Information:
    return jax.tree.map(lambda before, after: before + damping * (after - before), old, new)
