"""One candidate's total over many independent voters, exactly."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel, require_model
from jaxchoice.numerics.arrays import bucket, dot, is_traced, lifted
from jaxchoice.ranks.distribution import rank_probabilities
from jaxchoice.voting.positional import SIZED_RULES, Rule, named, rule_points

_MOST_ENTRIES = 2**26


def ballot_points(model: ChoiceModel, rule: Rule, n_voters: int, available: ArrayLike | None) -> tuple[Any, np.ndarray]:
    """Check an election. Returns `available`, and the points up to the last rank that scores."""
    require_model(model)
    offered = model.checked(available)
    if not isinstance(n_voters, int | np.integer) or not 1 <= n_voters < 2**31:
        raise InputError(f"n_voters must be a whole number from 1 to 2**31, not {n_voters!r}")
    if is_traced(offered, rule) or offered.ndim != 1 or not np.any(np.asarray(offered)):
        raise InputError("an election takes one rule and one non-empty set of candidates, and neither may be traced")
    if model.has_own_choice_sets and named(rule) in SIZED_RULES:
        raise InputError(f"these voters have their own choice sets, so {rule} has no one scale: give a list of points")
    offered = np.asarray(offered)
    points = np.asarray(rule_points(rule, len(offered), offered.sum()), float)[: offered.sum()]
    return offered, points[: 1 + np.flatnonzero(points).max(initial=0)]


@jax.jit(static_argnames=("size", "length"))
def _convolution_power(ranks: Array, points: Array, n_voters: int, size: int, length: int) -> Array:
    """By FFT. The transform is taken as its difference from 1, so that rounding does not grow with the power."""
    cycles = (points[:, None] * jnp.arange(length // 2 + 1) + length // 2) % length - length // 2
    angle = (-2 * np.pi / length) * cycles.astype(ranks.dtype)
    real, imaginary = dot(ranks, -2 * jnp.sin(angle / 2) ** 2), dot(ranks, jnp.sin(angle))
    shortfall = real * (2 + real) + imaginary**2
    # Near a zero of the transform, that difference has no digits left, and its logarithm no derivative.
    small = shortfall < -0.75
    squared = jnp.maximum((1 + real) ** 2 + imaginary**2, np.finfo(ranks.dtype).eps ** 2)
    log_modulus = jnp.where(small, jnp.log(squared), jnp.log1p(jnp.where(small, 0, shortfall))) / 2
    phase = jnp.arctan2(imaginary, jnp.where(squared > np.finfo(ranks.dtype).eps ** 2, 1 + real, 1))
    chances = jnp.fft.irfft(jnp.exp(n_voters * jax.lax.complex(log_modulus, phase)), length)[..., :size]
    return lifted(chances)


def total_points(
    model: ChoiceModel, rule: Rule, n_voters: int, available: ArrayLike | None = None, **options: Any
) -> Array:
    """`[..., candidate, total]`: the probability of each total of points, from 0 to the most possible.

    The rule's points must be whole and not negative. Far tails are lost in rounding. `options` are
    `rank_probabilities`'s.
    """
    offered, points = ballot_points(model, rule, n_voters, available)
    if (points < 0).any() or (points % 1).any():
        raise InputError(f"totals need whole points from 0 up, so shift or scale {points.tolist()}")
    size = int(n_voters) * int(points.max()) + 1
    if size * max(np.prod(model.batch_shape) * len(offered), points.max(), len(points)) > _MOST_ENTRIES:
        raise InputError(
            f"totals up to {size - 1:,} are too many to hold for these candidates; `election` has no limit"
        )
    ranks = rank_probabilities(model, len(points), offered, **options)
    return _convolution_power(ranks, points.astype(np.int32), n_voters, size, bucket(size))
