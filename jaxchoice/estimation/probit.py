"""The probit likelihood, with the errors differenced against a base alternative."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.estimation.cases import Cases, People
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.independent import CaseTerms, IndependentCases, OuterProduct
from jaxchoice.estimation.likelihood import Family, Likelihood
from jaxchoice.estimation.search import Bounds
from jaxchoice.models.probit import EXACT_ALTERNATIVES, Probit
from jaxchoice.numerics import small
from jaxchoice.numerics.arrays import einsum
from jaxchoice.numerics.orthant import is_sampled, orthant_terms
from jaxchoice.observations.inequalities import ordered_pairs

# A diagonal entry of the factor stops here, where the covariance is as good as singular.
SMALLEST_PIVOT = 0.01


@dataclass(frozen=True)
class ProbitFamily(Family):
    """Its shape is the Cholesky factor of the differences' covariance, by rows, without the first entry of 1.

    `independent` errors have unit variances, and no parameters.
    """

    n: int
    base: int
    independent: bool
    points: int

    scale: ClassVar = 0.6

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each parameter's row and column in the factor."""
        rows, columns = np.tril_indices(0 if self.independent else self.n - 1)
        return rows[1:], columns[1:]

    @property
    def shape_bounds(self) -> Bounds:
        rows, columns = self.places
        return Bounds(np.where(rows == columns, SMALLEST_PIVOT, -np.inf), np.full(len(rows), np.inf))

    def is_sampled(self, n: int) -> bool:
        return n > EXACT_ALTERNATIVES

    def start(self, logit: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return np.concatenate([self.scale * logit, np.linalg.cholesky((np.eye(self.n - 1) + 1) / 2)[self.places]])

    @cached_property
    def _slots(self) -> np.ndarray:
        """`[n, n - 1]`: each entry's position in 0, 1 and then the shape."""
        slots = np.zeros((self.n - 1, self.n - 1), int)
        slots[0, 0], slots[self.places] = 1, 2 + np.arange(len(self.places[0]))
        return np.insert(slots, self.base, 0, 0)

    def root(self, shape: Any) -> Any:
        """`[..., n, m]`, whose product with its transpose is a covariance of the errors."""
        xp = shape.__array_namespace__()
        if self.independent:
            return xp.eye(self.n)
        return xp.concatenate([xp.broadcast_to(xp.arange(2.0), (*shape.shape[:-1], 2)), shape], -1)[..., self._slots]

    def choice_model(self, covariates: Covariates, parameters: np.ndarray, used: np.ndarray) -> Probit:
        shape = parameters[..., None, parameters.shape[-1] - len(self.places[0]) :]
        rows, columns = self.places
        # A draw may flip a pivot's sign, which is harmless, or bring it near zero.
        shape = np.where((rows == columns) & (np.abs(shape) < SMALLEST_PIVOT), SMALLEST_PIVOT, shape)
        root = self.root(shape)[..., used, :]
        # An error that all alternatives share changes no choice, and makes the covariance definite.
        return Probit(covariates.utilities(parameters).mT, root @ root.mT + (not self.independent), self.points)

    def likelihood(self, cases: Cases, people: People | None) -> Likelihood:
        return _ProbitLikelihood(cases, self)


@dataclass(frozen=True)
class _Kernel:
    family: ProbitFamily
    tied: bool

    def __call__(self, utilities: Array, shape: Array, pairs: tuple[Array, Array, Array]) -> CaseTerms:
        better, worse, levels = pairs
        family, alternatives, active = self.family, jnp.arange(len(utilities))[:, None, None], levels >= 0
        contrast = ((alternatives == better).astype(utilities.dtype) - (alternatives == worse)) * active
        loadings = einsum("jm,jdc->mdc", family.root(shape), contrast)
        mean, cov = small.added(contrast * utilities[:, None]), small.total(loadings[:, :, None] * loadings[:, None])
        terms = orthant_terms(mean, cov, levels, self.tied, family.points)
        by_root = 2 * einsum("jdc,dec,mec->jmc", contrast, terms.cov_gradient, loadings)
        rows, columns = family.places
        return CaseTerms(
            terms.log_probability * active.any(0),
            small.matvec(contrast, terms.gradient),
            by_root[rows + (rows >= family.base), columns],
        )


class _ProbitLikelihood(IndependentCases):
    def __init__(self, cases: Cases, family: ProbitFamily) -> None:
        *_, levels, tied = ordered_pairs(cases.tiers.T)
        dimension, any_tied = (
            max(int(cases.hosts.max((levels >= 0).sum(1).max())), 1),
            bool(cases.hosts.max(tied.any())),
        )
        self._family, self.draws = family, family.points if is_sampled(dimension, any_tied) else None

        def observe(tiers: np.ndarray) -> tuple[Any, int]:
            pairs = tuple(part[:, :dimension].T.astype(np.int32) for part in ordered_pairs(tiers.T)[:3])
            return pairs, dimension * (self.draws or 128)

        super().__init__(cases, observe, OuterProduct(_Kernel(family, any_tied), len(family.places[0])))

    def simulation_error(self, point: np.ndarray) -> float:
        """All cases share their points, so their errors need not cancel: compare with a finer rule."""
        if self.draws is None:
            return 0.0
        finer = _ProbitLikelihood(self.cases, replace(self._family, points=4 * self._family.points))
        return abs(finer.value(point) - self.value(point))
