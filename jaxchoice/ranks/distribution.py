"""`rank_probabilities`: each model's rank distribution, by the path that suits it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel
from jaxchoice.models.probit import EXACT_ALTERNATIVES, Probit
from jaxchoice.numerics.gaussian_ranks import REPLICATES, sampled_ranks
from jaxchoice.numerics.orthant import require_points
from jaxchoice.ranks.theorem import require_tabulable, theorem_ranks

MOST_SAMPLED_ALTERNATIVES = 64


@jax.jit(static_argnames="top")
def _by_theorem(model: ChoiceModel, available: Array, top: int) -> tuple[Array, Array]:
    n = model.n_alternatives
    # Cancellation can leave a vanishing probability just below zero.
    ranks = jnp.maximum(model.map(lambda one, offered: theorem_ranks(one, offered, top), available, n * 2**n), 0)
    return ranks, jnp.zeros_like(ranks)


@jax.jit(static_argnames=("top", "points"))
def _by_sampling(model: Probit, available: Array, top: int, points: int) -> tuple[Array, Array]:
    def estimate(one: Probit, offered: Array) -> tuple[Array, Array]:
        replicates = sampled_ranks(one.utilities, one.cov, offered, top, points)
        return replicates.mean(0), jax.lax.stop_gradient(replicates).std(0, ddof=1) / math.sqrt(REPLICATES)

    return model.map(estimate, available, 512 * model.n_alternatives**2)


def rank_probabilities(
    model: ChoiceModel,
    top: int | None = None,
    available: ArrayLike | None = None,
    method: str = "auto",
    *,
    points: int | None = None,
    return_error: bool = False,
) -> Any:
    """`[..., alternative, rank]`: the probability of each rank, the best first.

    Args:
        top: how many ranks to compute; all by default.
        available: `[..., n]` flags. The others have no rank, so their rows are zero.
        method: "subsets" is Theorem 1. "auto" uses it for a probit of up to four alternatives, and samples beyond.
        points: for sampling; by default 2**20 for a batch of up to 16, falling to 2**15 for larger ones.
        return_error: also return each entry's standard error from sampling.
    """
    offered, n = model.checked(available), model.n_alternatives
    top = n if top is None else top
    if not 1 <= top <= n:
        raise InputError(f"top must be from 1 to {n}, not {top}")
    if method not in ("auto", "subsets"):
        raise InputError(f"method must be 'auto' or 'subsets', not {method!r}")
    if method == "auto" and isinstance(model, Probit) and n > EXACT_ALTERNATIVES:
        if n > MOST_SAMPLED_ALTERNATIVES:
            raise InputError(f"a probit is ranked for up to {MOST_SAMPLED_ALTERNATIVES} alternatives, not {n}")
        batch = math.prod(jnp.broadcast_shapes(model.batch_shape, offered.shape[:-1]))
        points = points or 2 ** min(max(24 - (batch - 1).bit_length(), 15), 20)
        require_points(points)
        ranks, error = _by_sampling(model, offered, top, points)
    else:
        require_tabulable(model)
        ranks, error = _by_theorem(model, offered, top)
    return (ranks, error) if return_error else ranks
