"""Large batches in bounded memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import bucket, einsum

_LONE_BLOCK_COST = 0.85  # groups of one block need no loop over their blocks


def broadcast_batches(arrays: Sequence[Any], ranks: Sequence[int]) -> tuple[int, ...]:
    """The common leading shape, where `ranks` says how many trailing axes of each array belong to one item."""
    batches = [np.shape(array)[: np.ndim(array) - rank] for array, rank in zip(arrays, ranks, strict=True)]
    try:
        return np.broadcast_shapes(*batches)
    except ValueError:
        raise InputError(f"the leading axes {' and '.join(map(str, batches))} do not broadcast") from None


def _chunk_size(total: int, chunk: int) -> int:
    """Whole vectors are faster, and a size that divides the batch saves copying the input and the output."""
    if total <= chunk:
        return max(total, 1)
    lanes = 8 if chunk >= 32 else 1
    sizes = range(chunk // lanes * lanes, chunk // 2, -lanes)
    return min(sizes, key=lambda size: -total % size)


def map_batch(
    function: Callable[..., Any],
    arrays: Sequence[Array],
    ranks: Sequence[int],
    chunk: int,
    weights: Array | None = None,
) -> Any:
    """Apply `function`, which takes one leading batch axis, to the broadcast batch, at most `chunk` items at a time.

    With `weights`, shaped like the batch, return the weighted sum of the results, which are then never all in memory.
    """
    items = [array.shape[array.ndim - rank :] for array, rank in zip(arrays, ranks, strict=True)]
    batch = broadcast_batches(arrays, ranks) if weights is None else weights.shape
    total = math.prod(batch)
    size = _chunk_size(total, chunk)
    n_chunks = -(-total // size)

    def chunked(array: Array, item: tuple[int, ...], filler: int = 1) -> Array:
        flat = jnp.broadcast_to(array, batch + item).reshape(total, *item)
        # Filling the last chunk with a real item keeps its gradient finite, and `function` is traced only once.
        padding = jnp.repeat(flat[:1] * np.array(filler, flat.dtype), n_chunks * size - total, 0)
        return jnp.concatenate([flat, padding]).reshape(n_chunks, size, *item)

    def apply(parts: list[Array | None], share: Array | None) -> Any:
        result = function(
            *(
                jnp.broadcast_to(array.reshape(item), (size, *item)) if part is None else part
                for array, item, part in zip(arrays, items, parts, strict=True)
            )
        )
        return result if share is None else jax.tree.map(lambda x: einsum("b,b...->...", share, x), result)

    parts = [None if x.size == math.prod(item) else chunked(x, item) for x, item in zip(arrays, items, strict=True)]
    shares = None if weights is None else chunked(weights, (), filler=0)
    results = lax.scan(lambda _, xs: (None, apply(*xs)), None, (parts, shares), n_chunks)[1]
    if weights is not None:
        return jax.tree.map(lambda x: x.sum(0), results)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:total].reshape(batch + x.shape[2:]), results)


def in_chunks(function: Callable[[slice], Sequence[Any]], count: int, chunk: int | None) -> Sequence[Any]:
    """The arrays of `function(slice(count))`, computed on the host `chunk` rows at a time to keep temporaries small."""
    if chunk is None or count <= chunk:
        return function(slice(count))
    results = [_aligned((count, *part.shape[1:]), part.dtype) for part in function(slice(1))]
    for start in range(0, count, chunk):
        for result, part in zip(results, function(slice(start, start + chunk)), strict=True):
            result[start : start + chunk] = part
    return results


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that starts on a cache line, which JAX's CPU backend takes over without a copy."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def block_size(group_sizes: np.ndarray, overhead: int, largest: int) -> int:
    """The round size that cuts ragged groups into blocks most cheaply, if a block costs `overhead` extra items."""
    sizes = [1 << power for power in range(largest.bit_length())]
    sizes += [3 * size // 2 for size in sizes if 16 <= size <= largest / 2]

    def cost(size: int) -> float:
        blocks = -(-group_sizes // size)
        return float(blocks.sum() * (size + overhead) * (_LONE_BLOCK_COST if blocks.max() <= 1 else 1))

    return min(sizes, key=cost)


def cut_into_blocks(
    group: np.ndarray, n_groups: int, size: int, n_blocks: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Lay items out in blocks of `size`, each block within one group. By default, `n_blocks` is a round number.

    Returns each slot's item as `[blocks, size]`, with -1 for padding, and each group's first block as `[n_groups + 1]`.
    """
    counts = np.bincount(group, minlength=n_groups)
    starts = np.pad(np.cumsum(-(-counts // size)), (1, 0))
    order = np.argsort(group, kind="stable")
    slots = np.full((n_blocks or bucket(int(starts[-1]))) * size, -1)
    slots[np.arange(len(group)) + (starts[:-1] * size - np.cumsum(counts) + counts)[group[order]]] = order
    return slots.reshape(-1, size), starts
