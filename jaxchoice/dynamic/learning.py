"""Hyperparameters by L-BFGS on the evidence of whole-series EP."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.dynamic.ep import EP, blocks_of, evidence
from jaxchoice.dynamic.hyperparameters import Coordinates
from jaxchoice.dynamic.inference import Posterior, checked
from jaxchoice.dynamic.model import DynamicProbit, prepared, require_valid
from jaxchoice.errors import ConvergenceError, InputError, Status
from jaxchoice.numerics import lbfgs
from jaxchoice.numerics.arrays import float_dtype, is_traced
from jaxchoice.numerics.gaussian import Information
from jaxchoice.observations import Inequalities, Observations
from jaxchoice.posterior.sites import flat_sites

# No coordinate changes by more than this in a first trial, which keeps EP's warm start useful.
_LONGEST_MOVE = 1.5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Learned:
    """The outcome of `learn`.

    Attributes:
        model: the best model found.
        smoothed: what `smooth` gives for it.
        converged: whether it is the optimum, to within the tolerance.
        evaluations: how often the evidence and its gradient were computed.
    """

    model: DynamicProbit
    smoothed: Posterior
    converged: Array
    evaluations: Array

    @property
    def log_likelihood(self) -> Array:
        """The log marginal likelihood of `model`, without the prior."""
        return self.smoothed.log_likelihood


@jax.jit
def _begin(model: DynamicProbit, data: Inequalities, coordinates: Coordinates) -> lbfgs.Search:
    model, _ = prepared(model, data.design)
    dtype, (p,) = model.initial_mean.dtype, model.initial_mean.shape
    vectors, matrices = (jnp.full((data.n_periods, *shape), jnp.nan, dtype) for shape in ((p,), (p, p)))
    status = jnp.array(Status.NOT_CONVERGED, jnp.int32)
    unknown = Posterior(vectors, matrices, vectors[0, 0], Information(matrices, vectors), 0 * status, status)
    return lbfgs.begin(jnp.zeros(sum(coordinates.sizes.values()), dtype), (flat_sites(blocks_of(model, data)), unknown))


@partial(jax.jit, static_argnames="tolerance")
def _resume(
    search: lbfgs.Search,
    start: DynamicProbit,
    data: Inequalities,
    coordinates: Coordinates,
    method: EP,
    prior_weight: float,
    tolerance: float,
    until: int,
) -> tuple[lbfgs.Search, Learned, Array]:
    """Search on until `until` evaluations are spent. Also returns the outcome so far, and whether it is final."""
    start, valid = prepared(start, data.design)
    scale = jnp.sqrt(coordinates.curvature(data)).astype(search.point.dtype)

    def loss(point: Array, warm: tuple[Any, Posterior]) -> tuple[Array, tuple[Any, Posterior]]:
        model, log_prior = coordinates.locate(start, point / scale)
        log_evidence, run = evidence(model, data, method, warm[0])
        posterior, information, _ = run.estimate
        smoothed = Posterior(*posterior, log_evidence, information, run.sweeps, jnp.array(Status.OK, jnp.int32))
        value = jnp.where(valid & data.valid & run.converged, -log_evidence - prior_weight * log_prior, jnp.nan)
        return value, (run.sites, smoothed)

    def is_final(search: lbfgs.Search) -> Array:
        return search.converged(tolerance) | search.stuck

    advance = partial(lbfgs.advance, jax.value_and_grad(loss, has_aux=True), longest_move=_LONGEST_MOVE * scale)
    search = lax.while_loop(lambda search: ~is_final(search) & (search.evaluations < until), advance, search)
    model, _ = coordinates.locate(start, search.point / scale)
    return search, Learned(model, search.warm[1], search.converged(tolerance), search.evaluations), is_final(search)


def _drift_groups(model: DynamicProbit, groups: Sequence[int] | None) -> tuple[int, ...]:
    """Group numbers without gaps, and -1 for coefficients whose drift is held."""
    (p,) = model.initial_mean.shape
    labels = np.arange(p) if groups is None else np.asarray(groups)
    if labels.shape != (p,) or labels.dtype.kind not in "iu":
        raise InputError(f"drift_groups must be {p} integers, one for each coefficient, not {groups!r}")
    return tuple(np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels)).tolist())


def learn(
    model: DynamicProbit,
    observations: Observations,
    free: Sequence[str] = ("error_cov",),
    method: str = "lbfgs",
    *,
    normalization: str = "trace",
    drift_groups: Sequence[int] | None = None,
    transition_form: str = "full",
    prior_weight: float = 1.0,
    ep: EP = EP(),
    tolerance: float | None = None,
    max_evaluations: int = 1000,
    progress: Callable[[int, float], None] | None = None,
) -> Learned:
    """Maximise the marginal likelihood, times a weak prior centred on `model`. It works under `jit` and `vmap`.

    Args:
        free: any of "error_cov", "drift_cov" and "transition".
        method: "lbfgs".
        normalization: the data do not identify the scale of the errors. "trace" keeps the trace of `error_cov`, and
            "first" sets the variance of the first difference to 1.
        drift_groups: coefficients with the same number share one factor on their drift variances, and those with a
            negative number keep theirs. By default each has its own factor. A variance of zero stays zero.
        transition_form: "full" learns every entry, and "diagonal" only the diagonal.
        prior_weight: 0 gives pure maximum likelihood, which on small data often runs to a singular `error_cov`.
        tolerance: stop when at most this much log likelihood seems left to gain. By default 1e-4, and 1e-2 in float32.
        progress: called at the start and after each evaluation, with their count and the log likelihood so far.
    """
    if method != "lbfgs":
        raise InputError(f"method must be 'lbfgs', not {method!r}")
    if not 0 <= prior_weight < np.inf or max_evaluations < 1:
        raise InputError("prior_weight must not be negative, and max_evaluations must be at least 1")
    model, data = checked(model, observations, ep), observations.inequalities
    require_valid(model)
    names = (free,) if isinstance(free, str) else tuple(free)
    if "drift_cov" in names and not is_traced(model.drift_cov) and not np.any(model.drift_cov):
        raise InputError("drift_cov is zero, and learning scales it: start from a small positive drift")
    groups, n = _drift_groups(model, drift_groups), observations.tiers.shape[1]
    coordinates = Coordinates(names, normalization, groups, transition_form, n)
    tolerance = tolerance or (1e-4 if float_dtype(*jax.tree.leaves(model), data.design).itemsize == 8 else 1e-2)

    model, data = lax.stop_gradient((model, data)) if is_traced(model, data) else (model, data)
    search = _begin(model, data, coordinates)
    stepwise = progress is not None and not is_traced(search)
    if stepwise and progress is not None:
        progress(0, np.nan)
    for until in range(1 if stepwise else max_evaluations, max_evaluations + 1):
        search, learned, final = _resume(search, model, data, coordinates, ep, float(prior_weight), tolerance, until)
        if is_traced(final):
            return learned
        if progress is not None:
            progress(int(learned.evaluations), float(learned.log_likelihood))
        if final:
            break
    if int(learned.smoothed.status) != Status.OK:
        raise ConvergenceError("EP did not converge for the starting model; `smooth` on it says more")
    if not learned.converged:
        message = f"learning stopped short of the optimum after {learned.evaluations} evaluations"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return learned
