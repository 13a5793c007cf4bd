"""Observations as linear inequalities in the utilities, laid out in blocks for the kernels.

Sort a case's alternatives by tier. Without a tie in the middle, the observation is `n - 1` statements "this one beats
that one", an orthant. With one, it needs more statements than dimensions. Then each row is the gap between the first
alternative and another, and `levels` says which gaps must exceed which (see `numerics.tilting`).
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import bucket, float_dtype, is_traced
from jaxchoice.numerics.batching import block_size, cut_into_blocks, in_chunks
from jaxchoice.numerics.orthant import MOST_DIMENSIONS, is_sampled
from jaxchoice.numerics.sharding import from_hosts, own_shards, shard

_NUMBERS_IN_CHUNK = 2**18
_NO_PERIOD = np.iinfo(np.int32).max
_FEW = 8  # so few periods, blocks or cases cost no more to run than fewer, and small data then share one shape


class Rows(NamedTuple):
    """The arrays of `Inequalities` that have a row for each block. With several devices, each holds some rows."""

    design: Array
    contrast: Array
    levels: Array
    multiplicity: Array
    share: Array
    period: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Inequalities:
    """K blocks of B observations, each with d inequalities. A block lies within one period."""

    design: Array  # [K, p, d, B]: the covariates' differences
    contrast: Array  # [K, n, d, B]: 1 for the better alternative, -1 for the worse
    levels: Array  # [K, d, B]: negative where a row is padding
    multiplicity: Array  # [K, B]: how often the observation counts
    share: Array  # [K, B]: the part of one copy that is present, below 1 only for small weights and padding
    period: Array  # [K]: rising on each device, and beyond all periods for a block of padding
    starts: Array  # [T + 1]: how many blocks come before each period
    valid: Array  # false if traced input has a fault for which an eager call would have raised
    longest: int = field(metadata={"static": True})  # a bound on the blocks of one period on one device
    tied: bool = field(metadata={"static": True})  # whether any observation is not an orthant
    repeated: bool = field(metadata={"static": True})  # whether any count may exceed 1
    weighted: bool = field(metadata={"static": True})
    mesh: Mesh | None = field(metadata={"static": True})  # the devices that share the blocks

    @property
    def n_periods(self) -> int:
        return self.starts.shape[-1] - 1

    @property
    def rows(self) -> Rows:
        return Rows(*(getattr(self, name) for name in Rows._fields))

    @property
    def batch_target(self) -> int:
        """How many observations a kernel should take at once."""
        return _block_costs(self.levels.shape[-2], self.tied)[1]

    def span(self, own: Rows, first: Array | int, last: Array | int) -> tuple[Array, Array]:
        """Where the periods from `first` up to `last` lie among one device's `own` blocks."""
        if self.mesh is None:
            return self.starts[first], self.starts[last]
        start, stop = jnp.searchsorted(own.period, jnp.array([first, last], own.period.dtype))
        return start, stop


def round_periods(n_periods: int) -> int:
    """The number of periods for which code is compiled."""
    return max(bucket(n_periods), _FEW)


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


def _layout(
    period: np.ndarray, n_periods: int, costs: tuple[int, int], mesh: Mesh | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each slot's case as `[blocks, size]` for this host's devices in turn, with `starts` and `longest`."""
    n_shards = own_shards(mesh)
    # Dealing the cases out in order of period gives every device its share of each.
    order = np.argsort(period, kind="stable")
    hands = [order[first::n_shards] for first in range(n_shards)]
    sizes = from_hosts(np.stack([np.bincount(period[hand], minlength=n_periods) for hand in hands]), mesh)
    size = max(block_size(sizes, *costs), _FEW if n_periods <= _FEW else 1)
    blocks = -(-sizes.reshape(-1, n_periods) // size)
    most = int(blocks.sum(1).max())
    # On large data, padding would cost more than compiling again.
    n_blocks = bucket(most, 4 if most * size < 2**19 else 64)
    n_blocks = max(n_blocks, _FEW) if size <= _FEW else n_blocks
    slots = [np.append(hand, -1)[cut_into_blocks(period[hand], n_periods, size, n_blocks)[0]] for hand in hands]
    starts = np.pad(np.cumsum(blocks.sum(0)), (1, 0)).astype(np.int32)
    return np.concatenate(slots, dtype=np.int32), starts, min(bucket(int(blocks.max()), steps=1), n_blocks)


def build_inequalities(
    covariates: Any,
    tiers: Any,
    period: np.ndarray,
    n_periods: int,
    counts: Any,
    weights: Any,
    may_tie: bool,
    valid: Any,
    mesh: Mesh | None,
) -> Inequalities:
    """Lay out checked arrays, with effective `weights`. `may_tie` stands in for looking when `tiers` is traced."""
    (n_cases, n, p), dtype = covariates.shape, float_dtype(covariates)
    xp = jnp if is_traced(covariates, tiers, counts, weights) else np

    def pairs_of(cases: slice) -> list[Any]:
        *pairs, tied = ordered_pairs(tiers[cases])
        return [*(part.astype(np.min_scalar_type(-n - 1)) for part in pairs), tied]

    *pairs, tied = in_chunks(pairs_of, n_cases, None if is_traced(tiers) else _NUMBERS_IN_CHUNK // n + 1)
    if is_traced(tiers):
        dimension, any_tied = n - 1, may_tie and n > 3
    else:
        dimension, any_tied = max(1, int((pairs[2] >= 0).any(0).sum())), bool(tied.any())
    repeated = is_traced(counts) or bool((counts > 1).any())
    dimension, any_tied, repeated = from_hosts([dimension, any_tied, repeated], mesh).max(0).tolist()
    if dimension > MOST_DIMENSIONS:
        raise InputError(f"a case offers {dimension + 1} alternatives; the probit takes up to {MOST_DIMENSIONS + 1}")
    slots, starts, longest = _layout(period, n_periods, _block_costs(dimension, bool(any_tied)), mesh)

    def rows_of(blocks: slice) -> list[Any]:
        cases = slots[blocks].ravel()
        present, slot = cases >= 0, np.arange(len(cases))[:, None]

        def read(array: Any) -> Any:
            """Padding reads any case, and is masked."""
            return xp.asarray(array[cases]) if n_cases else xp.zeros((len(cases), *array.shape[1:]), array.dtype)

        better, worse, levels = (read(part[:, :dimension]) for part in pairs)
        levels = xp.where(present[:, None], levels, -1)
        active, values = (levels >= 0)[..., None], read(covariates)
        # Unavailable alternatives may hold NaN, so their values are replaced before any arithmetic.
        design = xp.where(active, values[slot, better], 0) - xp.where(active, values[slot, worse], 0)
        contrast = ((better[..., None] == np.arange(n)).astype(np.int8) - (worse[..., None] == np.arange(n))) * active
        copies, each = read(counts) * present, 1 if weights is None else read(weights)
        parts = [(design.mT, dtype), (contrast.mT, np.int8), (levels, np.int8), (copies * each, dtype)]
        if repeated or weights is not None:  # otherwise the shares are the multiplicities, and are stored once
            parts.append((xp.minimum(each, 1) * (copies > 0), dtype))
        return [
            xp.moveaxis(part.reshape(-1, slots.shape[1], *part.shape[1:]), 1, -1).astype(kind) for part, kind in parts
        ]

    chunk = None if xp is jnp else _NUMBERS_IN_CHUNK // (slots.shape[1] * n * p) + 1
    block_period = np.append(period, np.int32(_NO_PERIOD))[slots[:, 0]].astype(np.int32)
    design, contrast, levels, *amounts = shard(list(in_chunks(rows_of, len(slots), chunk)), mesh)
    return Inequalities(
        design=design,
        contrast=contrast,
        levels=levels,
        multiplicity=amounts[0],
        share=amounts[-1],
        period=shard(block_period, mesh),
        starts=starts,  # type: ignore[arg-type]
        valid=valid,
        longest=longest,
        tied=bool(any_tied),
        repeated=bool(repeated),
        weighted=weights is not None,
        mesh=mesh,
    )
