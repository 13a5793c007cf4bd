"""What the search needs of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from jaxchoice.estimation.cases import Cases, People
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.search import Bounds, Evaluation, Objective, Optimum, maximize
from jaxchoice.models.base import ChoiceModel

TOLERANCE = 1e-10  # in log likelihood

# Adds a penalty to a likelihood, and reports progress.
Wrapper = Callable[[Objective], Objective]


class Likelihood(ABC):
    """A sum over independent units, in the coefficients followed by the model's own parameters."""

    draws: int | None = None  # for each unit, if it is simulated

    @abstractmethod
    def evaluate(self, point: np.ndarray) -> Evaluation: ...

    @abstractmethod
    def scores(self, point: np.ndarray) -> np.ndarray:
        """`[units, parameters]`: the gradient of one copy of each unit."""

    def value(self, point: np.ndarray) -> float:
        """As accurately as a fit would give it."""
        return self.evaluate(point).value

    def maximized(self, start: np.ndarray, bounds: Bounds, wrapped: Wrapper) -> Optimum:
        return maximize(wrapped(self.evaluate), start, bounds, TOLERANCE, hessian="differences", noise=1e-6)

    def simulation_error(self, point: np.ndarray) -> float:
        """Of the value at the point that was last maximised."""
        return 0.0


class Family(ABC):
    """A kind of model. Its parameters are the coefficients, followed by those of its shape."""

    # The size of its coefficients, where a logit's is 1.
    scale: ClassVar[float] = 1.0

    @abstractmethod
    def likelihood(self, cases: Cases, people: People | None) -> Likelihood:
        """Its units are the `people` if the model ties their cases together, and otherwise the cases."""

    @abstractmethod
    def choice_model(self, covariates: Covariates, parameters: np.ndarray, used: np.ndarray) -> ChoiceModel:
        """A batch `[..., cases]` for reported `parameters [..., k]`. `covariates` cover the `used` alternatives."""

    @property
    def shape_bounds(self) -> Bounds:
        return Bounds(np.zeros(0), np.zeros(0))

    def is_sampled(self, n: int) -> bool:
        """Whether predictions for `n` alternatives come from a costly integration that is not quite smooth."""
        return False

    def start(self, logit: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """From the logit's coefficients, and for each the size at which it would matter."""
        return logit

    def typical(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logit coefficients that these stand for, and their slopes."""
        return coefficients / self.scale, np.full(len(coefficients), 1 / self.scale)

    def log_prior(self, point: np.ndarray, precision: np.ndarray) -> Evaluation:
        """Gaussian around zero for the `typical` coefficients, without its constant."""
        typical, slopes = self.typical(point[: len(precision)])
        pull, rest = precision @ typical, (0, len(point) - len(precision))
        return Evaluation(
            -typical @ pull / 2, -np.pad(slopes * pull, rest), np.pad(slopes[:, None] * precision * slopes, rest)
        )

    def penalized(self, evaluation: Evaluation, point: np.ndarray, precision: np.ndarray) -> Evaluation:
        if not precision.any():
            return evaluation
        value, gradient, curvature = self.log_prior(point, precision)
        return Evaluation(evaluation.value + value, evaluation.gradient + gradient, evaluation.curvature + curvature)

    def shape_sizes(self, spread: np.ndarray) -> np.ndarray:
        """For each parameter of the shape, the size at which it would matter."""
        return np.ones(len(self.shape_bounds.lower))

    def reported(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters as users see them, and their Jacobian."""
        return point, np.eye(len(point))

    def searched(self, parameters: np.ndarray) -> np.ndarray:
        """The inverse of `reported`."""
        return parameters
