"""Learning a dynamic probit from a table."""

import warnings
from collections.abc import Callable, Iterable

import jax
import numpy as np

from jaxchoice.dynamic.adf import ADF
from jaxchoice.dynamic.inference import FilterMethod
from jaxchoice.dynamic.learning import learn
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.dynamic.particles import ParticleFilter
from jaxchoice.errors import ConvergenceError, InputError
from jaxchoice.frames import cells
from jaxchoice.frames.dynamic.cautions import cautions, runaway_drift
from jaxchoice.frames.dynamic.periods import Periods
from jaxchoice.frames.dynamic.random_walk import held_coefficients, random_walk
from jaxchoice.frames.dynamic.result import DynamicFit
from jaxchoice.frames.sample import Sample
from jaxchoice.frames.scaling import standardize
from jaxchoice.observations import Observations
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.sampling import ExactSUN

FILTERS: dict[str, FilterMethod] = {"ep": EP(), "adf": ADF(), "particles": ParticleFilter(), "exact": ExactSUN()}
MOST_CORRELATED_ALTERNATIVES = 30
MOST_STATE_ENTRIES = 2**26


def fit_dynamic(
    sample: Sample,
    *,
    constant: Iterable[str] | None = None,
    independent_errors: bool = False,
    filter: str | FilterMethod = "ep",
    seed: int = 0,
    progress: Callable[[int, float], None] | None = None,
) -> DynamicFit:
    """`fit` describes the options."""
    data, coding, design, tiers, ranked = sample.data, sample.coding, sample.design, sample.tiers, sample.ranked
    if (isinstance(filter, str) and filter not in FILTERS) or not isinstance(filter, str | FilterMethod):
        raise cells.unknown("filter", filter, FILTERS)
    method = FILTERS[filter] if isinstance(filter, str) else filter
    if data.weights is not None and not isinstance(method, EP):
        raise InputError("only the EP filter can honour sampling weights")
    if data.time is None:
        raise InputError("the dynamic probit needs each case's time: pass --time COLUMN (time= in from_long)")
    n = len(coding.alternatives)
    if n > MOST_CORRELATED_ALTERNATIVES and not independent_errors:
        raise InputError(
            f"an error covariance is learned for up to {MOST_CORRELATED_ALTERNATIVES} alternatives, not {n}:"
            " pass --independent-errors (independent_errors=True in Python)"
        )
    held = held_coefficients(design, () if constant is None else constant)
    walk = random_walk(design, standardize(design, data.mass), held)
    periods, period = Periods.of(data.time)
    p, n_periods = len(held), len(periods.times)
    if n_periods * p * p > MOST_STATE_ENTRIES:
        raise InputError(
            f"{n_periods:,} distinct times are too many for {p} coefficients: round them to days or months"
        )

    span = np.ptp(periods.times) or 1.0
    drift_cov = (periods.gaps / span)[:, None, None] * walk.drift_cov
    start = DynamicProbit(np.zeros(p), walk.initial_cov, np.eye(p), drift_cov, np.eye(n))  # type: ignore[arg-type]
    free = ["error_cov"] * (not independent_errors) + ["drift_cov"] * bool(drift_cov.any())
    covariates = design.covariates @ walk.to_user
    with jax.enable_x64(True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "learning stopped short", RuntimeWarning)
        observations = Observations.from_rankings(
            covariates, tiers, period=period, counts=data.counts, weights=data.weights
        )
        learned = learn(start, observations, free, drift_groups=walk.drift_groups.tolist(), progress=progress)
        learned = jax.device_get(learned)
    if not learned.converged:
        advice = runaway_drift(design, learned) or "Hold some terms constant, or keep the errors independent."
        raise ConvergenceError(f"learning did not converge in {learned.evaluations} evaluations. {advice}")
    notes = cautions(data, design, learned, learns_errors=not independent_errors, ranked=ranked)
    return DynamicFit(
        coding, ranked, design.names, periods, walk.to_user, observations, learned, data.mass, notes, method, seed
    )
