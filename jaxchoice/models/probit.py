"""The multinomial probit."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel
from jaxchoice.numerics.arrays import dot, einsum, is_traced, require_covariance, require_finite, symmetric
from jaxchoice.numerics.differences import full_form, require_form
from jaxchoice.numerics.normal import cdf
from jaxchoice.numerics.orthant import batched_log_orthant, require_points, switch_off
from jaxchoice.numerics.subsets import member_pairs, members, superset_sums

# Up to this many alternatives, best-choice probabilities are exact enough to survive an alternating sum.
EXACT_ALTERNATIVES = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Probit(ChoiceModel):
    """Utilities plus Gaussian errors.

    Attributes:
        utilities: `[..., n]`.
        cov: `[..., n, n]`, or `[..., n - 1, n - 1]` for differences from alternative 0. Positive definite.
        points: integration points for each probability beyond four alternatives.
    """

    utilities: Array
    cov: Array
    points: int = field(default=1024, metadata={"static": True})

    item_ranks: ClassVar = {"utilities": 1, "cov": 2}
    most_tabulated: ClassVar = 12

    @property
    def n_alternatives(self) -> int:
        if not np.shape(self.utilities) or self.utilities.shape[-1] < 2:
            raise InputError(f"utilities must be [..., n] with at least 2 alternatives, not {np.shape(self.utilities)}")
        return self.utilities.shape[-1]

    def require_valid(self, available: Any) -> None:
        require_points(self.points)
        require_form("cov", self.cov, self.n_alternatives)
        require_covariance("cov", self.cov)
        if not is_traced(self.utilities, available):
            require_finite("utilities", np.where(available, self.utilities, 0))

    def masked(self, available: Array) -> Self:
        cov = full_form(symmetric(self.cov), self.n_alternatives)
        return replace(self, utilities=jnp.where(available, self.utilities, 0), cov=cov)

    def choice_kernel(self, available: Array) -> Array:
        n = self.n_alternatives
        rivals = _others(np.arange(n), n)
        probabilities = self._beats(np.arange(n), rivals, 1, available[:, None] & available[rivals]) * available
        return probabilities / jnp.where(available.any(), probabilities.sum(), 1)

    def table_kernel(self) -> Array:
        n = self.n_alternatives
        subset, item, inside = member_pairs(n)
        rivals = _others(item, n)
        beaten, table = np.take_along_axis(inside, rivals, 1), jnp.zeros((2**n, n), self.utilities.dtype)
        if n > EXACT_ALTERNATIVES:
            # Sampled entries would each have their own error. The events of Lemma 1 are orthants too, and sums of
            # them give a table that some distribution over rankings really has.
            events = self._beats(item, rivals, np.where(beaten, 1, -1))
            return superset_sums(table.at[subset, item].set(events)) * members(n)
        for size in range(n):
            rows = beaten.sum(1) == size
            among = rivals[rows][beaten[rows]].reshape(rows.sum(), size)
            table = table.at[subset[rows], item[rows]].set(self._beats(item[rows], among, 1))
        return table

    def pairwise_kernel(self) -> Array:
        variance, apart = jnp.diagonal(self.cov), 1 - jnp.eye(self.n_alternatives, dtype=self.cov.dtype)
        spread = jnp.sqrt(jnp.where(apart, variance[:, None] + variance - 2 * self.cov, 1))
        return apart * cdf((self.utilities[:, None] - self.utilities) / spread)

    def _beats(self, winner: np.ndarray, rivals: np.ndarray, sign: Any, active: Array | None = None) -> Array:
        """For each row, the probability that `sign * (winner's utility - rival's) > 0` for all its `active` rivals."""
        eye = jnp.eye(self.n_alternatives, dtype=self.utilities.dtype)
        contrast = (eye[winner][:, None] - eye[rivals]) * jnp.asarray(sign, eye.dtype)[..., None]
        mean, cov = dot(contrast, self.utilities), einsum("kdi,ij,kej->kde", contrast, self.cov, contrast)
        if active is not None:
            mean, cov = jax.vmap(switch_off)(mean, cov, active)
        return jnp.exp(batched_log_orthant(mean, cov, self.points))


def _others(item: np.ndarray, n: int) -> np.ndarray:
    """`[len(item), n - 1]`: every alternative but that one."""
    return np.arange(n - 1) + (np.arange(n - 1) >= item[:, None])
