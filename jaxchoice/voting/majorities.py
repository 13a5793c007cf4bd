"""Head-to-head majorities in a large electorate."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.models.base import ChoiceModel, Component
from jaxchoice.ranks.rationalizability import screened, spoiled


def is_level(a: Array, b: Array) -> Array:
    """Whether two shares or scores differ by no more than the rounding of long sums."""
    return jnp.abs(a - b) <= np.finfo(a.dtype).eps ** 0.75 * jnp.maximum(jnp.abs(a), jnp.abs(b))


@jax.jit(static_argnames="walkovers")
def head_to_head(model: ChoiceModel, available: Array, walkovers: bool = True) -> Array:
    """`[..., n, n]`: the share who choose row from {row, column}. The diagonal has all who are offered it.

    With `walkovers`, a member who is not offered the column chooses the row, and otherwise neither.
    """
    n = model.n_alternatives

    def pairs(one: Component, offered: Array) -> Array:
        contested = offered & ~jnp.eye(n, dtype=bool)
        return offered[:, None] * jnp.where(contested, one.pairwise_kernel(), offered | walkovers)

    return model.average(jax.vmap(pairs), available, n * n) * available[..., None, :]


def pairwise_majorities(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[..., n, n]`: the share of voters who prefer row to column; zero on the diagonal and for the unavailable."""
    offered, factor = screened(model, available)
    return spoiled(head_to_head(model, offered) * ~np.eye(model.n_alternatives, dtype=bool), factor)


@jax.jit
def _record(shares: Array, available: Array) -> tuple[Array, Array]:
    """Each candidate's Copeland score, and whether it beats all the others."""
    contests = available[..., None] & available[..., None, :] & ~jnp.eye(shares.shape[-1], dtype=bool)
    results = jnp.where(is_level(shares, shares.mT), 0.5, (jnp.sign(shares - shares.mT) + 1) / 2)
    scores = jnp.sum(results * contests, -1)
    return scores, available & (scores == contests.sum(-1))


def copeland_record(model: ChoiceModel, offered: Any, factor: Array | None) -> tuple[Array, Any]:
    """For a model that has been `screened`."""
    return _record(spoiled(head_to_head(model, offered), factor), offered)


def copeland_scores(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[..., n]`: one point for each head-to-head won, and a half for each tied."""
    return copeland_record(model, *screened(model, available))[0]


def condorcet_winner(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[...]`: the candidate who beats every other, or -1 if there is none."""
    unbeaten = copeland_record(model, *screened(model, available))[1]
    return jnp.where(unbeaten.any(-1), unbeaten.argmax(-1), -1)
