"""The probit probability of given tiers, for given utilities."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.numerics import rules, sequential
from jaxchoice.numerics.arrays import dot, float_dtype, is_traced
from jaxchoice.numerics.batching import map_batch
from jaxchoice.numerics.differences import full_form
from jaxchoice.numerics.orthant import batched_log_orthant, switch_off_each
from jaxchoice.observations.inequalities import ordered_pairs

_POINTS = 1024


def log_probability(utilities: Any, cov: Any, tiers: Any, may_tie: bool) -> Array:
    """For `utilities` and `tiers [..., n]`. `may_tie` says whether traced tiers can hold a tie in the middle."""
    n = tiers.shape[-1]
    *pairs, tied = ordered_pairs((tiers if is_traced(tiers) else np.asarray(tiers)).reshape(-1, n).astype(np.int32))
    better, worse, levels = (part.reshape(*tiers.shape[:-1], n - 1) for part in pairs)
    return _log_probability(
        utilities, cov, tiers, better, worse, levels, may_tie and n > 3 if is_traced(tied) else bool(tied.any())
    )


@jax.jit(static_argnames="tied")
def _log_probability(
    utilities: Array, cov: Array, tiers: Array, better: Array, worse: Array, levels: Array, tied: bool
) -> Array:
    n = tiers.shape[-1]
    eye = jnp.eye(n, dtype=float_dtype(utilities, cov))
    contrast = eye[better] - eye[worse]
    mean = dot(contrast, jnp.where(tiers >= 0, utilities, 0)[..., None])[..., 0]
    spread = dot(dot(contrast, full_form(cov, n)), contrast.mT)
    mean, spread = switch_off_each(mean, spread, levels >= 0)
    if not tied:
        return batched_log_orthant(mean, spread, _POINTS)
    each = jax.vmap(
        lambda mean, cov, levels: sequential.log_probability(mean, cov, rules.sobol(n - 2, _POINTS), levels)
    )
    return map_batch(jax.checkpoint(each), (mean, spread, levels), (1, 2, 1), 16)
