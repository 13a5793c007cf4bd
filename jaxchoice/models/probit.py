"""The multinomial probit."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError
from jaxchoice.models.base import Component, leader_sets
from jaxchoice.numerics.arrays import dot, symmetric
from jaxchoice.numerics.covariances import require_covariance
from jaxchoice.numerics.differences import full_form, require_form
from jaxchoice.numerics.gaussian import covariance_root
from jaxchoice.numerics.normal import cdf
from jaxchoice.numerics.orthant import MOST_DIMENSIONS, batched_log_orthant, require_points, switch_off_each
from jaxchoice.numerics.plackett import rough_probability
from jaxchoice.numerics.subsets import layers, members, restricted, superset_sums

# Up to this many alternatives, best-choice probabilities are exact enough to survive an alternating sum.
EXACT_ALTERNATIVES = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Probit(Component):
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

    @property
    def most_subsets(self) -> int:
        return 2**12

    def require_valid(self, available: Any) -> None:
        super().require_valid(available)
        require_points(self.points)
        require_form("cov", self.cov, self.size)
        require_covariance("cov", self.cov)

    def masked(self, available: Array) -> Self:
        return replace(super().masked(available), cov=full_form(symmetric(self.cov), self.size))

    def choice_kernel(self, available: Array) -> Array:
        probabilities = self._below_exactly(jnp.zeros((1, self.size), bool), available)[0]
        return probabilities / jnp.where(available.any(), probabilities.sum(), 1)

    def table_kernel(self, available: Array) -> Array:
        n = self.size
        if n > EXACT_ALTERNATIVES:
            # Sampled entries would each have their own error, which an alternating sum would magnify. The events of
            # Lemma 1 are orthants too, and their sums give a table that some distribution over rankings really has.
            return superset_sums(self._below_exactly(~members(n), available)) * members(n)
        table = jnp.zeros((2**n, n), self.dtype)
        for size in range(1, n + 1):
            sets, smaller = layers(n, n)[size]
            rivals = layers(n, n)[size - 1][0][smaller]
            # An alternating sum keeps only absolute accuracy, so the tails need no care.
            chances = jnp.vectorize(rough_probability, signature="(d),(d,d)->()")(*self._leads(sets, rivals))
            table = table.at[(2**sets).sum(1, keepdims=True), sets].set(chances)
        return restricted(table, available)

    def leaders_kernel(self, available: Array, pool: tuple[int, ...], largest: int) -> Array:
        if self.size <= EXACT_ALTERNATIVES:
            return super().leaders_kernel(available, pool, largest)
        return self._below_exactly(leader_sets(self.size, pool, largest), available)

    def pairwise_kernel(self) -> Array:
        variance = jnp.diagonal(self.cov)
        spread = jnp.sqrt(jnp.where(jnp.eye(self.size), 1, variance[:, None] + variance - 2 * self.cov))
        return cdf((self.utilities[:, None] - self.utilities) / spread)

    def noise_kernel(self, key: Array) -> Array:
        return dot(covariance_root(self.cov), jax.random.normal(key, self.utilities.shape, self.dtype))

    def _below_exactly(self, leaders: Array, available: Array) -> Array:
        """`[sets, n]`: the probability that an alternative trails the `leaders [sets, n]`, and beats the rest."""
        n = self.size
        if n - 1 > MOST_DIMENSIONS:
            raise InputError(f"a probit's choice probabilities take up to {MOST_DIMENSIONS + 1} alternatives, not {n}")
        rivals = np.arange(n - 1) + (np.arange(n - 1) >= np.arange(n)[:, None])
        possible = available & ~leaders & ~(leaders & ~available).any(1, keepdims=True)
        signs = jnp.where(leaders[:, rivals], -1, 1) * (possible[..., None] & available[rivals])
        mean, cov = self._leads(np.arange(n), rivals)
        signed = mean * signs, cov * signs[..., None] * signs[..., None, :], signs != 0
        mean, cov = switch_off_each(*signed)
        return jnp.exp(batched_log_orthant(mean, cov, self.points)) * possible

    def _leads(self, winner: np.ndarray, rivals: np.ndarray) -> tuple[Array, Array]:
        """The mean and covariance of each `winner [...]`'s utility minus those of its `rivals [..., d]`."""
        eye = jnp.eye(self.size, dtype=self.dtype)
        contrast = eye[winner][..., None, :] - eye[rivals]
        return dot(contrast, self.utilities), dot(dot(contrast, self.cov), contrast.mT)
