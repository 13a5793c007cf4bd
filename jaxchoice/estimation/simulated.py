"""The mixed logit's likelihood, with as many draws as its accuracy needs."""

from typing import Any, NamedTuple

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
_POINT_SETS = 1024  # in one dimension
# How much wider and heavier in the tails than the Gaussian that it is fitted as a proposal is, in six dimensions.
_WIDENING, _TAIL = 0.13, 0.37
_MATCHES = 3
# Draws grow until the log likelihood's error is below the first, and the parameters' below the second, in standard
# errors. Beyond 10,000 people the first grows with the root of their number, as the sampling error does.
_VALUE_ERROR, _PARAMETER_ERROR = 0.12, 0.08
_TOLERANCE, _LONG_WAY = 1e-4, 3.0  # in log likelihood
_MOST_ROUNDS, _MOST_COSTLY_STEPS = 6, 40
# Independent point sets: for the likelihood, for measuring its error, and from there on for fitting the proposals.
_OWN, _CHECK, _PILOT = range(3)


class Individuals(NamedTuple):
    """Each person's log likelihood, its gradient, and the posterior moments of their coefficients and normals."""

    values: np.ndarray
    scores: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    normals: np.ndarray
    normal_products: np.ndarray

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.square - self.mean**2, 0))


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
        self._mixing, self._hosts, self._mass, d = mixing, cases.hosts, people.weights, len(mixing.random)
        self._population = float(self._hosts.sum(self._mass.sum()))
        # People take the point sets in the order of their keys, whatever their rows or their host.
        keys = cases.keys[np.unique(people.of_case, return_index=True)[1]]
        everyone = np.unique(self._hosts.pooled(keys))
        self._n_sets = bucket(min(len(everyone), max(_POINT_SETS // d, 128)), steps=1)
        self._point_set = np.searchsorted(everyone, keys) % self._n_sets
        self._panels, self._owner = lay_out(cases, people.of_case, people.repeats, self._point_set, d)
        self._place = np.unique(self._owner, return_index=True)[1][-len(self._mass) :]
        runs = len(self._panels[0].repeats)
        prior: Any = np.zeros((runs, d)), np.tile(np.eye(d), (runs, 1, 1))
        self._proposals = [Proposal(*prior)] * len(self._panels)
        self._points: dict[tuple[int, int], Points] = {}
        self._last: tuple[tuple[bytes, int], Individuals] | None = None
        self.draws, self._asked = min(draws or _FIRST_DRAWS, _FIRST_DRAWS), draws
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
        allowed = _VALUE_ERROR * np.sqrt(max(self._population / 10_000, 1))
        return float(max(self.error.value / allowed, self.error.parameters / _PARAMETER_ERROR))

    def value(self, point: np.ndarray) -> float:
        self._adapt(point, _MATCHES)
        self._refine(point, np.zeros((len(point), 0)))
        return self.evaluate(point).value

    def maximized(self, start: np.ndarray, bounds: Bounds, wrapped: Wrapper) -> Optimum:
        """Few draws find the neighbourhood, more the maximum and its Hessian, and the most only the last steps."""

        @wrapped
        def roughly(point: np.ndarray) -> Evaluation:
            self._adapt(point)
            return self._total(self._integrate(point, DRAWS_AT_ONCE))

        @wrapped
        def coarsely(point: np.ndarray) -> Evaluation:
            return self._total(self._integrate(point, max(self.draws // 4, _FIRST_DRAWS)))

        best, objective = maximize(roughly, start, bounds, 0.1, hessian="never"), wrapped(self.evaluate)
        for _ in range(_MOST_ROUNDS):
            self._adapt(best.point, _MATCHES)
            before = objective(best.point).value
            best = maximize(objective, best.point, bounds, _TOLERANCE, hessian="differences")
            # After a long way the proposals no longer fit.
            if not best.converged or best.evaluation.value - before < _LONG_WAY:
                break
        else:
            return best._replace(converged=False)
        if not best.converged or not self._refine(best.point, _standard_directions(best, bounds)):
            return best
        first = objective(best.point)._replace(curvature=best.evaluation.curvature)
        options: Any = {"probe": coarsely, "first": first, "most_steps": _MOST_COSTLY_STEPS}
        return maximize(objective, best.point, bounds, _TOLERANCE, hessian="differences", **options)

    def _refine(self, point: np.ndarray, directions: np.ndarray) -> bool:
        """Take the draws that were asked for, or as many as the accuracy needs. Returns whether they are more."""
        before, self.draws = self.draws, self._asked or self.draws
        self.error = self._error(point, directions)
        while not (self._asked or self.accurate or self.draws == MOST_DRAWS):
            self.draws = min(self.draws * (2 if self._excess < 1.7 else 4), MOST_DRAWS)
            self.error = self._error(point, directions)
        return self.draws > before

    def _error(self, point: np.ndarray, directions: np.ndarray) -> SimulationError:
        """By comparison with independent draws. The columns of `directions` are each one standard error long."""
        ours, theirs = self._current(point), self._integrate(point, self.draws, _CHECK)
        change = np.column_stack([ours.values - theirs.values, (ours.scores - theirs.scores) @ directions])
        # People who share a point set may share an error.
        gaps = np.zeros((self._n_sets, change.shape[1]))
        np.add.at(gaps, self._point_set, self._mass[:, None] * change)
        errors = np.linalg.norm(self._hosts.sum(gaps), axis=0) / np.sqrt(2)
        return SimulationError(float(errors[0]), float(errors[1:].max(initial=0)))

    def _adapt(self, point: np.ndarray, matches: int = 0) -> None:
        """Start from Laplace's approximations, and move them towards the posteriors' moments `matches` times.

        Someone who always takes the same alternative has a posterior far wider than the curvature at its mode.
        """
        pairs, self._last = zip(self._panels, self._proposals, strict=True), None
        self._proposals = [adapted(point, panel, proposal, self._mixing) for panel, proposal in pairs]
        for match in range(matches):
            posterior = self._integrate(point, _FIRST_DRAWS, _PILOT + match)
            centre, root = (np.concatenate(part) for part in zip(*self._proposals, strict=True))
            real = self._owner >= 0
            mean, products = posterior.normals[self._owner[real]], posterior.normal_products[self._owner[real]]
            cov = products.reshape(root[real].shape) - mean[:, :, None] * mean[:, None]
            # A little of the old covariance keeps the new one definite when few draws carry the weight.
            centre[real], root[real] = mean, np.linalg.cholesky(0.9 * cov + 0.1 * root[real] @ root[real].mT)
            parts = (np.split(part, len(self._panels)) for part in (centre, root))
            self._proposals = list(map(Proposal, *parts))

    def _total(self, people: Individuals) -> Evaluation:
        mass, scores = self._mass, people.scores
        value, gradient, curvature = map(
            self._hosts.sum, (mass @ people.values, mass @ scores, scores.T * mass @ scores)
        )
        return Evaluation(float(value), gradient, curvature)

    def _current(self, point: np.ndarray) -> Individuals:
        if self._last is None or self._last[0] != (point.tobytes(), self.draws):
            self._last = (point.tobytes(), self.draws), self._integrate(point, self.draws)
        return self._last[1]

    def _integrate(self, point: np.ndarray, draws: int, replicate: int = _OWN) -> Individuals:
        log_total, means = np.full((len(self._mass), 1), -np.inf), 0.0
        for batch in range(draws // DRAWS_AT_ONCE):
            points, pairs = self._standard_points(replicate, batch), zip(self._panels, self._proposals, strict=True)
            parts = [integrated(point, panel, proposal, points, self._mixing) for panel, proposal in pairs]
            log_weight, batch_means = np.hsplit(np.concatenate(parts)[self._place], [1])
            # A trial step may overflow, and the search then rejects its NaN.
            with np.errstate(invalid="ignore"):
                log_total = np.logaddexp(log_total, log_weight)
                means += np.exp(log_weight - log_total) * (batch_means - means)
        edges = len(point) + len(self._mixing.random) * np.arange(4)
        return Individuals(log_total[:, 0] - np.log(draws), *np.hsplit(np.asarray(means), edges))

    def _standard_points(self, replicate: int, batch: int) -> Points:
        """Shifted Sobol points from a normal with stretched tails, since a posterior's tails are the population's."""
        from scipy.special import ndtri

        if (replicate, batch) not in self._points:
            d, cells = len(self._mixing.random), 2**rules.SOBOL_BITS
            heads, offsets = rules.sobol_replicates(d, MOST_DRAWS, DRAWS_AT_ONCE, _PILOT + _MATCHES)
            shifts = np.random.default_rng(replicate).integers(cells, size=(self._n_sets, d, 1))
            normals = ndtri(((heads[replicate] ^ offsets[replicate, batch, :, None] ^ shifts) + 0.5) / cells)
            # In many dimensions, less stretching in each wastes as many draws.
            share = np.sqrt(6 / d)
            scale, tail = 1 + share * _WIDENING, np.sqrt(share) * _TAIL
            log_density = -np.sum(normals**2 / 2 + np.log(scale * np.cosh(tail * normals)), 1)
            self._points[replicate, batch] = jax.device_put(Points(scale * np.sinh(tail * normals) / tail, log_density))
        return self._points[replicate, batch]


def _standard_directions(optimum: Optimum, bounds: Bounds) -> np.ndarray:
    """`[parameters, directions]`: independent changes of one standard error, without those that have none."""
    free = bounds.inside(optimum.point)
    information, reduced = scaled_eigen(optimum.evaluation.curvature[free][:, free])
    known = information > 1e-5
    return np.eye(len(free))[:, free] @ reduced[:, known] / np.sqrt(information[known])
