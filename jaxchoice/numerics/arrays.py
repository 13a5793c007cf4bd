"""Conventions that every kernel shares: dtypes, matrix precision, shape buckets and checks of eager input."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError

# Accelerators round float32 products unless told not to, and a precision context misses custom derivative rules.
einsum = partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)
dot = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is under a JAX transformation, so that its value cannot be read."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def as_array(value: Any) -> Any:
    """A JAX array as it is, and anything else as a NumPy array, which costs no compilation."""
    if isinstance(value, jax.Array):
        return value
    return jnp.asarray(value) if is_traced(value) else np.asarray(value)


def float_dtype(*arrays: Any) -> np.dtype:
    """The common floating dtype as JAX sees it, at least float32."""
    dtype = jnp.result_type(*arrays, float)
    return np.dtype(np.float32 if dtype.itemsize < 4 else dtype)


def is_single(array: Any) -> bool:
    """Whether `array` has less than double precision."""
    return bool(array.dtype.itemsize < 8)


def bucket(size: int, steps: int = 4) -> int:
    """Round `size` up to one of `steps` values in each doubling, so that similar inputs share a compilation."""
    stride = max(1, (1 << max(size - 1, 0).bit_length()) // (2 * steps))
    return max(1, -(-size // stride) * stride)


def lifted(probabilities: Array) -> Array:
    """With zero where cancellation has left a vanishing probability just below it. Gradients pass untouched."""
    return probabilities - jax.lax.stop_gradient(jnp.minimum(probabilities, 0))


def symmetric(matrix: Array) -> Array:
    return (matrix + matrix.mT) / 2


def diagonal(matrix: Array) -> Array:
    return jnp.diagonal(matrix, axis1=-2, axis2=-1)


def first_place(name: str, faulty: Any) -> str:
    """`name` with the index of the first true entry, such as `cov[3]`."""
    index = np.argwhere(faulty)[0].tolist()
    return f"{name}{index}" if index else name


def checked_count(name: str, count: Any, most: int) -> int:
    if not isinstance(count, int | np.integer) or not 1 <= count <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most}, not {count!r}")
    return int(count)


def require_finite(name: str, array: Any) -> None:
    """Raise unless `array` is finite or traced."""
    if not is_traced(array) and not (finite := np.isfinite(np.asarray(array))).all():
        raise InputError(f"{first_place(name, ~finite)} is not finite")
