"""Hyperparameters that maximise the evidence of whole-series EP, by L-BFGS or by EM."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.dynamic import em
from jaxchoice.dynamic.ep import Sites, evidence, no_sites
from jaxchoice.dynamic.hyperparameters import Coordinates, Exposure
from jaxchoice.dynamic.inference import checked, require_ep
from jaxchoice.dynamic.model import DynamicProbit, prepared, require_valid
from jaxchoice.dynamic.padding import at_rest_after, padded, trimmed, trimmed_model
from jaxchoice.dynamic.results import Posterior
from jaxchoice.errors import ConvergenceError, InputError, Status
from jaxchoice.numerics import lbfgs
from jaxchoice.numerics.arrays import float_dtype, is_traced
from jaxchoice.numerics.compiling import compiled
from jaxchoice.numerics.covariances import is_covariance
from jaxchoice.numerics.gaussian import Gaussian, Information
from jaxchoice.observations import Inequalities, Observations
from jaxchoice.posterior.ep import EP

_M_STEP_EVALUATIONS = 30


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Learned:
    """The outcome of `learn`.

    Attributes:
        model: the best model found.
        smoothed: what `smooth` gives for it.
        converged: whether it is the optimum, to within the tolerance.
        evaluations: how often the evidence and its gradient were computed.
        trace: the log likelihood after each evaluation. Under `jit` it is padded with NaN to `max_evaluations`.
    """

    model: DynamicProbit
    smoothed: Posterior
    converged: Array
    evaluations: Array
    trace: Array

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
    unknown = Posterior(vectors, matrices, vectors[0, 0], status, Information(matrices, vectors), 0 * status)
    return lbfgs.begin(jnp.zeros(sum(coordinates.sizes.values()), dtype), (no_sites(model, data), unknown))


@compiled(static_argnames=("by_em",))
def _resume(
    search: lbfgs.Search,
    trace: Array,
    start: DynamicProbit,
    data: Inequalities,
    n_periods: int,
    coordinates: Coordinates,
    method: EP,
    by_em: bool,
    prior_weight: float,
    tolerance: float,
    until: int,
) -> tuple[lbfgs.Search, Learned, Array]:
    """Search a padded series until `until` evaluations are spent. Also returns the outcome, and whether it is final."""
    start, valid = prepared(start, data.design)
    curvature = partial(coordinates.curvature, start, Exposure.of(data))

    def locate(point: Array) -> tuple[DynamicProbit, Array]:
        model, log_prior = coordinates.locate(start, point)
        return at_rest_after(model, n_periods, data.n_periods), log_prior

    def evaluate(model: DynamicProbit, warm: tuple[Any, Posterior]) -> tuple[Array, tuple[Any, Posterior]]:
        log_evidence, run = evidence(model, data, method, warm[0])
        (mean, cov), information, _ = run.estimate
        smoothed = Posterior(mean, cov, log_evidence, jnp.array(Status.OK, jnp.int32), information, run.sweeps)
        return jnp.where(valid & data.valid & run.converged, log_evidence, jnp.nan), (
            Sites(run.sites, information),
            smoothed,
        )

    def descend(score: Callable[[DynamicProbit, Any], tuple[Array, Any]]) -> Callable[[lbfgs.Search], lbfgs.Search]:
        def loss(point: Array, warm: Any) -> tuple[Array, Any]:
            model, log_prior = locate(point)
            value, warm = score(model, warm)
            return -value - prior_weight * log_prior, warm

        return partial(
            lbfgs.advance, jax.value_and_grad(loss, has_aux=True), curvature, longest_move=coordinates.longest_move
        )

    def em_step(search: lbfgs.Search) -> lbfgs.Search:
        """The E-step at the last M-step's answer, and the next M-step, whose move is kept as the direction."""
        point = search.point + search.direction
        model = em.expanded(locate(point)[0], data)
        (value, warm), gradient = jax.value_and_grad(evaluate, has_aux=True)(model, search.warm)
        known = em.expect(model, gradient, Gaussian(warm[1].mean, warm[1].cov), data)
        improve = descend(
            lambda model, _: (em.expected_log_density(em.expanded(model, data), known, coordinates.free), None)
        )

        # Where the M-step starts, its gradient is the evidence's. It ends once that has fallen tenfold.
        def m_step(state: tuple[lbfgs.Search, Array]) -> tuple[lbfgs.Search, Array]:
            inner = improve(state[0])
            return inner, jnp.where(inner.evaluations == 1, inner.gain, state[1])

        def unfinished(state: tuple[lbfgs.Search, Array]) -> Array:
            return (state[0].gain > state[1] / 100) & ~state[0].stuck & (state[0].evaluations < _M_STEP_EVALUATIONS)

        inner, gain = lax.while_loop(unfinished, m_step, (lbfgs.begin(point, None), jnp.zeros_like(value)))
        # EM learns no curvature, so it allows for directions that are far flatter than guessed.
        stepped = search._replace(point=point, value=-value, gain=30 * gain, warm=warm, direction=inner.point - point)
        failed = search._replace(value=value)
        kept = jax.tree.map(lambda new, old: jnp.where(jnp.isnan(value), old, new), stepped, failed)
        return kept._replace(evaluations=search.evaluations + 1)

    def advance(state: tuple[lbfgs.Search, Array]) -> tuple[lbfgs.Search, Array]:
        search = (em_step if by_em else descend(evaluate))(state[0])
        return search, state[1].at[search.evaluations - 1].set(search.warm[1].log_likelihood)

    def is_final(search: lbfgs.Search) -> Array:
        return search.converged(tolerance) | search.stuck

    search, trace = lax.while_loop(lambda s: ~is_final(s[0]) & (s[0].evaluations < until), advance, (search, trace))
    model, _ = coordinates.locate(start, search.point)
    return (
        search,
        Learned(model, search.warm[1], search.converged(tolerance), search.evaluations, trace),
        is_final(search),
    )


def _require_complete_data(model: DynamicProbit, free: tuple[str, ...]) -> None:
    """EM needs a density for the path."""
    if is_traced(drift_cov := jnp.asarray(model.drift_cov, float_dtype(model.drift_cov))) or set(free) <= {"error_cov"}:
        return
    if not is_covariance(drift_cov if "transition" in free else em.with_still_coefficients_filled(drift_cov)).all():
        raise InputError("EM cannot learn the dynamics with this singular drift_cov: use method='lbfgs'")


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
    max_evaluations: int | None = None,
    progress: Callable[[int, float], None] | None = None,
) -> Learned:
    """Maximise the marginal likelihood, times a weak prior centred on `model`. It works under `jit` and `vmap`.

    Args:
        free: any of "error_cov", "drift_cov" and "transition".
        method: "lbfgs", or "em", which reaches the same place in many more steps.
        normalization: the data do not identify the scale of the errors. "trace" keeps the trace of `error_cov`, and
            "first" sets the variance of the first difference to 1.
        drift_groups: coefficients with the same number share one factor on their drift variances, and those with a
            negative number keep theirs. By default each has its own factor. A variance of zero stays zero.
        transition_form: "full" learns every entry, and "diagonal" only the diagonal.
        prior_weight: 0 gives pure maximum likelihood, which on small data often runs to a singular `error_cov`.
        tolerance: stop when at most this much log likelihood seems left to gain. By default 1e-4, and 1e-2 in float32.
        max_evaluations: by default 1,000, and 10,000 for EM.
        progress: called at the start and after each evaluation, with their count and the log likelihood so far.
    """
    if method not in ("lbfgs", "em"):
        raise InputError(f"method must be 'lbfgs' or 'em', not {method!r}")
    by_em = method == "em"
    max_evaluations = (10_000 if by_em else 1000) if max_evaluations is None else max_evaluations
    if not 0 <= prior_weight < np.inf or max_evaluations < 1:
        raise InputError("prior_weight must not be negative, and max_evaluations must be at least 1")
    require_ep(ep)
    model, data = checked(model, observations), observations.inequalities
    require_valid(model)
    names = (free,) if isinstance(free, str) else tuple(free)
    if "drift_cov" in names and not is_traced(model.drift_cov) and not np.any(model.drift_cov):
        raise InputError("drift_cov is zero, and learning scales it: start from a small positive drift")
    if by_em:
        _require_complete_data(model, names)
    groups, n = _drift_groups(model, drift_groups), observations.tiers.shape[1]
    coordinates = Coordinates(names, normalization, groups, transition_form, n)
    tolerance = tolerance or (1e-4 if float_dtype(*jax.tree.leaves(model), data.design).itemsize == 8 else 1e-2)

    model, data = lax.stop_gradient((model, data)) if is_traced(model, data) else (model, data)
    n_periods, (model, data) = data.n_periods, padded(model, data)
    search = _begin(model, data, coordinates)
    trace: Any = np.full(max_evaluations, np.nan, search.point.dtype)
    stepwise = progress is not None and not is_traced(search)
    if stepwise and progress is not None:
        progress(0, np.nan)
    for until in range(1 if stepwise else max_evaluations, max_evaluations + 1):
        search, learned, final = _resume(
            search, trace, model, data, n_periods, coordinates, ep, by_em, float(prior_weight), float(tolerance), until
        )
        trace = learned.trace
        if is_traced(final):
            break
        if progress is not None:
            progress(int(learned.evaluations), float(learned.log_likelihood))
        if final:
            break
    learned = replace(
        learned, model=trimmed_model(learned.model, n_periods), smoothed=trimmed(learned.smoothed, n_periods)
    )
    if is_traced(final):
        return learned
    if int(learned.smoothed.status) != Status.OK:
        raise ConvergenceError("EP did not converge for the starting model; `smooth` on it says more")
    if not learned.converged:
        message = f"learning stopped short of the optimum after {learned.evaluations} evaluations"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return replace(learned, trace=np.asarray(trace)[: int(learned.evaluations)])  # type: ignore[arg-type]
