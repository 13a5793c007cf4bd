"""Covariates without the zeros that a coefficient for each alternative would need."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jaxchoice.numerics import small


class Covariates(NamedTuple):
    """Alternative j's utility is the sum over the columns k of `values[k, j]` times coefficient `index[k, j]`."""

    values: Any  # [columns, alternatives, cases], zero where not on offer
    index: Any  # [columns, alternatives]; -1 where the column does not apply

    def utilities(self, coefficients: Any) -> Any:
        """`[alternatives, cases]`. NumPy coefficients may have leading axes."""
        table = coefficients[..., self.index] * (self.index >= 0)
        if isinstance(table, np.ndarray):
            return np.einsum("...kj,kjc->...jc", table, self.values)
        return small.added(table[..., None] * self.values)

    def transposed(self, slopes: Array, size: int) -> Array:
        """From derivatives in the utilities `[alternatives, ..., cases]` to those in the `size` coefficients."""
        values = self.values.reshape(*self.index.shape, *[1] * (slopes.ndim - 2), -1)
        return jax.ops.segment_sum((values * slopes).reshape(-1, *slopes.shape[1:]), self.index.ravel(), size)

    def dense(self, coefficients: np.ndarray) -> np.ndarray:
        """`[len(coefficients), alternatives, cases]`: what each of these coefficients multiplies."""
        return np.einsum("dkj,kjc->djc", self.index == coefficients[:, None, None], self.values)

    def select(self, cases: Any, alternatives: Any = slice(None)) -> Self:
        return type(self)(self.values[..., cases][:, alternatives], self.index[:, alternatives])
