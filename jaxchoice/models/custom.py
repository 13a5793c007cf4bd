"""Models that users define by their best-choice probabilities. Nothing says that these come from rankings."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError
from jaxchoice.models.base import Component
from jaxchoice.numerics.arrays import is_traced, require_finite
from jaxchoice.numerics.subsets import members


def _is_distribution(probabilities: Any, available: Any) -> Any:
    """Whether `probabilities [..., n]` lie on what is `available`, and sum to 1 if anything is."""
    slack = math.sqrt(np.finfo(probabilities.dtype).eps)
    signs = ((probabilities >= 0) & (available | (probabilities <= slack))).all(-1)
    return signs & (abs(probabilities.sum(-1) - available.any(-1)) <= slack)


def _or_nan(probabilities: Array, available: Array) -> Array:
    return probabilities * jnp.where(_is_distribution(probabilities, available), 1, jnp.nan)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GEV(Component):
    """A generalised extreme value model, whose choice probabilities are the gradient of `log G(exp(utilities))`.

    Attributes:
        utilities: `[..., n]`.
        log_generator: that function of `[n]` utilities; `jax.nn.logsumexp` gives the logit. An alternative that is not
            on offer gets a utility too low to matter, so write it with `logsumexp` to keep it from underflowing.
    """

    utilities: Array
    log_generator: Callable[[Array], Array] = field(metadata={"static": True})

    item_ranks: ClassVar = {"utilities": 1}
    is_random_utility: ClassVar = False

    def choice_kernel(self, available: Array) -> Array:
        offered = available | ~available.any()
        top = jax.lax.stop_gradient(jnp.where(offered, self.utilities, -jnp.inf).max())
        negligible = math.log(np.finfo(self.dtype).eps) - 6
        gradient = jax.grad(self.log_generator)(jnp.where(offered, self.utilities - top, negligible))
        return _or_nan(gradient * available, available)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ChoiceTable(Component):
    """`table [..., 2^n, n]`: row B holds the choice probabilities when the set bits of B are on offer."""

    table: Array

    item_ranks: ClassVar = {"table": 2}
    is_random_utility: ClassVar = False

    @property
    def size(self) -> int:
        shape = np.shape(self.table)
        if len(shape) < 2 or shape[-1] < 2 or shape[-2] != 2 ** shape[-1]:
            raise InputError(f"table must be [..., 2^n, n], with a row for every subset, not {shape}")
        return shape[-1]

    def require_valid(self, available: Any) -> None:
        if is_traced(self.table):
            return
        require_finite("table", self.table)
        with jax.ensure_compile_time_eval():
            subsets = np.asarray(members(self.size))
        if not (valid := _is_distribution(np.asarray(self.table, self.dtype), subsets)).all():
            *batch, row = np.argwhere(~valid)[0].tolist()
            offered = np.flatnonzero(subsets[row]).tolist()
            wanted = f"probabilities of the alternatives {offered} that sum to 1" if row else "zeros"
            raise InputError(f"table{[*batch, row]} must hold {wanted}, not {np.asarray(self.table)[*batch, row]}")

    def masked(self, available: Array) -> Self:
        return self

    def choice_kernel(self, available: Array) -> Array:
        return _or_nan(self.table[jnp.sum(available << jnp.arange(self.size))], available)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ChoiceFunction(Component):
    """`function`, written in JAX, takes `[n]` availability flags and returns `[n]` choice probabilities."""

    function: Callable[[Array], Array] = field(metadata={"static": True})
    n: int = field(metadata={"static": True})

    item_ranks: ClassVar = {}
    is_random_utility: ClassVar = False

    @property
    def size(self) -> int:
        return self.n

    def require_valid(self, available: Any) -> None:
        if (shape := jax.eval_shape(self.function, np.ones(self.n, bool)).shape) != (self.n,) or self.n < 2:
            raise InputError(f"the function must return n = {self.n} probabilities, at least 2, not the shape {shape}")

    def masked(self, available: Array) -> Self:
        return self

    def choice_kernel(self, available: Array) -> Array:
        anything = available.any()
        return _or_nan(self.function(available | ~anything).astype(self.dtype) * anything, available)
