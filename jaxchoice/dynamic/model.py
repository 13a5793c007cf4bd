"""The state-space model."""

from dataclasses import dataclass, fields
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import as_array, float_dtype, require_finite, symmetric
from jaxchoice.numerics.covariances import is_covariance, require_covariance
from jaxchoice.numerics.differences import require_form
from jaxchoice.numerics.gaussian import Gaussian


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DynamicProbit:
    """A multinomial probit whose p coefficients move as a linear Gaussian state.

        β[t] = transition[t] @ β[t - 1] + N(0, drift_cov[t])
        utilities = covariates @ β[t] + N(0, error_cov)

    Attributes:
        initial_mean: `[p]`, the state one transition before period 0.
        initial_cov: `[p, p]`, positive definite.
        transition: `[p, p]`, or `[T, p, p]` for the step into each period.
        drift_cov: `[p, p]` or `[T, p, p]`, positive semidefinite: a coefficient may stand still.
        error_cov: `[n, n]`, or `[n - 1, n - 1]` for differences from alternative 0. Positive definite.
    """

    initial_mean: Array
    initial_cov: Array
    transition: Array
    drift_cov: Array
    error_cov: Array

    @property
    def initial(self) -> Gaussian:
        return Gaussian(self.initial_mean, self.initial_cov)

    def dynamics(self, period: Array | int) -> tuple[Array, Array]:
        """The transition and the drift covariance of the step into `period`."""
        transition, drift_cov = (part[period] if part.ndim == 3 else part for part in (self.transition, self.drift_cov))
        return transition, drift_cov


_COVARIANCES = {"initial_cov": False, "drift_cov": True, "error_cov": False}  # whether each may be singular


def conformed(model: DynamicProbit, n_coefficients: int, n_alternatives: int | None, n_periods: int) -> DynamicProbit:
    """`model` with arrays for fields, after checking their shapes against the data's."""
    if not isinstance(model, DynamicProbit):
        raise InputError(f"model must be a DynamicProbit, not {type(model).__name__}")
    arrays = {field.name: as_array(getattr(model, field.name)) for field in fields(model)}
    square = (n_coefficients, n_coefficients)
    stepwise = [square, (n_periods, *square)]
    wanted: dict[str, list[Any]] = {"initial_mean": [square[:1]], "initial_cov": [square]}
    for name, shapes in (wanted | {"transition": stepwise, "drift_cov": stepwise}).items():
        if arrays[name].shape not in shapes:
            raise InputError(
                f"{name} has shape {arrays[name].shape}; for {n_coefficients} coefficients and {n_periods} periods"
                f" it must be {' or '.join(map(str, shapes))}"
            )
    if arrays["error_cov"].ndim != 2:
        raise InputError(f"error_cov must be one matrix, but it has shape {arrays['error_cov'].shape}")
    if n_alternatives is not None:
        require_form("error_cov", arrays["error_cov"], n_alternatives)
    return DynamicProbit(**arrays)


def require_valid(model: DynamicProbit) -> None:
    """Raise for the first fault in the values of a conformed model."""
    require_finite("initial_mean", model.initial_mean)
    require_finite("transition", model.transition)
    for name, singular_ok in _COVARIANCES.items():
        require_covariance(name, getattr(model, name), singular_ok)


def prepared(model: DynamicProbit, *data: Array) -> tuple[DynamicProbit, Array]:
    """Under `jit`: the model in the dtype that it shares with `data`, and whether `require_valid` would pass."""
    valid = jnp.isfinite(model.initial_mean).all() & jnp.isfinite(model.transition).all()
    for name, singular_ok in _COVARIANCES.items():
        matrix = jax.lax.stop_gradient(getattr(model, name))
        valid &= is_covariance(matrix.astype(float_dtype(matrix)), singular_ok).all()
    dtype = float_dtype(*jax.tree.leaves(model), *data)
    arrays = {field.name: getattr(model, field.name).astype(dtype) for field in fields(model)}
    return DynamicProbit(**arrays | {name: symmetric(arrays[name]) for name in _COVARIANCES}), valid
