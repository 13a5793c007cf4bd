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
_TAIL = 0.35
# Draws double until the log likelihood's error is below the first, and the parameters' below the second, in standard
# errors. Beyond a thousand people the first grows with the root of their number, as the sampling error does.
_VALUE_ERROR, _PARAMETER_ERROR = 0.1, 0.03
_MOST_ROUNDS = 20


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
        allowed = _VALUE_ERROR * np.sqrt(max(self._mass.sum() / 1000, 1))
        return bool(self.error.value <= allowed and self.error.parameters <= _PARAMETER_ERROR)

    def value(self, point: np.ndarray) -> float:
        self._adapt(point)
        while self._doubled(point, np.zeros(len(point), bool)):
            pass
        return self.evaluate(point).value

    def maximized(self, start: np.ndarray, bounds: Bounds, wrapped: Wrapper) -> Optimum:
        def roughly(point: np.ndarray) -> Evaluation:
            self._adapt(point)
            return self._total(self._integrate(point, DRAWS_AT_ONCE))

        point, objective = maximize(wrapped(roughly), start, bounds, 0.1, hessian="never").point, wrapped(self.evaluate)
        for _ in range(_MOST_ROUNDS):
            self._adapt(point)
            first = objective(point)
            near = maximize(objective, point, bounds, 0.01, hessian="never", first=first)
            point = near.point
            # After a long way the proposals no longer fit.
            if near.evaluation.value - first.value < 2 and not self._doubled(point, bounds.inside(point)):
                best = maximize(objective, point, bounds, 1e-5, hessian="differences", first=near.evaluation)
                if best.evaluation.value - first.value < 4:
                    return best
                point = best.point
        return near._replace(converged=False)

    def _doubled(self, point: np.ndarray, free: np.ndarray) -> bool:
        """Measure the simulation error against independent draws, and double the draws if it is too large."""
        ours, theirs = self._current(point), self._integrate(point, self.draws, replicate=1)
        # People who share a point set may share an error.
        gaps = np.zeros((self._n_sets, 1 + free.sum()))
        change = np.column_stack([ours.values - theirs.values, (ours.scores - theirs.scores)[:, free]])
        np.add.at(gaps, np.arange(len(change)) % self._n_sets, self._mass[:, None] * change / np.sqrt(2))
        information, directions = scaled_eigen(self._total(ours).curvature[free][:, free])
        known = information > 1e-6
        whitened = gaps[:, 1:] @ directions[:, known] / np.sqrt(information[known])
        self.error = SimulationError(np.linalg.norm(gaps[:, 0]).item(), np.linalg.norm(whitened, axis=0).max(initial=0))
        if self.draws >= self._most_draws or self.accurate:
            return False
        self.draws *= 2
        return True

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
            log_density = -np.sum(normals**2 / 2 + np.log(np.cosh(_TAIL * normals)), 1)
            self._points[replicate, batch] = jax.device_put(Points(np.sinh(_TAIL * normals) / _TAIL, log_density))
        return self._points[replicate, batch]
