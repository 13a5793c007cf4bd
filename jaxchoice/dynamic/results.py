"""What filters and the smoother return."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.numerics.arrays import diagonal
from jaxchoice.numerics.gaussian import Information


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Posterior:
    """The coefficients in each of T periods.

    Attributes:
        mean: `[T, p]`.
        cov: `[T, p, p]`.
        log_likelihood: the log marginal likelihood of all observations.
        status: a `Status` code. Worse than `COLLAPSED`, the numbers are NaN, and an eager call raises instead.
        information: EP's summed sites for each period, the Gaussian stand-in for its likelihood.
        sweeps: how many EP took: `[T]` for a filter, and one number for the smoother.
    """

    mean: Array
    cov: Array
    log_likelihood: Array
    status: Array
    information: Information | None = None
    sweeps: Array | None = None

    @property
    def sd(self) -> Array:
        return jnp.sqrt(diagonal(self.cov))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Filtered(Posterior):
    """Any filter's `Posterior`.

    Attributes:
        log_predictive: `[T]`, each period's log likelihood given the earlier ones.
        draws: `[T, count, p]`, with normalised `log_weights [T, count]`. EP has none.
        ess: `[T]`, their effective sample size.
        collapsed: `[T]`, where the draws are not to be trusted.
        routes: how each period was computed.
    """

    log_predictive: Array
    routes: tuple[str, ...] = field(metadata={"static": True})
    draws: Array | None = None
    log_weights: Array | None = None
    ess: Array | None = None
    collapsed: Array | None = None
