"""The mixed logit: which coefficients vary between people, and how."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxchoice.estimation.cases import Cases, People
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.search import Bounds, Evaluation
from jaxchoice.estimation.simulated import SimulatedLikelihood
from jaxchoice.models.logit import Logit
from jaxchoice.models.mixture import Mixture
from jaxchoice.numerics import rules

MEMBERS = 4096  # of the population behind one case's prediction


@dataclass(frozen=True)
class MixedFamily(Family):
    """Its shape is a Cholesky factor of the underlying normals' covariance: the diagonal, or all of it by rows.

    Attributes:
        random: the positions of the random coefficients.
        signs: for each, 0 if it is normal, and otherwise the sign of a lognormal.
        draws: for each person; by default as many as the accuracy needs.
        members: how many stand for the population in a prediction. With fewer than `MEMBERS`, cases take turns.
    """

    random: tuple[int, ...]
    signs: tuple[int, ...]
    correlated: bool
    draws: int | None = None
    members: int = MEMBERS

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each parameter's row and column in the factor."""
        rows, columns = (np.tril_indices if self.correlated else np.diag_indices)(len(self.random))
        return rows, columns

    @property
    def shape_bounds(self) -> Bounds:
        """None, since a spread of zero is always a stationary point, where a bound would trap the search."""
        return Bounds(*np.full((2, len(self.places[0])), [[-np.inf], [np.inf]]))

    def root(self, shape: Any) -> Any:
        """`[..., d, d]`."""
        slots = np.full((len(self.random),) * 2, -1)
        slots[self.places] = np.arange(shape.shape[-1])
        return shape[..., slots] * (slots >= 0)

    def transformed(self, normals: Any) -> tuple[Any, Any]:
        """The coefficients for underlying `normals [..., d, draws]`, and their slopes."""
        xp, signs = normals.__array_namespace__(), np.array(self.signs)[:, None]
        if not signs.any():
            return normals, xp.ones_like(normals)
        lognormal = signs * xp.exp(normals * (signs != 0))
        return xp.where(signs == 0, normals, lognormal), xp.where(signs == 0, 1, lognormal)

    def typical(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes, random = coefficients.copy(), np.ones(len(coefficients)), list(self.random)
        values[random], slopes[random] = (part[:, 0] for part in self.transformed(coefficients[random, None]))
        return values, slopes

    def log_prior(self, point: np.ndarray, precision: np.ndarray) -> Evaluation:
        """A normal coefficient's spread adds to the variance of the utilities too."""
        (value, gradient, curvature), (rows, columns), size = (
            super().log_prior(point, precision),
            self.places,
            len(precision),
        )
        own, normal = np.array(self.random)[rows], np.array(self.signs)[rows] == 0
        curvature[size:, size:] = precision[np.ix_(own, own)] * np.outer(normal, normal) * (columns[:, None] == columns)
        gradient[size:] = -curvature[size:, size:] @ point[size:]
        return Evaluation(value + gradient[size:] @ point[size:] / 2, gradient, curvature)

    def shape_sizes(self, spread: np.ndarray) -> np.ndarray:
        return np.where(np.array(self.signs) == 0, spread[list(self.random)], 1)[self.places[0]]

    def start(self, logit: np.ndarray, spread: np.ndarray) -> np.ndarray:
        random, signs, means = list(self.random), np.array(self.signs), logit.copy()
        size = np.maximum(signs * logit[random], 0.1 * spread[random])
        means[random] = np.where(signs == 0, logit[random], np.log(size))
        return np.concatenate([means, 0.5 * self.shape_sizes(spread) * np.equal(*self.places)])

    def doubled(self, point: np.ndarray) -> np.ndarray:
        """The parameters that make every person's utilities twice as large."""
        lognormal, result = np.array(self.signs) != 0, 2 * point
        means, shape = (
            np.array(self.random)[lognormal],
            len(point) - len(self.places[0]) + np.flatnonzero(lognormal[self.places[0]]),
        )
        result[means], result[shape] = point[means] + np.log(2), point[shape]
        return result

    def reported(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A column's sign changes nothing, so the diagonal is shown as positive."""
        signs, count = np.ones(len(point)), len(self.places[0])
        signs[-count:] = np.where(self.root(point[-count:]).diagonal() < 0, -1, 1)[self.places[1]]
        return signs * point, np.diag(signs)

    def population(self, parameters: np.ndarray, count: int) -> np.ndarray:
        """`[..., d, count]` random coefficients, always from the same Sobol points."""
        from scipy.special import ndtri

        normals = ndtri(rules.sobol(len(self.random), count).nodes)
        root = self.root(parameters[..., -len(self.places[0]) :])
        return self.transformed(parameters[..., self.random, None] + root @ normals)[0]

    def choice_model(self, covariates: Covariates, parameters: np.ndarray, used: np.ndarray) -> Mixture:
        design, fixed = covariates.dense(np.array(self.random)).T, parameters.copy()
        fixed[..., self.random] = 0
        # Each stretch of a power of two is an even sample of its own.
        population = self.population(parameters, MEMBERS)
        sets = np.moveaxis(population.reshape(*population.shape[:-1], -1, self.members), -2, -3)
        own = sets if self.members == MEMBERS else sets[..., np.arange(len(design)) % sets.shape[-3], :, :]
        return Mixture(Logit(own.mT @ design.mT + covariates.utilities(fixed).mT[..., None, :]))

    def likelihood(self, cases: Cases, people: People | None) -> SimulatedLikelihood:
        return SimulatedLikelihood(replace(self, draws=None), cases, people, self.draws)
