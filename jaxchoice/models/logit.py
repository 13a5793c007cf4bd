"""The multinomial logit."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.models.base import Component


def masked_softmax(values: Array, present: Array, axis: int = -1) -> tuple[Array, Array]:
    """Shares among the `present`, and their log-sum-exp. With none present both are zero, and so are the gradients."""
    anything = present.any(axis, keepdims=True)
    top = lax.stop_gradient(jnp.where(anything, jnp.where(present, values, -jnp.inf).max(axis, keepdims=True), 0))
    terms = jnp.where(present, jnp.exp(jnp.where(present, values - top, 0)), 0)
    total = jnp.where(anything, terms.sum(axis, keepdims=True), 1)
    return terms / total, (top + jnp.log(total)).squeeze(axis)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Logit(Component):
    """`utilities [..., n]` plus independent standard Gumbel errors."""

    utilities: Array

    item_ranks: ClassVar = {"utilities": 1}

    def choice_kernel(self, available: Array) -> Array:
        return masked_softmax(self.utilities, available)[0]

    def pairwise_kernel(self) -> Array:
        return jax.nn.sigmoid(self.utilities[:, None] - self.utilities)

    def noise_kernel(self, key: Array) -> Array:
        return jax.random.gumbel(key, self.utilities.shape, self.dtype)
