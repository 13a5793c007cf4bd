"""Logit ranks for a few alternatives, by a recursion over the sets that fill the top places.

With weights `w = exp(utilities)`, let `f(S)` be the probability that S fills the top places, and `g(S)` be `f(S)` over
the weight outside S. Then `f(T) = Σ g(T - j) w[j]`, and i comes next with probability `w[i] Σ g(S)`. Every term is
positive, so tiny probabilities keep their relative accuracy. The cost is `n 2^n`.
"""

import math
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.models.logit import Logit
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.subsets import layers


def widest_spread(dtype: Any) -> float:
    """Beyond this, the smallest weight underflows."""
    return -math.log(np.finfo(dtype).tiny) - 2


@jax.custom_jvp
def _divide(a: Array, b: Array) -> Array:
    return a / b


@_divide.defjvp
def _divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The built-in rule forms `1 / b²`, which overflows."""
    quotient, b = _divide(*primals), primals[1]
    return quotient, tangents[0] / b - quotient * (tangents[1] / b)


def recursive_ranks(model: Logit, available: Array, top: int) -> Array:
    """`[batch, n, top]`; NaN beyond `widest_spread`. The work keeps the batch last, where it vectorises."""
    n, dtype = model.size, model.dtype
    utilities, offered = model.utilities.T, available.T
    gaps = jnp.where(offered, utilities - lax.stop_gradient(reduce(jnp.maximum, jnp.where(offered, utilities, -jnp.inf))), 0)
    weights = jnp.exp(jnp.where(gaps < -widest_spread(dtype), jnp.nan, gaps)) * offered
    ranks, ratio = [], None
    for sets, smaller in layers(n, top - 1):
        outside = (sets[..., None] != np.arange(n)).all(1).astype(dtype)
        terms = [ratio[rows] * weights[last] for rows, last in zip(smaller.T, sets.T, strict=True)] if ratio is not None else []
        filled = reduce(jnp.add, terms) if terms else jnp.ones_like(weights[:1])
        # The rest is summed, because subtracting from the total would cancel.
        rest = dot(outside, weights)
        ratio = _divide(filled, jnp.where(rest == 0, 1, rest))
        ranks.append(weights * dot(outside.T, ratio))
    return jnp.stack(ranks).T
