"""Kilani's (2024) route from best-choice probabilities on subsets to the probability of every rank."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.subsets import members, restricted, superset_sums

MOST_TABLE_ENTRIES = 2**27


def require_tabulable(model: ChoiceModel, kept_tables: int = 1) -> None:
    """Refuse before allocating. `kept_tables` is how many tables must be in memory at once."""
    n, limit = model.n_alternatives, model.most_tabulated
    if n > limit:
        raise InputError(f"{type(model).__name__} is tabulated on all subsets of up to {limit} alternatives, not {n}")
    if kept_tables * n * 2**n > MOST_TABLE_ENTRIES:
        raise InputError(
            f"{kept_tables} tables of {n} alternatives exceed {MOST_TABLE_ENTRIES} entries: split the batch"
        )


def _table(model: ChoiceModel, available: Array) -> Array:
    return restricted(model.table_kernel(), available)


def _block_marschak(model: ChoiceModel, available: Array) -> Array:
    """Lemma 1."""
    return superset_sums(_table(model, available), -1) * members(model.n_alternatives)


def theorem_ranks(model: ChoiceModel, available: Array, top: int) -> Array:
    """Theorem 1 for one model, as the sum of Lemma 1's values by set size, which loses fewer digits."""
    n = model.n_alternatives
    gives_rank = members(n).sum(1)[:, None] == n - jnp.arange(top)
    return dot(_block_marschak(model, available).T, gives_rank.astype(model.dtype))


@jax.jit(static_argnames="inverted")
def _tabulate(model: ChoiceModel, available: Array, inverted: bool) -> Array:
    return model.map(_block_marschak if inverted else _table, available, model.n_alternatives * 2**model.n_alternatives)


def _checked_tables(model: ChoiceModel, available: ArrayLike | None, inverted: bool) -> Array:
    offered = model.checked(available)
    require_tabulable(model, math.prod(jnp.broadcast_shapes(model.batch_shape, offered.shape[:-1])))
    return _tabulate(model, offered, inverted)


def best_choice_table(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[..., 2^n, n]`: row B holds the choice probabilities when the set bits of B are on offer and `available`."""
    return _checked_tables(model, available, inverted=False)


def block_marschak(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[..., 2^n, n]`: entry (A, i) is the probability that i is the best of A, and trails all that are not in A.

    Alternatives that are not `available` count as ranked last.
    """
    return _checked_tables(model, available, inverted=True)
