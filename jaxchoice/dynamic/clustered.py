"""Learning when the cases of a cluster depend on each other.

EP and the error covariance treat cases as independent, which keeps them consistent, as in estimating equations. The
drift would take the clusters' luck for change, so it is learned from sites that `Dependence` has adjusted. Each of the
two steps needs the other's answer, and they take turns.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.optimize import minimize

from jaxchoice.dynamic.clusters import Cells
from jaxchoice.dynamic.constancy import Scores, constant_fit
from jaxchoice.dynamic.dependence import Dependence
from jaxchoice.dynamic.driver import kalman_filter
from jaxchoice.dynamic.hyperparameters import Coordinates
from jaxchoice.dynamic.learning import Learned, learn
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.dynamic.walk import Walk
from jaxchoice.numerics.gaussian import Information
from jaxchoice.observations import Observations
from jaxchoice.observations.probability import log_probability

_MOST_ROUNDS, _TURNS = 15, 3
_SETTLED = 0.2  # in a log drift variance, which is a tenth of a standard deviation
_WIDEST_LOG_FACTOR = 20.0


class Clustered(NamedTuple):
    learned: Learned  # with the drift of `walk`, and the posterior of independent cases
    walk: Walk
    scores: Scores


def learn_clustered(
    start: Walk,
    observations: Observations,
    times: np.ndarray,
    cells: Cells,
    free: Sequence[str],
    drift_groups: Sequence[int],
    progress: Callable[[int, float], None] | None = None,
) -> Clustered:
    """`learn`, for "error_cov" and "drift_cov"."""
    groups = np.array(drift_groups)
    drift_groups = np.where(groups < 0, -1, np.searchsorted(np.unique(groups[groups >= 0]), groups)).tolist()
    overlap, drifts = cells.overlap(times), "drift_cov" in free
    offsets = (-1,) * len(drift_groups)
    coordinates = Coordinates(("drift_cov",), "trace", (*drift_groups, *offsets), "full", len(start.error_cov))
    point, walk, spent = np.zeros(max(drift_groups) + 1), start, 0
    path: Any = None

    def report(evaluations: int, log_likelihood: float) -> None:
        if progress is not None and (evaluations or not spent):
            progress(spent + evaluations, log_likelihood)

    for _ in range(_MOST_ROUNDS):
        model = walk._replace(error_cov=start.error_cov).model(times)
        others = [name for name in free if name != "drift_cov"]
        learned = jax.device_get(learn(model, observations, others, progress=progress and report))
        spent += int(learned.evaluations)
        sites, used, settled = learned.smoothed.information, point, False
        fitted = walk = walk._replace(error_cov=learned.model.error_cov)
        if path is None:
            # Constant coefficients leave all of a cluster's luck in its scores.
            path = jax.tree.map(lambda part: np.stack([part] * len(times)), constant_fit(sites, start.initial_cov))
        for _ in range(_TURNS):
            scores = Scores(case_scores(observations, path.mean, walk.error_cov), path.mean, cells)
            dependence = Dependence.estimated(scores.values, path.cov, sites, cells, overlap, start.initial_cov)
            adjusted, walk = dependence.adjusted(sites, cells.sizes), walk._replace(dependence=dependence)
            settled = True
            if drifts:
                space = walk._replace(drift_rate=start.drift_rate).state_space(times, adjusted)
                point, settled = _best_drift(point, coordinates, *space)
                walk = walk._replace(drift_rate=_scaled(start.drift_rate, point, drift_groups))
            path = walk.smoothed(times, adjusted)
        settled &= bool(np.all(np.abs(point - used) < _SETTLED))
        if settled or not learned.converged:
            break
    learned = replace(learned, converged=learned.converged & settled, evaluations=spent)
    return Clustered(learned, fitted._replace(dependence=dependence), scores)


def case_scores(observations: Observations, path: np.ndarray, error_cov: np.ndarray) -> np.ndarray:
    """`[cases, p]`: the derivative of each case's log likelihood in its period's coefficients."""
    covariates, tiers = np.asarray(observations.covariates), np.asarray(observations.tiers)
    utilities = np.einsum("cap,cp->ca", covariates, path[observations.period])
    slopes = jax.grad(lambda values: jnp.sum(log_probability(values, error_cov, tiers, may_tie=True)))(utilities)
    return np.einsum("cap,ca->cp", covariates, slopes)


def _scaled(drift_rate: np.ndarray, point: np.ndarray, groups: Sequence[int]) -> np.ndarray:
    scale = np.exp(np.append(point, 0)[list(groups)] / 2)
    return drift_rate * np.outer(scale, scale)


@jax.jit
@jax.value_and_grad
def _loss(point: Array, coordinates: Coordinates, start: DynamicProbit, sites: Information) -> Array:
    model, log_prior = coordinates.locate(start, point)
    return -kalman_filter(model, sites)[1].sum() - log_prior


def _best_drift(point: np.ndarray, *given: Any) -> tuple[np.ndarray, bool]:
    """The log factors on the starting drift that suit fixed sites, and whether they are at the optimum."""
    bounds = [(-_WIDEST_LOG_FACTOR, _WIDEST_LOG_FACTOR)] * len(point)
    # The sites' normaliser can be huge, so only the gradient says when to stop.
    options = {"ftol": 0, "gtol": 1e-4}
    result = minimize(lambda x: jax.device_get(_loss(x, *given)), point, jac=True, bounds=bounds, options=options)
    return result.x, bool(np.abs(result.jac).max() < 1e-2)
