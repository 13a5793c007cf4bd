"""Tables over all subsets of n items. A row's index is a bitmask: bit j is set when item j is a member."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def members(n: int) -> Array:
    """`[2^n, n]`: whether each item is in each subset. Computed on the device, to keep it out of the program."""
    return (jnp.arange(2**n)[:, None] >> jnp.arange(n)) & 1 == 1


def member_pairs(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every subset with each of its members: the bitmask, the member, and the subset as `[pairs, n]` booleans."""
    inside = (np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1
    subset, item = np.nonzero(inside)
    return subset, item, inside[subset]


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
