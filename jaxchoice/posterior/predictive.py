"""From beliefs about coefficients to a choice model."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.probit import Probit
from jaxchoice.numerics.arrays import as_array, require_finite
from jaxchoice.numerics.differences import difference_form, require_form
from jaxchoice.numerics.gaussian import Gaussian, push_forward


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Forecast:
    """Beliefs about the coefficients, `mean [..., p]` and `cov [..., p, p]`, with the model's `error_cov`."""

    mean: Array
    cov: Array
    error_cov: Array

    def choice_model(self, covariates: ArrayLike) -> Probit:
        """One person's choices at `covariates [..., n, p]`, with the coefficients' uncertainty integrated out.

        That is exact, since a Gaussian coefficient only adds to the errors. Covariates must be finite: give
        alternatives that will not be on offer any value, such as zero.
        """
        values = as_array(covariates)
        if values.ndim < 2 or values.shape[-1] != self.mean.shape[-1]:
            raise InputError(f"covariates must be [..., alternatives, {self.mean.shape[-1]}], not {values.shape}")
        require_form("error_cov", self.error_cov, values.shape[-2])
        require_finite("covariates", values)
        return _predictive(self, values)


@jax.jit
def _predictive(belief: Forecast, covariates: Array) -> Probit:
    # Differences come first, so that a large common level in the covariates cancels exactly.
    differences = covariates[..., 1:, :] - covariates[..., :1, :]
    noise = difference_form(belief.error_cov, covariates.shape[-2])
    gaps, cov = push_forward(Gaussian(belief.mean, belief.cov), differences, noise)
    return Probit(jnp.concatenate([jnp.zeros_like(gaps[..., :1]), gaps], -1), cov)
