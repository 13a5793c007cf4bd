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
from jaxchoice.numerics.small import stored
from jaxchoice.numerics.subsets import layers, members

_GROUP = 6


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
    utilities, offered = stored(model.utilities.T), available.T
    gaps = jnp.where(offered, utilities - lax.stop_gradient(jnp.where(offered, utilities, -jnp.inf).max(0)), 0)
    weights = jnp.exp(jnp.where(gaps < -widest_spread(dtype), jnp.nan, gaps)) * offered
    # The weight outside a set is summed, because subtracting from the total would cancel. A small group of
    # alternatives has few subsets, so their sums are tabulated once.
    groups = [slice(first, min(first + _GROUP, n)) for first in range(0, n, _GROUP)]
    tables = [dot((~members(group.stop - group.start)).astype(dtype), weights[group]) for group in groups]
    bit = 2 ** (np.arange(n) % _GROUP)
    ranks, ratio = [], jnp.ones_like(weights[:1])
    for sets, smaller in layers(n, top - 1):
        inside = (sets[..., None] == np.arange(n)).any(1)
        rest = reduce(
            jnp.add, (table[inside[:, group] @ bit[group]] for group, table in zip(groups, tables, strict=True))
        )
        terms = [ratio[rows] * weights[last] for rows, last in zip(smaller.T, sets.T, strict=True)]
        ratio = _divide(reduce(jnp.add, terms) if terms else ratio, jnp.where(rest == 0, 1, rest))
        ranks.append(weights * dot((~inside.T).astype(dtype), ratio))
    return jnp.stack(ranks).T
