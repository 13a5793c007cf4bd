"""The likelihood of best choices under a nested or cross-nested logit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.estimation.cases import Cases, People
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.independent import CaseTerms, IndependentCases, OuterProduct
from jaxchoice.estimation.likelihood import Family, Likelihood
from jaxchoice.estimation.search import Bounds
from jaxchoice.estimation.stages import beat_another
from jaxchoice.models.base import ChoiceModel
from jaxchoice.models.nested import CrossNestedLogit, NestedLogit

SMALLEST_SCALE = 0.01
_SMALLEST_SHARE = 1e-6


@dataclass(frozen=True)
class NestedFamily(Family):
    """Its shape is the scales, and then each alternative's shares in all but the last of its nests.

    The search sees each share as a part of what the earlier ones have left, which turns the simplex into a box.
    """

    nests: tuple[tuple[int, ...], ...]  # every alternative is in one at least
    scale_of: tuple[int, ...]  # each nest's scale parameter, or -1 for a scale of 1

    @cached_property
    def belongs(self) -> np.ndarray:
        """`[alternatives, nests]`."""
        n = max(map(max, self.nests)) + 1
        return np.column_stack([np.isin(np.arange(n), nest) for nest in self.nests])

    @cached_property
    def share_places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each share's alternative and nest."""
        alternatives, nests = np.nonzero(self.belongs & (self.belongs.cumsum(1) < self.belongs.sum(1, keepdims=True)))
        return alternatives, nests

    @property
    def n_scales(self) -> int:
        return max(self.scale_of) + 1

    @property
    def shape_bounds(self) -> Bounds:
        sizes = self.n_scales, len(self.share_places[0])
        return Bounds(np.repeat([SMALLEST_SCALE, _SMALLEST_SHARE], sizes), np.repeat([1, 1 - _SMALLEST_SHARE], sizes))

    def start(self, logit: np.ndarray, spread: np.ndarray) -> np.ndarray:
        nests_left = self.belongs[:, ::-1].cumsum(1)[:, ::-1]
        return np.concatenate([logit, np.full(self.n_scales, 0.8), 1 / nests_left[self.share_places]])

    @cached_property
    def _earlier(self) -> np.ndarray:
        """`[shares, shares]`: whether the column is an earlier share of the row's alternative."""
        return np.tril(self.share_places[0][:, None] == self.share_places[0], -1)

    def reported(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, jacobian = len(point) - len(self._earlier), np.eye(len(point))
        parts = point[first:]
        left = np.exp(self._earlier @ np.log1p(-parts))
        jacobian[first:, first:] = left[:, None] * (np.eye(len(parts)) - self._earlier * parts[:, None] / (1 - parts))
        return np.concatenate([point[:first], parts * left]), jacobian

    def searched(self, parameters: np.ndarray) -> np.ndarray:
        head, shares = np.split(parameters, [len(parameters) - len(self._earlier)])
        return np.concatenate([head, shares / (1 - self._earlier @ shares)])

    def _nesting(self, shape: Any) -> tuple[Any, Any]:
        """The allocation and the scales for a reported `shape [..., k]`, which a draw may have put out of bounds."""
        xp, (alternatives, nests) = shape.__array_namespace__(), self.share_places
        scale_of = np.array(self.scale_of)
        scales = xp.where(scale_of < 0, 1, shape[..., scale_of])
        slot = np.full(self.belongs.shape, -1)
        slot[alternatives, nests] = self.n_scales + np.arange(len(nests))
        given = xp.where(slot < 0, 0, shape[..., slot])
        return given + (self.belongs & (slot < 0)) * (1 - given.sum(-1, keepdims=True)), scales

    def __call__(self, utilities: Array, shape: Array, tiers: Array) -> CaseTerms:
        def log_probability(utilities: Array, shape: Array, tiers: Array) -> Array:
            scales, parts = shape[: self.n_scales], shape[self.n_scales :]
            shares = parts * jnp.exp(self._earlier @ jnp.log1p(-parts))
            model = self._model(utilities, *self._nesting(jnp.concatenate([scales, shares])), np.arange(len(tiers)))
            return model.log_choice_kernel(tiers >= 0, beat_another(tiers))

        values, slopes = jax.vmap(jax.value_and_grad(log_probability, (0, 1)), (-1, None, -1), -1)(
            utilities, shape, tiers
        )
        return CaseTerms(values, *slopes)

    def _model(self, utilities: Any, allocation: Any, scales: Any, used: np.ndarray) -> NestedLogit | CrossNestedLogit:
        kept = np.flatnonzero(self.belongs[used].any(0))
        if (self.belongs[used].sum(1) > 1).any():
            return CrossNestedLogit(utilities, allocation[..., used, :][..., kept], scales[..., kept])
        nests = [np.flatnonzero(members).tolist() for members in self.belongs[used].T[kept]]
        return NestedLogit(utilities, nests, scales[..., kept])

    def likelihood(self, cases: Cases, people: People | None) -> Likelihood:
        kernel = OuterProduct(self, len(self.shape_bounds.lower))
        return IndependentCases(cases, lambda tiers: (tiers.astype(np.int32), 4 * self.belongs.size), kernel)

    def choice_model(self, covariates: Covariates, parameters: np.ndarray, used: np.ndarray) -> ChoiceModel:
        shape = parameters[..., None, -len(self.shape_bounds.lower) :]
        allocation, scales = self._nesting(shape)
        allocation = np.maximum(allocation, 0)
        allocation /= allocation.sum(-1, keepdims=True)
        return self._model(covariates.utilities(parameters).mT, allocation, scales.clip(SMALLEST_SCALE, 1), used)
