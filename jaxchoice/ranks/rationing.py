"""Who gets what when alternatives are withdrawn or run out, in a large market.

People arrive in random order over a time from 0 to 1, and take the best that is left. Between two run-outs, demand is a
best-choice probability. Someone gets i after exactly the set T of better ones if all of T has run out and i has not.
So the rank obtained is a sum of Block–Marschak values, each times the length of that interval.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel, as_flags, choices, leader_sets, require_model
from jaxchoice.numerics.arrays import as_array, checked_count, einsum, first_place, is_traced, lifted
from jaxchoice.numerics.subsets import count_up_to
from jaxchoice.ranks.rationalizability import screened, spoiled
from jaxchoice.ranks.theorem import MOST_TABLE_ENTRIES, require_subsets


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Allocation:
    """The outcome of rationing. Amounts are shares of all people.

    Attributes:
        demand: `[..., n]`, the shares without rationing.
        shares: `[..., n]`, the shares with it.
        runs_out: `[..., n]`, the share of people served by then; infinite for what lasts.
        obtained: `[..., n, top]`, the share who get each alternative and had it at each rank.
    """

    demand: Array
    shares: Array
    runs_out: Array
    obtained: Array

    @property
    def unserved(self) -> Array:
        """`[...]`: the share who find nothing left."""
        return jnp.maximum(1 - self.shares.sum(-1), 0)

    @property
    def rank_obtained(self) -> Array:
        """`[..., top]`: the share who get their first choice, their second, and so on."""
        return self.obtained.sum(-2)


def _serve(model: ChoiceModel, capacities: Array, available: Array, stages: int) -> tuple[Array, Array]:
    """The final shares and the run-out times. Each stage lasts until something runs out."""

    def stage(state: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], None]:
        time, served, runs_out = state
        rates = choices(model, available & jnp.isinf(runs_out))
        left = jnp.maximum(capacities - served, 0)
        # Only a supply that ends within reach is divided, which keeps infinities out of the gradient.
        ends = (rates > 0) & (left <= rates * (1 - time))
        lasts = jnp.where(ends, jnp.where(ends, left, 0) / jnp.where(ends, rates, 1), 1 - time)
        length = lasts.min(-1, keepdims=True)
        runs_out = jnp.where(ends & (lasts == length), time + length, runs_out)
        return (time + length, served + length * rates, runs_out), None

    zeros = jnp.zeros_like(capacities)
    start = zeros[..., :1], zeros, jnp.where(capacities == 0, zeros, jnp.inf)
    return lax.scan(stage, start, length=stages)[0][1:]


@jax.jit(static_argnames=("pool", "top", "stages"))
def _allocate(
    model: ChoiceModel, capacities: Array, available: Array, pool: tuple[int, ...], top: int, stages: int
) -> Allocation:
    n = model.n_alternatives
    capacities = jnp.broadcast_to(capacities.astype(model.dtype), (*model.shape_with(available, capacities), n))
    spoiler = jnp.where((capacities >= 0).all(-1, keepdims=True), 1, jnp.nan)
    shares, runs_out = _serve(model, capacities, available, stages)

    leaders = leader_sets(n, pool, top - 1)
    kernel = jax.vmap(lambda one, offered: one.leaders_kernel(offered, pool, top - 1))
    values = model.average(kernel, available, leaders.size)
    ends = jnp.minimum(runs_out, 1)[..., None, :]
    intervals = jnp.maximum(ends - jnp.where(leaders, ends, 0).max(-1, keepdims=True), 0)
    is_rank = (leaders.sum(1)[:, None] == jnp.arange(top)).astype(values.dtype)
    obtained = einsum("...si,sr->...ir", values * intervals, is_rank)
    obtained = lifted(obtained)
    return Allocation(
        choices(model, available) * spoiler, shares * spoiler, runs_out * spoiler, obtained * spoiler[..., None]
    )


def ration(
    model: ChoiceModel, capacities: ArrayLike, available: ArrayLike | None = None, top: int | None = None
) -> Allocation:
    """Serve people in random order until each alternative's capacity is used up.

    Args:
        capacities: `[..., n]`, as shares of all people; infinite for no limit.
        top: how many ranks `obtained` covers. By default all that can occur, or if the limited alternatives have too
            many subsets, as many as a sixteenth of the model's limit allows.
    """
    offered, factor = screened(model, available)
    n, limits = model.n_alternatives, as_array(capacities)
    if limits.shape[-1:] != (n,):
        raise InputError(f"capacities must be [..., {n}], one for each alternative, not {limits.shape}")
    batch = model.shape_with(offered, limits)
    pool, stages = tuple(range(n)), n + 1
    if not is_traced(limits):
        limits = np.asarray(limits, float)
        if (faulty := ~(limits >= 0)).any():
            raise InputError(f"{first_place('capacities', faulty)} is negative or not a number")
        if (counted := np.isfinite(limits) & (limits > 1)).any():
            place = first_place("capacities", counted)
            raise InputError(f"{place} is above 1: give shares of all people, and infinity for no limit")
        rows = limits.reshape(-1, n)
        pool = tuple(np.flatnonzero((rows < 1).any(0)).tolist())
        stages = 1 + int(((rows > 0) & (rows <= 1)).any(0).sum())
    depth = _depth(model, len(pool), top, int(np.prod(batch)))
    return spoiled(_allocate(model, limits, offered, pool, depth, stages), _widened(factor, batch))


def _widened(factor: Array | None, batch: tuple[int, ...]) -> Array | None:
    return None if factor is None else jnp.broadcast_to(factor, batch)


def _depth(model: ChoiceModel, n_limited: int, top: Any, n_models: int) -> int:
    n, component = model.n_alternatives, model.component
    room = MOST_TABLE_ENTRIES // (4 * n * max(n_models, 1))
    if top is None:
        budget, top = min(component.most_subsets // 16, room), 1
        while top < min(n, n_limited + 1) and count_up_to(n_limited, top) <= budget:
            top += 1
    top = checked_count("top", top, n)
    require_subsets(component, count := count_up_to(n_limited, top - 1), "; lower top=")
    if count > room:
        raise InputError(
            f"{n_models:,} models on {count:,} subsets are too many to hold: split the batch, or lower top="
        )
    return top


def withdraw(
    model: ChoiceModel, withdrawn: ArrayLike, available: ArrayLike | None = None, top: int | None = None
) -> Allocation:
    """Take away the alternatives flagged in `withdrawn [..., n]`. `shares - demand` is where their demand goes.

    Best choices determine that total, but not how it splits between two withdrawn alternatives.
    """
    require_model(model)
    flags = as_flags("withdrawn", withdrawn, model.n_alternatives)
    return ration(model, (jnp if is_traced(flags) else np).where(flags, 0.0, np.inf), available, top)
