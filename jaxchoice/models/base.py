"""What every choice model offers: best-choice probabilities on any subset of its alternatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import as_array, float_dtype, is_traced
from jaxchoice.numerics.batching import broadcast_batches, map_batch


class ChoiceModel(ABC):
    """A frozen dataclass pytree. Alternatives are the last axis of a result, and leading axes are a batch.

    The public methods check eager input and then run the compiled `*_kernel` methods, which a model supplies.
    """

    # For each array field, how many of its trailing axes belong to one model.
    item_ranks: ClassVar[dict[str, int]]
    # The most alternatives for which `table_kernel` is practical.
    most_tabulated: ClassVar[int]

    def __post_init__(self) -> None:
        for name in self.item_ranks:
            # JAX also rebuilds pytrees around placeholders, which must pass untouched.
            if isinstance(value := getattr(self, name), list | tuple) or hasattr(value, "to_numpy"):
                object.__setattr__(self, name, as_array(value))

    @property
    @abstractmethod
    def n_alternatives(self) -> int: ...

    @abstractmethod
    def require_valid(self, available: Any) -> None:
        """Raise for a wrong shape, or a wrong value that is not traced and that concerns an available alternative."""

    @abstractmethod
    def masked(self, available: Array) -> Self:
        """This model in its floating dtype, with harmless values for the alternatives that are not `available`."""

    @abstractmethod
    def choice_kernel(self, available: Array) -> Array:
        """`[n]` choice probabilities of one masked model."""

    @abstractmethod
    def table_kernel(self) -> Array:
        """`[2^n, n]` choice probabilities of one masked model on every subset."""

    @abstractmethod
    def pairwise_kernel(self) -> Array:
        """`[n, n]` probabilities that row beats column in one masked model, with zeros on the diagonal."""

    @property
    def dtype(self) -> np.dtype:
        return float_dtype(*jax.tree.leaves(self))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return broadcast_batches([getattr(self, name) for name in self.item_ranks], list(self.item_ranks.values()))

    def choice_probabilities(self, available: ArrayLike | None = None) -> Array:
        """`[..., n]`: the probability that each alternative is the best of those `available [..., n]`."""
        return _choice_probabilities(self, self.checked(available))

    def checked(self, available: ArrayLike | None) -> Any:
        """Check this model, and return `available` as booleans."""
        n = self.n_alternatives
        offered = np.ones(n, bool) if available is None else as_array(available)
        if offered.shape[-1:] != (n,):
            raise InputError(f"available must be [..., {n}], one flag for each alternative, not {offered.shape}")
        if offered.dtype != bool and not is_traced(offered) and not np.isin(offered, (0, 1)).all():
            raise InputError("available must hold a flag for each alternative: true or false, 1 or 0")
        offered = offered.astype(bool)
        broadcast_batches([np.broadcast_to(0, self.batch_shape), offered], [0, 1])
        self.require_valid(offered)
        return offered

    def map(self, function: Callable[[Any, Array], Any], available: Array, cost: int) -> Any:
        """Apply `function(masked model, available)` to each model of the batch, which takes about `cost` numbers."""

        def one(offered: Array, *arrays: Array) -> Any:
            fields = {name: array.astype(self.dtype) for name, array in zip(self.item_ranks, arrays, strict=True)}
            return function(replace(self, **fields).masked(offered), offered)  # type: ignore[type-var]

        arrays = [available, *(jnp.asarray(getattr(self, name)) for name in self.item_ranks)]
        return map_batch(jax.vmap(one), arrays, [1, *self.item_ranks.values()], max(1, 2**16 // cost))


@jax.jit
def _choice_probabilities(model: ChoiceModel, available: Array) -> Array:
    return model.map(lambda one, offered: one.choice_kernel(offered), available, model.n_alternatives**3)
