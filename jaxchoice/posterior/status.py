"""How a posterior's computation ended, decided under `jit`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.errors import Status


def status_of(valid: Any, converged: Any, collapsed: Any = False) -> Array:
    finished = jnp.where(converged, jnp.where(collapsed, Status.COLLAPSED, Status.OK), Status.NOT_CONVERGED)
    return jnp.where(valid, finished, Status.INVALID_INPUT).astype(jnp.int32)


def spoiled(tree: Any, status: Array) -> Any:
    """NaN for every number if `status` is a failure. A product, unlike a selection, spoils the derivatives too."""
    factor = jnp.where(status > Status.COLLAPSED, jnp.nan, 1.0)
    return jax.tree.map(lambda leaf: leaf * factor, tree)
