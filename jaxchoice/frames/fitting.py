"""`fit`: from a formula and a table to a fitted model."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from jaxchoice.dynamic.adf import ADF
from jaxchoice.dynamic.inference import FilterMethod
from jaxchoice.dynamic.learning import learn
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.dynamic.particles import ParticleFilter
from jaxchoice.errors import ConvergenceError, InputError
from jaxchoice.frames import cells
from jaxchoice.frames.cautions import cautions, runaway_drift
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.data import ChoiceData, require_data
from jaxchoice.frames.dynamic_fit import DynamicFit
from jaxchoice.frames.formula import Formula
from jaxchoice.frames.periods import Periods
from jaxchoice.frames.random_walk import held_coefficients, random_walk
from jaxchoice.frames.scaling import standardize
from jaxchoice.observations import Observations
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.sampling import ExactSUN

MODELS = ("dynamic_probit",)
FILTERS: dict[str, FilterMethod] = {"ep": EP(), "adf": ADF(), "particles": ParticleFilter(), "exact": ExactSUN()}
MOST_CORRELATED_ALTERNATIVES = 30
MOST_STATE_ENTRIES = 2**26


def fit(
    formula: str,
    data: ChoiceData,
    model: str,
    *,
    base: Any = None,
    ranked: bool = False,
    constant: Iterable[str] | None = None,
    independent_errors: bool = False,
    filter: str | FilterMethod = "ep",
    seed: int = 0,
    progress: Callable[[int, float], None] | None = None,
) -> DynamicFit:
    """Fit a choice model to a table, in float64. A fit that does not converge raises `ConvergenceError`.

    Args:
        formula: `outcome ~ generic | person | alternative-specific`, such as "chosen ~ cost | income | time".
        model: "dynamic_probit": coefficients on a random walk, whose speed is learned for each term.
        base: the alternative whose constant and person coefficients are zero; by default the first in sorted order.
        ranked: whether the outcome is a rank, with 1 for the best. Otherwise it is 1 for the choice and 0 for the rest.
        constant: terms or single coefficients that do not drift, such as "cost", "Intercept" or "income:car".
        independent_errors: keep the errors independent with unit variance, instead of learning their covariance.
        filter: what gives `paths("filtered")`: "ep", "adf", "particles", "exact", or a method such as `ADF(draws=500)`.
            Learning and smoothing always use EP.
        seed: for a filter that draws at random.
        progress: called now and then with the number of evaluations and the log likelihood so far.
    """
    if model not in MODELS:
        raise cells.unknown("model", model, MODELS)
    require_data(data)
    if (isinstance(filter, str) and filter not in FILTERS) or not isinstance(filter, str | FilterMethod):
        raise cells.unknown("filter", filter, FILTERS)
    method = FILTERS[filter] if isinstance(filter, str) else filter
    if data.weights is not None and not isinstance(method, EP):
        raise InputError("only the EP filter can honour sampling weights")
    if data.time is None:
        raise InputError("the dynamic probit needs each case's time: pass --time COLUMN (time= in from_long)")
    parsed = Formula.parse(formula)
    tiers = data.tiers(parsed.outcome, ranked)
    coding = Coding.fitted_to(parsed, data, base)
    n = len(coding.alternatives)
    if n > MOST_CORRELATED_ALTERNATIVES and not independent_errors:
        raise InputError(
            f"an error covariance is learned for up to {MOST_CORRELATED_ALTERNATIVES} alternatives, not {n}:"
            " pass --independent-errors (independent_errors=True in Python)"
        )
    design = coding.design(data)
    if not ((tiers.max(1, keepdims=True) > tiers) & design.available)[data.mass > 0].any():
        raise InputError(f"column {parsed.outcome!r} prefers no alternative to another in any case")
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
        coding, design.names, periods, walk.to_user, observations, learned, data.mass, notes, method, seed
    )
