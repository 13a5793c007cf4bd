"""What the methods that draw at random share: their options, their checks and their diagnostics."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError
from jaxchoice.numerics import gaussian
from jaxchoice.numerics.arrays import bucket
from jaxchoice.numerics.gaussian import Gaussian, Information, condition_each, log_factor
from jaxchoice.observations import Inequalities
from jaxchoice.posterior.likelihood import log_likelihoods
from jaxchoice.posterior.sites import Blocks

# With fewer effective draws, a mean is off by more than a seventh of a standard deviation.
LEAST_EFFECTIVE = 50
MOST_STORED = 2**27
# Past these, rejection costs many times more than weighted draws of the same accuracy.
MOST_REJECTION_DIMENSIONS, LEAST_ACCEPTANCE = 128, 0.03

REJECTION, TILTING, GUIDED = "accept-reject", "tilted importance sampling", "EP-guided importance sampling"


@dataclass(frozen=True)
class Sampler:
    """A method with `draws` random draws."""

    draws: int = 5000

    def __post_init__(self) -> None:
        require_draws(self.draws)


@jax.tree_util.register_static
@dataclass(frozen=True)
class ExactSUN(Sampler):
    """Independent draws from the exact posterior.

    They come by accept–reject while that is practical. Beyond, they come from EP and are weighted by the exact
    likelihood. The result says which, with the effective sample size.
    """


class Weighted(NamedTuple):
    draws: Array  # [count, p]
    log_weights: Array  # their exponentials average to the evidence


def require_draws(count: int) -> None:
    if not isinstance(count, int | np.integer) or count < 2 * LEAST_EFFECTIVE:
        raise InputError(f"the number of draws must be a whole number of at least {2 * LEAST_EFFECTIVE}, not {count!r}")


def require_one_device(name: str, data: Inequalities) -> None:
    if data.mesh is not None:
        raise InputError(f"{name} runs on one device: build the observations without devices=, or use EP")


def require_samplable(name: str, data: Inequalities, key: Array | None, stored: int) -> Array:
    """Returns the key. `stored` is how many numbers the draws will take."""
    require_one_device(name, data)
    if data.weighted:
        raise InputError(f"{name} needs a likelihood, and sampling weights do not give one: use EP, or counts")
    if key is None:
        raise InputError(f"{name} draws at random, so it needs key=, such as jax.random.key(0)")
    if stored > MOST_STORED:
        raise InputError(f"{name} would hold {stored:,} numbers, and the limit is {MOST_STORED:,}: use fewer draws")
    return key


def warn_of_collapse(name: str, place: str, effective: float) -> None:
    message = (
        f"{name} collapsed{place}, with {effective:.0f} effective draws or far from EP, so do not trust its result"
    )
    warnings.warn(message, RuntimeWarning, stacklevel=4)


def likelihood_points(slots: int) -> int:
    """Sobol points for each estimated likelihood, when a weight multiplies up to `slots` of them."""
    return min(max(bucket(slots // 4, steps=1), 8), 256)


def guided_draws(
    key: Array, priors: Gaussian, guide: Information, blocks: Blocks, first: Array, last: Array, tied: bool, points: int
) -> tuple[Array, Array, Array]:
    """One draw from each prior (`mean [count, p]`) times `guide`, which stands in for the blocks' likelihood.

    Returns the draws, the log normalisers of their proposals, and the log ratios of the likelihood to the guide.
    """
    draw_key, likelihood_key = jax.random.split(key)
    proposals, log_normalisers = condition_each(priors, guide)
    draws = gaussian.draw(draw_key, proposals, len(priors.mean))
    exact = log_likelihoods(likelihood_key, draws, blocks, first, last, tied, points)
    return draws, log_normalisers, exact - log_factor(guide, draws)


def repeated(prior: Gaussian, count: int) -> Gaussian:
    return Gaussian(jnp.broadcast_to(prior.mean, (count, len(prior.mean))), prior.cov)
