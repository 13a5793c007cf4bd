"""Borda-m: the best of a ranking gets m points, the next m - 1, and so on down to none."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel
from jaxchoice.numerics.arrays import as_array
from jaxchoice.ranks.distribution import rank_probabilities


def _require_depth(m: int, ranks: int) -> None:
    if not isinstance(m, int | np.integer) or not 1 <= m <= ranks:
        raise InputError(f"m must be a whole number from 1 to {ranks}, not {m!r}")


def borda_points(rank_probabilities: ArrayLike, m: int) -> Array:
    """`[..., alternative, m + 1]`: the probability of 0, 1, ..., m points, from at least the top m ranks."""
    ranks = jnp.asarray(as_array(rank_probabilities))
    _require_depth(m, ranks.shape[-1])
    scoring = ranks[..., m - 1 :: -1]
    return jnp.concatenate([jnp.maximum(1 - scoring.sum(-1, keepdims=True), 0), scoring], -1)


def expected_points(ranks: Any, m: Any) -> Any:
    """The mean Borda-m score under `ranks [..., alternative, rank]`. `m` may be an array over the batch."""
    xp = ranks.__array_namespace__()
    return (ranks * xp.maximum(xp.asarray(m)[..., None, None] - xp.arange(ranks.shape[-1]), 0).astype(ranks.dtype)).sum(
        -1
    )


def expected_borda(model: ChoiceModel, m: int | None = None, available: ArrayLike | None = None) -> Array:
    """`[..., alternative]`: the expected Borda-m score. By default m is the number of alternatives on offer."""
    offered = model.checked(available)
    if m is None:
        return _full_borda(model, offered)
    _require_depth(m, model.n_alternatives)
    return expected_points(rank_probabilities(model, top=m, available=offered), m)


@jax.jit
def _full_borda(model: ChoiceModel, available: Array) -> Array:
    """One point, and one more for each rival beaten: pairs suffice."""

    def score(one: ChoiceModel, offered: Array) -> Array:
        return offered * (1 + jnp.sum(one.pairwise_kernel() * offered, 1))

    return model.map(score, available, model.n_alternatives**2)
