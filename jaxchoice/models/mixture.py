"""Variation between people."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel, Component, Kernel, as_flags, require_model
from jaxchoice.numerics.arrays import first_place, is_traced


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mixture(ChoiceModel):
    """The average over the last batch axis of `model`: a mixed logit's draws, or a population.

    Uncertainty about coefficients is no mixture, because everyone shares it. Keep it as an earlier batch axis.

    Attributes:
        weights: `[..., members]`, of any scale; equal by default.
        available: `[..., members, n]`, if members have their own choice sets.
    """

    model: ChoiceModel
    weights: Array | None = None
    available: Array | None = None

    item_ranks: ClassVar = {"weights": 1, "available": 2}

    @property
    def component(self) -> Component:
        require_model(self.model)
        return self.model.component

    @property
    def has_own_choice_sets(self) -> bool:
        return self.available is not None or self.model.has_own_choice_sets

    @property
    def n_members(self) -> int:
        shape = self.model.batch_shape
        if not shape or not shape[-1]:
            raise InputError(f"a Mixture averages over its model's last batch axis, but the batch shape is {shape}")
        return shape[-1]

    def arrays(self) -> tuple[list[Any], list[int]]:
        arrays, ranks = self.model.arrays()
        arrays = [array[None] if np.ndim(array) == rank else array for array, rank in zip(arrays, ranks, strict=True)]
        weights = np.ones(1, self.dtype) if self.weights is None else self.weights
        available = np.ones((1, self.n_alternatives), bool) if self.available is None else self.available.astype(bool)
        return [*arrays, weights, available], [*(rank + 1 for rank in ranks), 1, 2]

    def with_arrays(self, arrays: list[Array]) -> "Mixture":
        return Mixture(self.model.with_arrays(arrays[:-2]), *arrays[-2:])

    def checked(self, available: Any) -> Any:
        n, count = self.n_alternatives, self.n_members
        for name, item in (("weights", (count,)), ("available", (count, n))):
            if (value := getattr(self, name)) is not None and np.shape(value)[-len(item) :] != item:
                raise InputError(f"the mixture's {name} must end in the shape {item}, not {np.shape(value)}")
        return super().checked(available)

    def require_valid(self, available: Any) -> None:
        if self.weights is not None and not is_traced(self.weights):
            if (faulty := ~((self.weights >= 0) & (self.weights < np.inf))).any():
                raise InputError(f"{first_place('weights', faulty)} is negative or not finite")
            if not self.weights.any(-1).all():
                raise InputError("the mixture's weights are all zero")
        self.model.checked(self.member_availability(available))

    def member_availability(self, available: Any) -> Any:
        """`[..., members, n]`, or with 1 for the members if they all have the same."""
        own = as_flags("the mixture's available", self.available, self.n_alternatives)
        return available[..., None, :] & own

    def _shares(self) -> Array:
        """Of one mixture's members."""
        weights = jnp.broadcast_to(jnp.asarray(1 if self.weights is None else self.weights, self.dtype), self.n_members)
        return jnp.where(weights >= 0, weights, jnp.nan) / weights.sum()

    def average(self, kernel: Kernel, available: Array, cost: int, weights: Array | None = None) -> Any:
        def mix(one: Mixture, offered: Array) -> Any:
            return one.model.average(kernel, one.member_availability(offered), cost, one._shares())

        return self.map(jax.vmap(mix), available, cost * self.n_members, weights)

    def draw_utilities(self, key: Array, available: Array) -> Array:
        member_key, own_key = jax.random.split(key)
        member = jax.random.choice(member_key, self.n_members, p=self._shares())
        arrays, ranks = self.model.arrays()
        picked = [
            array[member % len(array)] if array.ndim > rank else array
            for array, rank in zip(arrays, ranks, strict=True)
        ]
        offered = self.member_availability(available)
        return self.model.with_arrays(picked).draw_utilities(own_key, offered[member % len(offered)])
