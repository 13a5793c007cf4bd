"""Sampling weights, on the scale at which they enter a posterior."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import is_traced
from jaxchoice.numerics.sharding import from_hosts

SMALLEST_POOL = 30


def effective_weights(
    weights: Any, counts: Any, period: np.ndarray, n_periods: int = 0, mesh: Mesh | None = None
) -> Any:
    """Weights that sum to Kish's effective sample size, which gives a posterior the expected sandwich covariance.

    Each period has its own, as each wave of a survey does. A tiny period says nothing of the spread of its weights, so
    it is pooled with its neighbours.
    """
    xp = jnp if is_traced(weights, counts) else np
    pools, pool, filled = [], 0, 0
    sizes = from_hosts(np.bincount(period, None if is_traced(counts) else counts, n_periods).astype(float), mesh).sum(0)
    for size in sizes:
        if filled >= SMALLEST_POOL:
            pool, filled = pool + 1, 0
        pools.append(pool)
        filled += size
    pool_of = np.minimum(pools, max(pool - (filled < SMALLEST_POOL), 0))[period]
    largest = from_hosts(xp.max(weights * (counts > 0), initial=0).astype(float), mesh).max()
    if xp is np and from_hosts(len(period), mesh).any() and not largest:
        raise InputError("every case has a weight or a count of zero")
    weights = weights / xp.where(largest > 0, largest, 1)
    sums = partial(jnp.bincount, length=pool + 1) if xp is jnp else partial(np.bincount, minlength=pool + 1)
    first, second = (
        from_hosts(sums(pool_of, counts * weights**power).astype(weights.dtype), mesh).sum(0)[pool_of]
        for power in (1, 2)
    )
    return weights * first / xp.where(second > 0, second, 1)
