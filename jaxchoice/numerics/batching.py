"""Large batches in bounded memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import bucket


def broadcast_batches(arrays: Sequence[Any], ranks: Sequence[int]) -> tuple[int, ...]:
    """The common leading shape, where `ranks` says how many trailing axes of each array belong to one item."""
    batches = [np.shape(array)[: np.ndim(array) - rank] for array, rank in zip(arrays, ranks, strict=True)]
    try:
        return np.broadcast_shapes(*batches)
    except ValueError:
        raise InputError(f"the leading axes {' and '.join(map(str, batches))} do not broadcast") from None


def map_batch(function: Callable[..., Any], arrays: Sequence[Array], ranks: Sequence[int], chunk: int) -> Any:
    """Apply `function`, which takes one leading batch axis, to the broadcast batch, at most `chunk` items at a time."""
    items = [array.shape[array.ndim - rank :] for array, rank in zip(arrays, ranks, strict=True)]
    batch = broadcast_batches(arrays, ranks)
    total = math.prod(batch)
    n_chunks = -(-total // chunk)
    size = -(-total // n_chunks) if total else 1

    def chunked(array: Array, item: tuple[int, ...]) -> Array:
        flat = jnp.broadcast_to(array, batch + item).reshape(total, *item)
        # Filling the last chunk with a real item keeps its gradient finite, and `function` is traced only once.
        return jnp.concatenate([flat, jnp.repeat(flat[:1], n_chunks * size - total, 0)]).reshape(n_chunks, size, *item)

    results = lax.map(lambda parts: function(*parts), list(map(chunked, arrays, items)))
    return jax.tree.map(
        lambda x: x.reshape(n_chunks * size, *x.shape[2:])[:total].reshape(batch + x.shape[2:]), results
    )


def block_size(group_sizes: np.ndarray, overhead: int, largest: int) -> int:
    """The power of two that cuts ragged groups into blocks most cheaply, if a block costs `overhead` extra items."""
    sizes = 2 ** np.arange(largest.bit_length())
    return int(min(sizes, key=lambda size: (-(-group_sizes // size)).sum() * (size + overhead)))


def cut_into_blocks(group: np.ndarray, n_groups: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Lay items out in blocks of `size`, each block within one group.

    Returns each slot's item as `[blocks, size]`, with -1 for padding, and each group's first block as `[n_groups + 1]`.
    """
    counts = np.bincount(group, minlength=n_groups)
    starts = np.append(0, np.cumsum(-(-counts // size)))
    order = np.argsort(group, kind="stable")
    slots = np.full(bucket(int(starts[-1])) * size, -1)
    slots[np.arange(len(group)) + (starts[:-1] * size - np.cumsum(counts) + counts)[group[order]]] = order
    return slots.reshape(-1, size), starts
