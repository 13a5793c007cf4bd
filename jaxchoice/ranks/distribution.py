"""The probability of each rank, for any choice model."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel
from jaxchoice.numerics.arrays import checked_count, lifted
from jaxchoice.numerics.compiling import compiled
from jaxchoice.numerics.sharding import mesh_of
from jaxchoice.ranks.paths import Options, Path, choose_path
from jaxchoice.ranks.population import spread_ranks
from jaxchoice.ranks.rationalizability import screened, spoiled

MOST_RESULT_ENTRIES = 2**29


@jax.jit
def replicated_ranks(model: ChoiceModel, available: Array, path: Path) -> Array:
    """`[..., replicates, n, top]`: independent estimates, or just one if `path` is exact."""
    ranks = model.average(path, available, path.cost(model.n_alternatives))
    return ranks if path.kind == "recursion" else lifted(ranks)


def standard_error(replicates: Array, axis: int) -> Array:
    count = replicates.shape[axis]
    return jax.lax.stop_gradient(replicates).std(axis) / math.sqrt(max(count - 1, 1))


def estimate(replicates: Array, axis: int, with_error: bool) -> Any:
    mean = replicates.squeeze(axis) if replicates.shape[axis] == 1 else replicates.mean(axis)
    return (mean, standard_error(replicates, axis)) if with_error else mean


def _ranks(model: ChoiceModel, available: Array, path: Path, with_error: bool) -> Any:
    return estimate(replicated_ranks(model, available, path), -3, with_error)


_ranks_by_recursion = compiled(("with_error",), small_kernels=True)(_ranks)
_ranks_otherwise = jax.jit(_ranks, static_argnames="with_error")


def planned(model: ChoiceModel, available: Any, top: int | None, options: Options) -> Path:
    """The path to the `top` ranks of a checked model."""
    n = model.n_alternatives
    top = n if top is None else checked_count("top", top, n)
    if (count := math.prod(model.shape_with(available))) * n * top > MOST_RESULT_ENTRIES:
        raise InputError(
            f"the ranks of {count:,} models are too many to hold: split the batch, or average it by Mixture"
        )
    return choose_path(model, available, top, options)


def rank_probabilities(
    model: ChoiceModel,
    top: int | None = None,
    available: ArrayLike | None = None,
    method: str = "auto",
    *,
    points: int | None = None,
    return_error: bool = False,
    max_spread: float | None = None,
    min_scale: float | None = None,
    devices: Any = None,
) -> Any:
    """`[..., alternative, rank]`: the probability of each rank, the best first.

    Args:
        top: how many ranks to compute; all by default.
        available: `[..., n]` flags. The others have no rank, so their rows are zero.
        method: "auto" takes the model's stable path. "subsets" is Theorem 1 itself.
        points: for a correlated probit of five alternatives or more, which is sampled. By default 2**20 for up to 16
            models, falling to 2**14 for a thousand.
        return_error: also return each entry's standard error from sampling.
        max_spread: for traced utilities, a bound on the largest minus the smallest; by default 40, or for a probit 40
            standard deviations. It sizes a grid, and a model that needs a larger one gives NaN.
        min_scale: likewise for a nested logit's traced scales; by default 0.1.
        devices: to spread a `Mixture`'s members over, such as `jax.devices()`. With several hosts, each passes its own
            members, with weights on a common scale.
    """
    offered, factor = screened(model, available)
    path = planned(model, offered, top, Options(method, points, max_spread, min_scale))
    if (mesh := mesh_of(devices)) is not None:
        replicates = spread_ranks(replicated_ranks, model, offered, path, mesh)
        return spoiled(estimate(replicates, -3, return_error), factor)
    ranks = _ranks_by_recursion if path.kind == "recursion" else _ranks_otherwise
    return spoiled(ranks(model, offered, path, return_error), factor)


def second_best_probabilities(model: ChoiceModel, available: ArrayLike | None = None, **options: Any) -> Array:
    """`[..., n]`: the probability of being second (Kilani's equation 5). `options` are `rank_probabilities`'s."""
    return jax.tree.map(lambda ranks: ranks[..., 1], rank_probabilities(model, 2, available, **options))


@jax.jit
def replicated_worst(model: ChoiceModel, available: Array, path: Path) -> Array:
    """`[..., replicates, n]` probabilities of being last, where the last rank is each member's own."""

    def last(models: Any, offered: Array) -> Array:
        is_last = jnp.arange(1, path.top + 1) == offered.sum(-1)[:, None, None, None]
        return jnp.sum(path(models, offered) * is_last, -1)

    return lifted(model.average(last, available, path.cost(model.n_alternatives)))


def worst_choice_probabilities(
    model: ChoiceModel, available: ArrayLike | None = None, *, return_error: bool = False, **options: Any
) -> Any:
    """`[..., n]`: the probability of being last of those available (equation 6), with the same `options`."""
    offered, factor = screened(model, available)
    replicates = replicated_worst(model, offered, planned(model, offered, None, Options(**options)))
    return spoiled(estimate(replicates, -2, return_error), factor)
