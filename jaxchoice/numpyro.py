"""NumPyro distributions, so that anything in a probit can have a prior and be sampled by NUTS."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints

from jaxchoice.models.probit import Probit
from jaxchoice.numerics.arrays import as_array
from jaxchoice.observations.probability import log_probability
from jaxchoice.posterior import sun


class ProbitRanking(Distribution):
    """The tiers `[..., n]` of utilities plus Gaussian errors, as in `Observations.from_rankings`.

    `log_prob` takes any tiers, ties included. `sample` reveals the `top` places, by default all.

    Args:
        utilities: `[..., n]`.
        cov: as in `Probit`.
        available: `[..., n]`; the others get a tier of -1.
    """

    arg_constraints: ClassVar = {"utilities": constraints.dependent, "cov": constraints.positive_definite}
    support = constraints.independent(constraints.integer_greater_than(-1), 1)
    pytree_data_fields = ("utilities", "cov", "available")
    pytree_aux_fields = ("top",)

    def __init__(self, utilities: Any, cov: Any, available: Any = None, top: int | None = None, **options: Any) -> None:
        model = Probit(utilities, cov)
        self.utilities, self.cov, self.available, self.top = model.utilities, model.cov, model.checked(available), top
        super().__init__(model.shape_with(self.available), self._event_shape_for(model.n_alternatives), **options)

    @staticmethod
    def _event_shape_for(n: int) -> tuple[int, ...]:
        return (n,)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        tiers = Probit(self.utilities, self.cov).sample_rankings(key, int(np.prod(sample_shape)), self.available)
        tiers = jnp.moveaxis(tiers, -2, 0).reshape(*sample_shape, *self.batch_shape, -1)
        return tiers if self.top is None else jnp.minimum(tiers, self.top)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        tiers = as_array(value)
        possible = jnp.all((tiers < 0) | self.available, -1)
        return jnp.where(possible, log_probability(self.utilities, self.cov, tiers, may_tie=True), -jnp.inf)


class MultinomialProbit(ProbitRanking):
    """The index of the best of `utilities [..., n]` plus Gaussian errors, among those `available`."""

    @staticmethod
    def _event_shape_for(n: int) -> tuple[int, ...]:
        return ()

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self.utilities.shape[-1] - 1)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.argmax(super().sample(key, sample_shape) == 0, -1)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        chosen = (jnp.asarray(value)[..., None] == jnp.arange(self.utilities.shape[-1])) & self.available
        tiers = jnp.where(self.available, 1 - chosen, -1)
        return jnp.where(chosen.any(-1), log_probability(self.utilities, self.cov, tiers, may_tie=False), -jnp.inf)


class SUN(Distribution):
    """The unified skew-normal distribution, with the parameters of `jaxchoice.SUN`."""

    support = constraints.real_vector
    pytree_data_fields = ("law",)

    def __init__(self, xi: Any, omega: Any, delta: Any, gamma: Any, gamma_cov: Any, **options: Any) -> None:
        self.law = sun.SUN(xi, omega, delta, gamma, gamma_cov).checked()
        super().__init__((), self.law.xi.shape, **options)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jax.lax.stop_gradient(self.law).sample(key, int(np.prod(sample_shape))).reshape(*sample_shape, -1)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return self.law.log_prob(value)
