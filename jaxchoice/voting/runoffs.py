"""Two-round and instant runoff in a large electorate, where each round is a best-choice probability."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel, choices
from jaxchoice.numerics.arrays import is_traced
from jaxchoice.ranks.rationalizability import screened, spoiled
from jaxchoice.voting.majorities import is_level

_BRANCHES = (1, 16, 1024)


def _eliminate(fields: Array, chances: Array, shares: Array, keep: Array) -> tuple[Array, Array]:
    """Drop the last candidate from each of `fields [branches, n]` that has more than `keep`. A tie is drawn by lot.

    Branches that meet again are merged. Those that do not fit are lost, and their chance with them.
    """
    width, n = fields.shape
    least = jnp.where(fields, shares, jnp.inf).min(1, keepdims=True)
    losers = fields & is_level(shares, least) & (fields.sum(1, keepdims=True) > keep)
    # Candidates without a vote pass none on, so the order in which they go needs no lot.
    losers &= (least > 0) | (jnp.cumsum(losers, 1) == 1)
    outcomes = jnp.where(losers.any(1, keepdims=True), losers, jnp.arange(n) == 0)
    odds = (chances[:, None] * outcomes / outcomes.sum(1, keepdims=True)).ravel()
    gone = (~fields[:, None] | (losers[..., None] & jnp.eye(n, dtype=bool))).reshape(-1, n) | (odds == 0)[:, None]
    merged, index = jnp.unique(jnp.packbits(gone, axis=1), axis=0, size=width, fill_value=255, return_inverse=True)
    return jnp.unpackbits(merged, axis=1, count=n) == 0, jax.ops.segment_sum(odds, index.ravel(), width)


@jax.jit(static_argnames=("two_rounds", "width"))
def _runoff(model: ChoiceModel, available: Array, two_rounds: bool, width: int) -> Array:
    n, batch = model.n_alternatives, model.shape_with(available)
    eliminate = jnp.vectorize(_eliminate, signature="(w,n),(w),(w,n),()->(w,n),(w)")

    def hold_round(state: tuple[Array, Array], keep: Array) -> tuple[tuple[Array, Array], None]:
        shares = jnp.moveaxis(choices(model, jnp.moveaxis(state[0], -2, 0)), 0, -2)
        drops = n - 2 if two_rounds else 1
        return lax.fori_loop(0, max(drops, 1), lambda _, state: eliminate(*state, shares, keep), state), None

    fields = jnp.broadcast_to(available[..., None, :], (*batch, width, n))
    chances = jnp.broadcast_to(jnp.arange(width) == 0, (*batch, width)).astype(model.dtype)
    schedule = jnp.array([2, 1]) if two_rounds else jnp.arange(n - 1, 0, -1)
    (fields, chances), _ = lax.scan(hold_round, (fields, chances), schedule)
    complete = (chances.sum(-1) > 1 - 1e-6) & (fields.sum(-1) <= 1).all(-1)
    return jnp.sum(chances[..., None] * fields, -2) * jnp.where(complete, 1, jnp.nan)[..., None]


def runoff_winners(model: ChoiceModel, offered: Array, factor: Array | None, two_rounds: bool) -> Array:
    """For a model that has been `screened`."""
    model = jax.lax.stop_gradient(model) if is_traced(model) else model
    for width in _BRANCHES[1:2] if is_traced(model, offered) else _BRANCHES:
        wins = _runoff(model, offered, two_rounds, width)
        if is_traced(wins) or not np.isnan(wins).any():
            return spoiled(wins, factor)
    raise InputError(f"so many candidates tie exactly that drawing lots leaves over {_BRANCHES[-1]:,} fields at once")


def two_round(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[..., n]`: 1 for the winner when the first two by plurality meet head to head. Exact ties are drawn by lot."""
    return runoff_winners(model, *screened(model, available), two_rounds=True)


def instant_runoff(model: ChoiceModel, available: ArrayLike | None = None) -> Array:
    """`[..., n]`: 1 for the winner when the last by plurality leaves, round by round. Exact ties are drawn by lot."""
    return runoff_winners(model, *screened(model, available), two_rounds=False)
