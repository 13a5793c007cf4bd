"""Tables over all subsets of n items. A row's index is a bitmask: bit j is set when item j is a member."""

from functools import cache
from itertools import combinations
from math import comb

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def members(n: int) -> Array:
    """`[2^n, n]`: whether each item is in each subset. Computed on the device, to keep it out of the program."""
    return (jnp.arange(2**n)[:, None] >> jnp.arange(n)) & 1 == 1


def superset_sums(table: Array, sign: int = 1) -> Array:
    """For each subset A of `table [..., 2^n, k]`, the sum over B ⊇ A of `sign^(|B| - |A|)` times row B.

    A sign of -1 is the Möbius inverse of a sign of 1. Going bit by bit costs `n 2^n`, and loses the fewest digits.
    """
    *batch, rows, width = table.shape
    for bit in range(rows.bit_length() - 1):
        halves = table.reshape(*batch, rows >> (bit + 1), 2, width << bit)
        without, within = halves[..., 0, :], halves[..., 1, :]
        table = jnp.stack([without + sign * within, within], -2).reshape(table.shape)
    return table


def restricted(table: Array, kept: Array) -> Array:
    """Row B of the result is row `B ∩ kept` of `table [..., 2^n, k]`."""
    bits = jnp.sum(kept << jnp.arange(kept.shape[-1]), -1)
    return jnp.take_along_axis(table, (jnp.arange(table.shape[-2]) & bits[..., None])[..., None], -2)


def count_up_to(n: int, largest: int) -> int:
    """How many subsets of n items have at most `largest` members."""
    return sum(comb(n, size) for size in range(largest + 1))


@cache
def layers(n: int, largest: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The subsets of each size up to `largest`, as two `[subsets, size]` arrays.

    The first has the members. The second has, for each member, the row of the layer below that lacks it.
    """
    result = []
    below: dict[tuple[int, ...], int] = {}
    for size in range(min(largest, n) + 1):
        sets = list(combinations(range(n), size))
        smaller = [[below[subset[:k] + subset[k + 1 :]] for k in range(size)] for subset in sets]
        result.append((np.array(sets, np.int32).reshape(len(sets), size), np.array(smaller, np.int32)))
        below = {subset: row for row, subset in enumerate(sets)}
    return result


def small_subsets(n: int, largest: int) -> np.ndarray:
    """All rows of `layers`, as `[subsets, largest]` members, padded with n."""
    width = min(largest, n)
    return np.vstack(
        [np.pad(sets, ((0, 0), (0, width - sets.shape[1])), constant_values=n) for sets, _ in layers(n, largest)]
    )


def subset_differences(values: Array, n: int, largest: int) -> Array:
    """The Möbius inverse over `small_subsets`: for each T, the sum over U ⊆ T of `(-1)^(|T| - |U|) values[U]`."""
    if min(n, largest) == 0:
        return values
    stack = layers(n, largest)
    starts = np.cumsum([0] + [len(sets) for sets, _ in stack])
    item, row, smaller = np.hstack(
        [
            np.stack([sets.ravel(), starts[size] + np.arange(sets.size) // size, starts[size - 1] + below.ravel()])
            for size, (sets, below) in enumerate(stack)
            if size
        ]
    )
    by_item = np.argsort(item, kind="stable").reshape(n, -1)
    pairs = row[by_item].astype(np.int32), smaller[by_item].astype(np.int32)
    return lax.scan(lambda table, pair: (table.at[pair[0]].add(-table[pair[1]]), None), values, pairs)[0]
