"""Nested and cross-nested logit."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import xlogy

from jaxchoice.errors import InputError
from jaxchoice.models.base import Component
from jaxchoice.models.logit import masked_softmax
from jaxchoice.numerics.arrays import dot, first_place, is_traced, require_finite


class _Nesting(Component):
    """The generating function `Σ_k (Σ_j (allocation[j, k] exp(utilities[j])) ^ (1 / scales[k])) ^ scales[k]`."""

    utilities: Array
    scales: Array

    @abstractmethod
    def memberships(self) -> tuple[Array, Array]:
        """`[n, nests]` log allocations, and whether each is positive."""

    def require_scales(self, n_nests: int) -> None:
        if np.shape(self.scales)[-1:] != (n_nests,):
            raise InputError(f"scales must be [..., {n_nests}], one for each nest, not {np.shape(self.scales)}")
        if not is_traced(self.scales) and (faulty := ~((self.scales > 0) & (self.scales <= 1))).any():
            raise InputError(f"{first_place('scales', faulty)} must be above 0 and at most 1")

    def spoiler(self) -> Array:
        """NaN for scales that an eager call would have refused."""
        return jnp.where(((self.scales > 0) & (self.scales <= 1)).all(), 1, jnp.nan)

    def _scaled(self, available: Array) -> tuple[Array, Array]:
        """`[n, nests]` logs of the nests' terms, and which of them are present."""
        log_allocation, belongs = self.memberships()
        # Dividing by a small scale would magnify the rounding of a large common level.
        level = jax.lax.stop_gradient(masked_softmax(self.utilities, available)[1])
        return ((self.utilities - level)[:, None] + log_allocation) / self.scales, belongs & available[:, None]

    def choice_kernel(self, available: Array) -> Array:
        terms, present = self._scaled(available)
        within, inclusive = masked_softmax(terms, present, 0)
        return dot(within, masked_softmax(self.scales * inclusive, present.any(0))[0]) * self.spoiler()

    def log_choice_kernel(self, available: Array, chosen: Array) -> Array:
        """The log probability of the alternative flagged as `chosen`, however small; zero if none is."""
        terms, present = self._scaled(available)
        inclusive, own = masked_softmax(terms, present, 0)[1], present & chosen[:, None]
        values = self.scales * inclusive
        routes = jnp.where(own, terms, 0).sum(0) - inclusive + values - masked_softmax(values, present.any(0))[1]
        return masked_softmax(routes, own.any(0))[1]

    def noise_kernel(self, key: Array) -> Array:
        """Each nest adds the scaled log of a positive stable variable, drawn by Kanter's (1975) representation."""
        log_allocation, belongs = self.memberships()
        own_key, nest_key, angle_key = jax.random.split(key, 3)
        scale, rest = self.scales, 1 - self.scales
        angle = jnp.pi * jax.random.uniform(angle_key, scale.shape, self.dtype, minval=np.finfo(self.dtype).eps)
        shift = xlogy(scale, jnp.sin(scale * angle)) + xlogy(rest, jnp.sin(rest * angle)) - jnp.log(jnp.sin(angle))
        shift += rest * jax.random.gumbel(nest_key, scale.shape, self.dtype)
        errors = log_allocation + scale * jax.random.gumbel(own_key, belongs.shape, self.dtype) + shift
        return jnp.where(belongs, errors, -jnp.inf).max(1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NestedLogit(_Nesting):
    """A logit whose errors are correlated within nests.

    Attributes:
        utilities: `[..., n]`.
        nests: lists of indices, which hold each alternative once.
        scales: `[..., nests]`, above 0 and at most 1. At 1 a nest has no effect.
    """

    utilities: Array
    nests: Sequence[Sequence[int]] = field(metadata={"static": True})
    scales: Array

    item_ranks: ClassVar = {"utilities": 1, "scales": 1}

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            object.__setattr__(self, "nests", tuple(tuple(j.__index__() for j in nest) for nest in self.nests))
        except (TypeError, AttributeError):
            raise InputError(f"nests must be lists of indices, such as [[0, 1], [2]], not {self.nests!r}") from None

    def require_valid(self, available: Any) -> None:
        super().require_valid(available)
        listed = Counter(j for nest in self.nests for j in nest)
        if strays := [j for j in listed if not 0 <= j < self.size]:
            raise InputError(f"nests hold {strays[0]}, but the alternatives are 0 to {self.size - 1}")
        if faulty := [j for j in range(self.size) if listed[j] != 1]:
            raise InputError(f"alternative {faulty[0]} is in {listed[faulty[0]]} nests, and must be in exactly one")
        self.require_scales(len(self.nests))

    def memberships(self) -> tuple[Array, Array]:
        belongs = np.column_stack([np.isin(np.arange(self.size), nest) for nest in self.nests])
        return jnp.zeros(belongs.shape, self.dtype), jnp.asarray(belongs)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CrossNestedLogit(_Nesting):
    """A nested logit in which an alternative may belong to several nests.

    Attributes:
        utilities: `[..., n]`.
        allocation: `[..., n, nests]`, not negative. A nest's terms are `(allocation * exp(utility)) ^ (1 / scale)`.
        scales: `[..., nests]`, above 0 and at most 1.
    """

    utilities: Array
    allocation: Array
    scales: Array

    item_ranks: ClassVar = {"utilities": 1, "allocation": 2, "scales": 1}

    def require_valid(self, available: Any) -> None:
        super().require_valid(available)
        if np.shape(self.allocation)[-2:-1] != (self.size,):
            raise InputError(f"allocation must be [..., {self.size}, nests], not {np.shape(self.allocation)}")
        self.require_scales(self.allocation.shape[-1])
        require_finite("allocation", self.allocation)
        if (
            not is_traced(self.allocation)
            and (faulty := (self.allocation < 0).any(-1) | ~self.allocation.any(-1)).any()
        ):
            raise InputError(f"{first_place('allocation', faulty)} must be positive in some nest, and negative in none")

    def memberships(self) -> tuple[Array, Array]:
        belongs = self.allocation != 0
        return jnp.log(jnp.where(belongs, self.allocation, 1)), belongs
