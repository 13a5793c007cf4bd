"""Kilani's (2024) route from best-choice probabilities on subsets to the probability of every rank."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel, Component, leader_sets, require_model
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.subsets import count_up_to, members, superset_sums

MOST_TABLE_ENTRIES = 2**27
_QUADRATURE_ERROR = 1e-8  # of tables that were themselves computed, such as a probit's


def require_subsets(model: Component, count: int, advice: str = "") -> None:
    """Refuse before allocating."""
    if count > model.most_subsets:
        shown = f"{count:,}" if count < 10**12 else f"over 10^{len(str(count)) - 1}"
        raise InputError(
            f"that needs {shown} subsets of {model.size} alternatives, and the limit for a {type(model).__name__} in"
            f" {model.dtype} is {model.most_subsets:,}{advice}"
        )


def is_negative(values: Any, n_leaders: Any) -> Any:
    """Whether Block–Marschak values, each a sum of `2^n_leaders` terms, are negative beyond rounding."""
    return (values < -4 * np.finfo(values.dtype).eps * 2.0**n_leaders) & (values < -_QUADRATURE_ERROR)


def _lemma(table: Array) -> Array:
    return superset_sums(table, -1) * members(table.shape[-1])


def uses_table(n: int, top: int) -> bool:
    """Whether the top ranks need so many of the subsets that tabulating them all is faster."""
    return n <= 4 or 2 * count_up_to(n, top - 1) > 2**n


def theorem_ranks(model: Component, available: Array, top: int) -> Array:
    """Theorem 1 for one model, as the sum of Lemma 1's values by set size, which loses fewer digits."""
    n = model.size
    if uses_table(n, top):
        values, leaders = _lemma(model.table_kernel(available)), ~members(n)
    else:
        pool = tuple(range(n))
        values, leaders = model.leaders_kernel(available, pool, top - 1), leader_sets(n, pool, top - 1)
    return dot(values.T, (leaders.sum(1)[:, None] == jnp.arange(top)).astype(values.dtype))


@jax.jit(static_argnames="inverted")
def tabulate(model: ChoiceModel, available: Array, inverted: bool) -> Array:
    """`best_choice_table`, or if `inverted` `block_marschak`, without their checks."""
    n = model.n_alternatives
    table = model.average(jax.vmap(lambda one, offered: one.table_kernel(offered)), available, n * 2**n)
    return _lemma(table) if inverted else table


def _checked_tables(model: ChoiceModel, available: ArrayLike | None, inverted: bool) -> Array:
    require_model(model)
    offered, n = model.checked(available), model.n_alternatives
    require_subsets(model.component, 2**n)
    if (count := math.prod(model.shape_with(offered))) * n * 2**n > MOST_TABLE_ENTRIES:
        raise InputError(f"{count:,} tables of {n} alternatives exceed {MOST_TABLE_ENTRIES:,} entries: split the batch")
    return model.vouched(tabulate(model, offered, inverted))


def best_choice_table(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[..., 2^n, n]`: row B holds the choice probabilities when the set bits of B are on offer and `available`."""
    return _checked_tables(model, available, inverted=False)


def block_marschak(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[..., 2^n, n]`: entry (A, i) is the probability that i is the best of A, and trails all that are not in A.

    Alternatives that are not `available` count as ranked last. A negative entry shows that the model does not come
    from rankings.
    """
    return _checked_tables(model, available, inverted=True)
