"""Learning the drift when the cases of a cluster depend on each other.

EP treats cases as independent, as estimating equations do, and so takes the clusters' luck for drift. Here the drift is
learned again, from sites that `Dependence` has adjusted. The dependence is measured around the path, the path needs the
drift, and the sites are made along the path, so the three take turns.

The error covariance stays as it was learned beside the false drift. Learned beside a smaller one, it would shrink some
errors to make that drift count for more.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.dynamic.clusters import Cells
from jaxchoice.dynamic.constancy import constant_fit
from jaxchoice.dynamic.dependence import Dependence
from jaxchoice.dynamic.driver import kalman_filter
from jaxchoice.dynamic.hyperparameters import Coordinates
from jaxchoice.dynamic.inference import smooth
from jaxchoice.dynamic.learning import Learned
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.dynamic.walk import Walk
from jaxchoice.numerics.gaussian import Information
from jaxchoice.observations import Observations
from jaxchoice.observations.probability import log_probability

_MOST_ROUNDS = 30
_MEASURING_ROUNDS, _MEASURES = 6, 3  # if the dependence has not settled by then, it is held
_SETTLED = 0.2  # in a log drift variance, which is a tenth of a standard deviation
_WIDEST_LOG_FACTOR = 20.0


class Clustered(NamedTuple):
    walk: Walk
    sites: Information  # of `walk.model`, not adjusted
    constant_scores: np.ndarray  # [cases, p], at their `constant_fit`
    converged: bool


def relearn(
    independent: Learned,
    start: Walk,
    observations: Observations,
    times: np.ndarray,
    cells: Cells,
    drift_groups: Sequence[int],
) -> Clustered:
    """From what `learn` made of `start`, with the same `drift_groups`, numbered from 0 without gaps."""
    overlap, start = cells.overlap(times), start._replace(error_cov=np.asarray(independent.model.error_cov))
    sites: Any = independent.smoothed.information
    # A constant path leaves all of a cluster's luck in its scores.
    path, groups = _constant_path(sites, start), np.array(drift_groups)
    point = np.zeros(groups.max() + 1)

    for done in range(_MOST_ROUNDS):
        before, measures = point, done < _MEASURING_ROUNDS
        for _ in range(_MEASURES if measures else 1):
            if measures:
                scores = case_scores(observations, path.mean, start.error_cov)
                dependence = Dependence.estimated(scores, path.cov, sites, cells, overlap, start.initial_cov)
            adjusted = dependence.adjusted(sites, cells.sizes)
            point, optimal = _best_drift(start._replace(dependence=dependence), times, adjusted, groups, point)
            walk = start.rescaled(point[groups])._replace(dependence=dependence)
            path = walk.smoothed(times, adjusted)
        kept, whole = (np.bincount(groups, np.einsum("tpp->p", each.precision)) for each in (adjusted, sites))
        walk = walk._replace(tempering=np.log(kept / whole)[groups])
        sites = jax.device_get(smooth(walk.model(times), observations).information)
        if settled := optimal and done > 0 and bool(np.all(np.abs(point - before) < _SETTLED)):
            break
    constant_scores = case_scores(observations, _constant_path(sites, start).mean, start.error_cov)
    return Clustered(walk, sites, constant_scores, settled)


def _constant_path(sites: Information, walk: Walk) -> Any:
    return jax.tree.map(lambda part: np.stack([part] * len(sites.shift)), constant_fit(sites, walk.initial_cov))


def case_scores(observations: Observations, path: np.ndarray, error_cov: np.ndarray) -> np.ndarray:
    """`[cases, p]`: the derivative of each case's log likelihood in its period's coefficients."""
    covariates, tiers = np.asarray(observations.covariates), np.asarray(observations.tiers)
    utilities = np.einsum("cap,cp->ca", covariates, path[observations.period])
    slopes = jax.grad(lambda values: jnp.sum(log_probability(values, error_cov, tiers, may_tie=True)))(utilities)
    return np.einsum("cap,ca->cp", covariates, slopes)


@jax.jit
@jax.value_and_grad
def _loss(point: Array, coordinates: Coordinates, start: DynamicProbit, sites: Information) -> Array:
    model, log_prior = coordinates.locate(start, point)
    return -kalman_filter(model, sites)[1].sum() - log_prior


def _best_drift(
    start: Walk, times: np.ndarray, sites: Information, groups: np.ndarray, point: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The log factors on `start`'s drift that suit fixed sites, and whether they are at the optimum."""
    from scipy.optimize import minimize

    if not start.drift_rate.any():
        return point, True
    # The offsets, in the second half of the state, belong to no group.
    coordinates = Coordinates(("drift_cov",), "trace", (*groups.tolist(), *[-1] * len(groups)), "full", 2)
    given = jax.device_put((coordinates, *start.state_space(times, sites)))
    bounds = [(-_WIDEST_LOG_FACTOR, _WIDEST_LOG_FACTOR)] * len(point)
    # The sites' normaliser can be huge, so only the gradient says when to stop.
    options = {"ftol": 0, "gtol": 1e-4}
    result = minimize(lambda x: jax.device_get(_loss(x, *given)), point, jac=True, bounds=bounds, options=options)
    return result.x, bool(np.abs(result.jac).max() < 1e-2)
