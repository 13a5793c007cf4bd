"""What every choice model offers: best-choice probabilities on any subset of its alternatives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import as_array, first_place, float_dtype, is_traced, require_finite
from jaxchoice.numerics.batching import broadcast_batches, map_batch
from jaxchoice.numerics.subsets import members, small_subsets, subset_differences

# (components, their availability) -> a result for each. All have one leading batch axis.
Kernel = Callable[[Any, Array], Any]

_NUMBERS_IN_CACHE = 2**16


class ChoiceModel(ABC):
    """A frozen dataclass pytree. Alternatives are the last axis of a result, and leading axes are a batch.

    A model is a `Component` or a mixture of them. Whatever is linear in the model is written once, as a kernel on
    components, and run by `average`.
    """

    # For each array field, how many of its trailing axes belong to one model.
    item_ranks: ClassVar[dict[str, int]]

    def __post_init__(self) -> None:
        for name in self.item_ranks:
            # JAX also rebuilds pytrees around placeholders, which must pass untouched.
            if isinstance(value := getattr(self, name), list | tuple) or hasattr(value, "to_numpy"):
                object.__setattr__(self, name, as_array(value))

    @property
    @abstractmethod
    def component(self) -> "Component":
        """The model without its mixing: a batch of all its members."""

    @abstractmethod
    def require_valid(self, available: Any) -> None:
        """Raise for a wrong shape, or a wrong value that is not traced and that concerns an available alternative."""

    @abstractmethod
    def average(self, kernel: Kernel, available: Array, cost: int, weights: Array | None = None) -> Any:
        """`kernel` for each model of the batch, averaged over its members. One call of it holds about `cost` numbers.

        `weights` sums over the batch too.
        """

    @abstractmethod
    def draw_utilities(self, key: Array, available: Array) -> Array:
        """`[n]` utilities of one person under one model, with -inf for what is not on offer."""

    @property
    def n_alternatives(self) -> int:
        return self.component.size

    @property
    def has_own_choice_sets(self) -> bool:
        """Whether the members of a mixture differ in what they are offered."""
        return False

    @property
    def dtype(self) -> np.dtype:
        return float_dtype(*jax.tree.leaves(self))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return broadcast_batches(*self.arrays())

    def arrays(self) -> tuple[list[Any], list[int]]:
        """The array fields, and how many trailing axes of each belong to one model."""
        return [getattr(self, name) for name in self.item_ranks], list(self.item_ranks.values())

    def with_arrays(self, arrays: list[Array]) -> Self:
        return replace(self, **dict(zip(self.item_ranks, arrays, strict=True)))  # type: ignore[type-var]

    def map(self, kernel: Kernel, available: Array, cost: int, weights: Array | None = None) -> Any:
        """Apply `kernel` to the broadcast batch of whole models, in chunks that stay in cache."""
        arrays, ranks = self.arrays()
        cast = [array if array.dtype == bool else array.astype(self.dtype) for array in map(jnp.asarray, arrays)]
        return map_batch(
            lambda offered, *chunk: kernel(self.with_arrays(list(chunk)), offered),
            [jnp.asarray(available), *cast],
            [1, *ranks],
            max(1, _NUMBERS_IN_CACHE // cost),
            weights,
        )

    def choice_probabilities(self, available: ArrayLike | None = None) -> Array:
        """`[..., n]`: the probability that each alternative is the best of those `available [..., n]`."""
        return self.vouched(choices(self, self.checked(available)))

    def sample_rankings(self, key: Array, count: int, available: ArrayLike | None = None) -> Array:
        """`[..., count, n]` independent rankings as tiers: 0 for the best, and -1 for what is not `available`."""
        offered = self.checked(available)
        if not self.component.is_random_utility:
            name = type(self.component).__name__
            raise InputError(f"a {name} has only best-choice probabilities, which do not determine whole rankings")
        return rankings(self, key, offered, count)

    def checked(self, available: ArrayLike | None) -> Any:
        """Check this model, and return `available` as booleans."""
        # Otherwise `jit` would trace even the checks of constant arrays.
        with jax.ensure_compile_time_eval() if _holds_jax_constants(self, available) else nullcontext():
            offered = as_flags("available", available, self.n_alternatives)
            self.shape_with(offered)
            self.require_valid(offered)
        return offered

    def shape_with(self, *arrays: Any) -> tuple[int, ...]:
        """The batch shape of a result that also depends on `arrays [..., n]`."""
        return broadcast_batches([np.broadcast_to(0, self.batch_shape), *arrays], [0] + [1] * len(arrays))

    def vouched(self, result: Array) -> Array:
        """`result`, unless an eager call shows that a user's own function has failed."""
        if not self.component.is_random_utility and not is_traced(result) and np.isnan(result).any():
            name = type(self.component).__name__
            raise InputError(
                f"the {name} gives values that are negative, not finite or do not sum to 1 on some subset,"
                " or that no distribution over rankings can have"
            )
        return result


class Component(ChoiceModel):
    """A model that is no mixture. It supplies `*_kernel` methods, which take one masked model."""

    # Whether the model is known to come from utilities, so that it has rankings and can draw them.
    is_random_utility: ClassVar[bool] = True

    @property
    def size(self) -> int:
        """The number of alternatives."""
        shape = np.shape(self.utilities)  # type: ignore[attr-defined]
        if not shape or shape[-1] < 2:
            raise InputError(f"utilities must be [..., n] with at least 2 alternatives, not {shape}")
        return shape[-1]

    @property
    def most_subsets(self) -> int:
        """On how many subsets the model may be evaluated. In float32, longer alternating sums would be noise."""
        return min(2**20 if self.dtype.itemsize == 8 else 2**16, 2**25 // self.size)

    @property
    def component(self) -> "Component":
        return self

    @abstractmethod
    def choice_kernel(self, available: Array) -> Array:
        """`[n]` choice probabilities. They are all zero if nothing is available."""

    def require_valid(self, available: Any) -> None:
        utilities = self.utilities  # type: ignore[attr-defined]
        if not is_traced(utilities, available) and not np.isfinite(utilities).all():
            require_finite("utilities", np.where(available, utilities, 0))

    def masked(self, available: Array) -> Self:
        """This batch with harmless values for what is not `available`, which may have been NaN."""
        return replace(self, utilities=jnp.where(available, self.utilities, 0))  # type: ignore[attr-defined,type-var]

    def subsets_kernel(self, subsets: Array) -> Array:
        """`choice_kernel` for each row of `subsets`."""
        return map_batch(jax.vmap(self.choice_kernel), [subsets], [1], max(1, _NUMBERS_IN_CACHE // self.size))

    def table_kernel(self, available: Array) -> Array:
        """`[2^n, n]` choice probabilities on what is `available` of every subset."""
        return self.subsets_kernel(members(self.size) & available)

    def pairwise_kernel(self) -> Array:
        """`[n, n]` probabilities that row beats column. The diagonal is not used."""
        eye = jnp.eye(self.size, dtype=bool)
        return lax.map(lambda i: self.subsets_kernel(eye | eye[i])[:, i], jnp.arange(self.size))

    def leaders_kernel(self, available: Array, pool: tuple[int, ...], largest: int) -> Array:
        """`[sets, n]`: for each of `leader_sets`, the probability that exactly that set ranks above an alternative.

        These are Block–Marschak values (Lemma 1), for which the choices without a few alternatives are enough.
        """
        absent = leader_sets(self.size, pool, largest)
        return subset_differences(self.subsets_kernel(available & ~absent), len(pool), largest) * ~absent

    def noise_kernel(self, key: Array) -> Array:
        """`[n]` random errors of the utilities."""
        raise NotImplementedError

    def draw_utilities(self, key: Array, available: Array) -> Array:
        model = self.masked(available)
        return jnp.where(available, model.utilities + model.noise_kernel(key), -jnp.inf)  # type: ignore[attr-defined]

    def average(self, kernel: Kernel, available: Array, cost: int, weights: Array | None = None) -> Any:
        return self.map(lambda chunk, offered: kernel(chunk.masked(offered), offered), available, cost, weights)


def leader_sets(n: int, pool: tuple[int, ...], largest: int) -> Array:
    """`[sets, n]` flags: the subsets of `pool` with at most `largest` members."""
    chosen = np.array([*pool, -1], np.int32)[small_subsets(len(pool), largest)]
    return (jnp.asarray(chosen)[..., None] == jnp.arange(n)).any(1)


def as_flags(name: str, flags: ArrayLike | None, n: int) -> Any:
    """`[..., n]` booleans, all true by default."""
    array = np.ones(n, bool) if flags is None else as_array(flags)
    if array.shape[-1:] != (n,):
        raise InputError(f"{name} must be [..., {n}], one flag for each alternative, not {array.shape}")
    if array.dtype != bool and not is_traced(array) and (faulty := ~np.isin(array, (0, 1))).any():
        raise InputError(f"{first_place(name, faulty)} is not a flag: true or false, 1 or 0")
    return array.astype(bool)


def _holds_jax_constants(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.Array) and not is_traced(leaf) for leaf in jax.tree.leaves(trees))


def require_model(model: object) -> None:
    if not isinstance(model, ChoiceModel):
        raise InputError(f"model must be a choice model, such as Logit(utilities), not {type(model).__name__}")


@jax.jit
def choices(model: ChoiceModel, available: Array) -> Array:
    """`choice_probabilities` without its checks."""
    return model.average(jax.vmap(lambda one, offered: one.choice_kernel(offered)), available, model.n_alternatives**2)


@jax.jit(static_argnames="count")
def rankings(model: ChoiceModel, key: Array, available: Array, count: int) -> Array:
    """`sample_rankings` without its checks."""
    n, batch = model.n_alternatives, model.shape_with(available)

    def draw(key: Array, one: ChoiceModel, offered: Array) -> Array:
        utilities = jax.vmap(one.draw_utilities, (0, None))(jax.random.split(key, count), offered)
        if n > 16:
            places = jnp.argsort(jnp.argsort(-utilities))
        else:
            # Counting comparisons vectorises, and a sort does not. Equal utilities keep the order of their indices.
            rivals, earlier = utilities[..., None], jnp.arange(n)[:, None] < jnp.arange(n)
            places = jnp.where(earlier, rivals >= utilities[:, None], rivals > utilities[:, None]).sum(1)
        return jnp.where(utilities == -jnp.inf, -1, places).astype(jnp.int32)

    # Each model's position rides along with its availability, to give it a key of its own.
    index = jnp.arange(math.prod(batch)).reshape(*batch, 1)
    packed = jnp.concatenate([jnp.broadcast_to(available, (*batch, n)), index], -1)
    keyed = jax.vmap(lambda one, row: draw(jax.random.fold_in(key, row[-1]), one, row[:-1] != 0))
    return model.map(keyed, packed, count * n)
