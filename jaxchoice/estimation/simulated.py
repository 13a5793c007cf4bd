"""The mixed logit's likelihood, with as many draws as its accuracy needs."""

from typing import NamedTuple

import jax
import numpy as np

from jaxchoice.estimation.cases import Cases, People
from jaxchoice.estimation.likelihood import Likelihood, Wrapper
from jaxchoice.estimation.panels import DRAWS_AT_ONCE, Mixing, Points, Proposal, adapted, integrated, lay_out
from jaxchoice.estimation.search import Bounds, Evaluation, Optimum, maximize, scaled_eigen
from jaxchoice.numerics import rules
from jaxchoice.numerics.arrays import bucket

MOST_DRAWS = 2**14
_FIRST_DRAWS = 512
_POINT_SETS = 256
# How much wider and heavier in the tails than its Laplace approximation a proposal is, in up to six dimensions.
_WIDENING, _TAIL = 0.15, 0.4
# Draws grow until the log likelihood's error is below the first, and the parameters' below the second, in standard
# errors. Beyond a thousand people the first grows with the root of their number, as the sampling error does.
_VALUE_ERROR, _PARAMETER_ERROR = 0.12, 0.04
_TOLERANCE, _LONG_WAY = 1e-4, 3.0  # in log likelihood
_MOST_ROUNDS = 10


class Individuals(NamedTuple):
    """Each person's log likelihood, its gradient, and the posterior of their random coefficients."""

    values: np.ndarray
    scores: np.ndarray
    mean: np.ndarray
    sd: np.ndarray


class SimulationError(NamedTuple):
    value: float
    parameters: float  # the largest in any direction, in standard errors


class SimulatedLikelihood(Likelihood):
    """Between calls of `_adapt` the proposals stand still, so that this is a smooth function with an exact gradient."""

    draws: int

    def __init__(self, mixing: Mixing, cases: Cases, people: People | None, draws: int | None) -> None:
        if people is None:
            cases, self._kind = cases.merged()
            people = People(np.arange(len(cases.mass)), np.ones(len(cases.mass)), cases.mass)
        else:
            self._kind = np.arange(len(people.weights))
        self._mixing, self._mass, d = mixing, people.weights, len(mixing.random)
        self._n_sets = min(bucket(len(self._mass), steps=1), _POINT_SETS)
        self._panels, self._place = lay_out(cases, people.of_case, people.repeats, self._n_sets, d)
        runs = len(self._panels[0].repeats)
        self._proposals = [Proposal(np.zeros((runs, d)), np.tile(np.eye(d), (runs, 1, 1)))] * len(self._panels)  # type: ignore[arg-type]
        self._points: dict[tuple[int, int], Points] = {}
        self._last: tuple[tuple[bytes, int], Individuals] | None = None
        self.draws, self._most_draws = draws or _FIRST_DRAWS, draws or MOST_DRAWS
        self.error = SimulationError(np.nan, np.nan)

    def evaluate(self, point: np.ndarray) -> Evaluation:
        return self._total(self._current(point))

    def scores(self, point: np.ndarray) -> np.ndarray:
        return self.individuals(point).scores

    def individuals(self, point: np.ndarray) -> Individuals:
        return Individuals(*(part[self._kind] for part in self._current(point)))

    def simulation_error(self, point: np.ndarray) -> float:
        return self.error.value

    @property
    def accurate(self) -> bool:
        return not self._excess > 1

    @property
    def _excess(self) -> float:
        allowed = _VALUE_ERROR * np.sqrt(max(self._mass.sum() / 1000, 1))
        return float(max(self.error.value / allowed, self.error.parameters / _PARAMETER_ERROR))

    def value(self, point: np.ndarray) -> float:
        self._adapt(point)
        self._refine(point, np.zeros(len(point), bool))
        return self.evaluate(point).value

    def maximized(self, start: np.ndarray, bounds: Bounds, wrapped: Wrapper) -> Optimum:
        def roughly(point: np.ndarray) -> Evaluation:
            self._adapt(point)
            return self._total(self._integrate(point, DRAWS_AT_ONCE))

        def coarsely(point: np.ndarray) -> Evaluation:
            return self._total(self._integrate(point, min(self.draws, _FIRST_DRAWS)))

        point, objective = maximize(wrapped(roughly), start, bounds, 0.1, hessian="never").point, wrapped(self.evaluate)
        for _ in range(_MOST_ROUNDS):
            self._adapt(point)
            self._refine(point, bounds.inside(point))
            first = objective(point)
            best = maximize(
                objective, point, bounds, _TOLERANCE, hessian="differences", probe=wrapped(coarsely), first=first
            )
            point = best.point
            # After a long way the proposals no longer fit.
            if best.evaluation.value - first.value < _LONG_WAY:
                return best
        return best._replace(converged=False)

    def _refine(self, point: np.ndarray, free: np.ndarray) -> None:
        """Take more draws until the error is small enough. It falls a little faster than their root."""
        self.error = self._error(point, free)
        while not self.accurate and self.draws < self._most_draws:
            self.draws = min(bucket(int(self.draws * self._excess**1.4) + 1, steps=1), self._most_draws)
            self.error = self._error(point, free)

    def _error(self, point: np.ndarray, free: np.ndarray) -> SimulationError:
        """By comparison with independent draws."""
        ours, theirs = self._current(point), self._integrate(point, self.draws, replicate=1)
        # People who share a point set may share an error.
        gaps = np.zeros((self._n_sets, 1 + free.sum()))
        change = np.column_stack([ours.values - theirs.values, (ours.scores - theirs.scores)[:, free]])
        np.add.at(gaps, np.arange(len(change)) % self._n_sets, self._mass[:, None] * change / np.sqrt(2))
        information, directions = scaled_eigen(self._total(ours).curvature[free][:, free])
        known = information > 1e-6
        whitened = gaps[:, 1:] @ directions[:, known] / np.sqrt(information[known])
        return SimulationError(np.linalg.norm(gaps[:, 0]).item(), np.linalg.norm(whitened, axis=0).max(initial=0))

    def _adapt(self, point: np.ndarray) -> None:
        pairs, self._last = zip(self._panels, self._proposals, strict=True), None
        self._proposals = [adapted(point, panel, proposal, self._mixing) for panel, proposal in pairs]

    def _total(self, people: Individuals) -> Evaluation:
        mass, scores = self._mass, people.scores
        return Evaluation(float(mass @ people.values), mass @ scores, scores.T * mass @ scores)

    def _current(self, point: np.ndarray) -> Individuals:
        if self._last is None or self._last[0] != (point.tobytes(), self.draws):
            self._last = (point.tobytes(), self.draws), self._integrate(point, self.draws)
        return self._last[1]

    def _integrate(self, point: np.ndarray, draws: int, replicate: int = 0) -> Individuals:
        log_total, means = np.full((len(self._mass), 1), -np.inf), 0.0
        for batch in range(draws // DRAWS_AT_ONCE):
            points, pairs = self._standard_points(replicate, batch), zip(self._panels, self._proposals, strict=True)
            parts = [integrated(point, panel, proposal, points, self._mixing) for panel, proposal in pairs]
            log_weight, batch_means = np.hsplit(np.concatenate(parts)[self._place], [1])
            # A trial step may overflow, and the search then rejects its NaN.
            with np.errstate(invalid="ignore"):
                log_total = np.logaddexp(log_total, log_weight)
                means += np.exp(log_weight - log_total) * (batch_means - means)
        scores, mean, square = np.hsplit(np.asarray(means), [len(point), len(point) + len(self._mixing.random)])
        return Individuals(log_total[:, 0] - np.log(draws), scores, mean, np.sqrt(np.maximum(square - mean**2, 0)))

    def _standard_points(self, replicate: int, batch: int) -> Points:
        """Shifted Sobol points from a normal with stretched tails, since a posterior's tails are the population's."""
        from scipy.special import ndtri

        if (replicate, batch) not in self._points:
            d, cells = len(self._mixing.random), 2**rules.SOBOL_BITS
            heads, offsets = rules.sobol_replicates(d, MOST_DRAWS, DRAWS_AT_ONCE, 2)
            shifts = np.random.default_rng(replicate).integers(cells, size=(self._n_sets, d, 1))
            normals = ndtri(((heads[replicate] ^ offsets[replicate, batch, :, None] ^ shifts) + 0.5) / cells)
            # In many dimensions, less stretching in each wastes as many draws.
            share = min(np.sqrt(6 / d), 1)
            scale, tail = 1 + share * _WIDENING, np.sqrt(share) * _TAIL
            log_density = -np.sum(normals**2 / 2 + np.log(scale * np.cosh(tail * normals)), 1)
            self._points[replicate, batch] = jax.device_put(Points(scale * np.sinh(tail * normals) / tail, log_density))
        return self._points[replicate, batch]
