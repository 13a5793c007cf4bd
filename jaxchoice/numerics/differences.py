"""Covariances of n values of which only the differences matter.

Such a covariance is written either `[n, n]`, or `[n - 1, n - 1]` for the differences from the first value.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError


def require_form(name: str, cov: Any, n: int) -> None:
    if cov.shape[-2:] not in ((n, n), (n - 1, n - 1)):
        raise InputError(
            f"{name} has shape {cov.shape}; for {n} alternatives it must be {n} by {n},"
            f" or {n - 1} by {n - 1} for differences from alternative 0"
        )


def full_form(cov: Array, n: int) -> Array:
    """An `[..., n, n]` covariance with the same differences. It may be singular."""
    return cov if cov.shape[-1] == n else jnp.pad(cov, [(0, 0)] * (cov.ndim - 2) + [(1, 0), (1, 0)])


def difference_form(cov: Array, n: int) -> Array:
    """The `[..., n - 1, n - 1]` covariance of the differences from the first value."""
    if cov.shape[-1] < n:
        return cov
    return cov[..., 1:, 1:] - cov[..., :1, 1:] - cov[..., 1:, :1] + cov[..., :1, :1]


def from_base(cov: np.ndarray, base: int) -> np.ndarray:
    """The covariance of the differences from value `base`, for an `[n, n]` one."""
    contrast = np.insert(np.eye(len(cov) - 1), base, -1, 1)
    return np.asarray(contrast @ cov @ contrast.T)


def centred_form(cov: Array, n: int) -> Array:
    """The `[..., n, n]` covariance of the differences from the mean, which favours no value."""
    full = full_form(cov, n)
    half = full - full.mean(-1, keepdims=True)
    return half - half.mean(-2, keepdims=True)


def contrast_basis(n: int) -> np.ndarray:
    """Helmert's orthonormal basis of the vectors that sum to zero, as `[n, n - 1]`."""
    size = np.arange(1, n)
    return (np.triu(np.ones((n, n - 1))) - np.eye(n, n - 1, -1) * size) / np.sqrt(size * (size + 1))
