"""Observations as linear inequalities in the utilities, laid out in blocks for the kernels.

Sort a case's alternatives by tier. Without a tie in the middle, the observation is `n - 1` statements "this one beats
that one", an orthant. With one, it needs more statements than dimensions. Then each row is the gap between the first
alternative and another, and `levels` says which gaps must exceed which (see `numerics.tilting`).
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import bucket, float_dtype, is_traced
from jaxchoice.numerics.batching import block_size, cut_into_blocks
from jaxchoice.numerics.orthant import MOST_DIMENSIONS, is_sampled

_SMALLEST_POOL = 30


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Inequalities:
    """K blocks of B observations, each with d inequalities. A block lies within one period."""

    design: Array  # [K, p, d, B]: the covariates' differences
    contrast: Array  # [K, n, d, B]: 1 for the better alternative, -1 for the worse
    levels: Array  # [K, d, B]: negative where a row is padding
    multiplicity: Array  # [K, B]: how often the observation counts
    share: Array  # [K, B]: the part of one copy that is present, below 1 only for small weights and padding
    period: Array  # [K]
    starts: Array  # [T + 1]: each period's first block
    valid: Array  # false if traced input has a fault for which an eager call would have raised
    longest: int = field(metadata={"static": True})  # a bound on the blocks of one period
    tied: bool = field(metadata={"static": True})  # whether any observation is not an orthant
    repeated: bool = field(metadata={"static": True})  # whether any count may exceed 1
    weighted: bool = field(metadata={"static": True})

    @property
    def n_periods(self) -> int:
        return self.starts.shape[-1] - 1

    @property
    def batch_target(self) -> int:
        """How many observations a kernel should take at once."""
        return _block_costs(self.levels.shape[-2], self.tied)[1]


def _block_costs(dimension: int, tied: bool) -> tuple[int, int]:
    """A block's fixed cost in observations, and the largest block that stays in cache."""
    return (1, 32) if is_sampled(dimension, tied) else (32, 512)


def ordered_pairs(tiers: Any) -> tuple[Any, Any, Any, Any]:
    """Each row's better and worse alternative and its level, as `[N, n - 1]`, and which cases are not orthants."""
    xp, n = tiers.__array_namespace__(), tiers.shape[1]
    key = xp.where(tiers < 0, np.iinfo(tiers.dtype).max, tiers)
    order = xp.argsort(key, axis=1, stable=True)
    ranked = xp.take_along_axis(tiers, order, axis=1)
    row, offered = xp.arange(n - 1), ranked[:, 1:] >= 0
    opens = (ranked[:, 1:] != ranked[:, :-1]) & offered
    level = xp.cumsum(opens, axis=1)
    last_level = level[:, -1:]
    top_size = 1 + xp.sum(offered & (level == 0), axis=1, keepdims=True)
    in_tie = offered & ~opens & (level > 0)
    tied = xp.any(in_tie & ((level < last_level) | ((level == 1) & (top_size > 1))), axis=1, keepdims=True)
    # In an orthant, a tie at the top beats its successor, and every other alternative trails the tier above.
    last_above = xp.maximum.accumulate(xp.where(opens, row, 0), axis=1)
    better = xp.where(tied, 0, xp.where(row < top_size, row, last_above))
    worse = xp.where(tied, row + 1, xp.minimum(xp.maximum(row + 1, top_size), n - 1))
    levels = xp.where(offered & (last_level > 0), xp.where(tied, level, 1), -1)
    return xp.take_along_axis(order, better, axis=1), xp.take_along_axis(order, worse, axis=1), levels, tied


def _effective_weights(weights: Any, counts: Any, period: np.ndarray) -> Any:
    """Weights that sum to Kish's effective sample size, which gives a posterior the expected sandwich covariance.

    Each period has its own, as each wave of a survey does. A tiny period says nothing of the spread of its weights, so
    it is pooled with its neighbours.
    """
    xp = jnp if is_traced(weights, counts) else np
    pools, pool, filled = [], 0, 0
    for size in np.bincount(period, None if is_traced(counts) else counts):
        if filled >= _SMALLEST_POOL:
            pool, filled = pool + 1, 0
        pools.append(pool)
        filled += size
    pool_of = np.minimum(pools, max(pool - (filled < _SMALLEST_POOL), 0))[period]
    weights = weights / weights.max()
    sums = partial(jnp.bincount, length=pool + 1) if xp is jnp else np.bincount
    first, second = (sums(pool_of, counts * weights**power)[pool_of] for power in (1, 2))
    return weights * first / xp.where(second > 0, second, 1)


def build_inequalities(
    covariates: Any,
    tiers: Any,
    period: np.ndarray,
    n_periods: int,
    counts: Any,
    weights: Any,
    may_tie: bool,
    valid: Any,
) -> Inequalities:
    """Lay out checked arrays. `may_tie` stands in for looking when `tiers` is traced."""
    better, worse, levels, tied = ordered_pairs(tiers)
    n = tiers.shape[1]
    if is_traced(tiers):
        dimension, any_tied = n - 1, may_tie and n > 3
    else:
        dimension, any_tied = max(1, int((levels >= 0).sum(1).max(initial=0))), bool(tied.any())
    if dimension > MOST_DIMENSIONS:
        raise InputError(f"a case offers {dimension + 1} alternatives; the probit takes up to {MOST_DIMENSIONS + 1}")
    size = block_size(np.bincount(period), *_block_costs(dimension, any_tied))
    slots, starts = cut_into_blocks(period, n_periods, size)
    xp = jnp if is_traced(covariates, tiers, counts, weights) else np
    dtype = float_dtype(covariates)

    def blocked(array: Any, padding: int, dtype: Any) -> Array:
        """From `[N, ...]` to `[K, ..., B]`; slot -1 reads the padding."""
        padded = xp.concatenate([array.astype(dtype), xp.full((1, *array.shape[1:]), padding, dtype)])
        return jax.device_put(xp.moveaxis(padded[slots], 1, -1))

    better, worse, levels = better[:, :dimension], worse[:, :dimension], levels[:, :dimension]
    active, case = (levels >= 0)[..., None], np.arange(len(period))[:, None]
    # Unavailable alternatives may hold NaN, so their values are replaced before any arithmetic.
    covariates = xp.where((tiers >= 0)[..., None], covariates, 0)
    design = (covariates[case, better] - covariates[case, worse]) * active
    eye = xp.eye(n, dtype=np.int8)
    weight = xp.ones(len(period)) if weights is None or not len(period) else _effective_weights(weights, counts, period)
    return Inequalities(
        design=blocked(design.mT, 0, dtype),
        contrast=blocked(((eye[better] - eye[worse]) * active).mT, 0, np.int8),
        levels=blocked(levels, -1, np.int8),
        multiplicity=blocked(counts * weight, 0, dtype),
        share=blocked(xp.minimum(weight, 1) * (counts > 0), 0, dtype),
        period=jax.device_put(np.pad(period, (0, 1))[slots[:, 0]].astype(np.int32)),
        starts=jax.device_put(starts.astype(np.int32)),
        valid=jax.device_put(valid),
        longest=bucket(int(np.diff(starts).max()), steps=1),
        tied=any_tied,
        repeated=is_traced(counts) or bool((counts > 1).any()),
        weighted=weights is not None,
    )
