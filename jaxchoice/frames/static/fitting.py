"""Maximum likelihood on a table."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxchoice.errors import ConvergenceError, InputError
from jaxchoice.estimation import covariance
from jaxchoice.estimation.likelihood import Family, Likelihood
from jaxchoice.estimation.logit import has_ties
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.estimation.search import Evaluation, Objective, Optimum
from jaxchoice.estimation.simulated import SimulatedLikelihood
from jaxchoice.frames.sample import Sample
from jaxchoice.frames.static import boundaries
from jaxchoice.frames.static.constraints import by_position, checked_penalty, starting_point
from jaxchoice.frames.static.pilot import Pilot, fit_pilot
from jaxchoice.frames.static.problem import Grouping, cases_of, centre, grouping_of
from jaxchoice.frames.static.result import StaticFit, individual_table
from jaxchoice.frames.static.specification import Specification
from jaxchoice.frames.static.statistics import Statistics, chance_log_likelihood, outcome_checksum

_ADVICE = "simplify the model, check any fixed values, or give a penalty or another start"


def fit_static(
    sample: Sample,
    model: str,
    *,
    fixed: Any = None,
    start: Any = None,
    penalty: float = 0.0,
    robust: bool = False,
    progress: Callable[[int, float], None] | None = None,
    **options: Any,
) -> StaticFit:
    """`fit` describes the options."""
    specification, penalty = Specification.checked(model, sample, **options), checked_penalty(penalty)
    family, names = specification.build(sample.coding)
    fixed, start, p = by_position("fixed", fixed, names), by_position("start", start, names), len(sample.design.names)
    cases, grouping = cases_of(sample, family), grouping_of(sample, family)
    to_user = np.eye(len(names))
    to_user[:p, :p] = centre(cases.covariates, sample, fixed[:p], specification.random)

    with jax.enable_x64(True):
        pilot = fit_pilot(sample, cases, family.typical(fixed[:p])[0], penalty)
        _require_converged(pilot.optimum, names)
        wrapped = _wrapper(family, pilot, progress)
        if model == "logit" and not (sample.ranked and has_ties(pilot.likelihood.cases)):
            # This likelihood has one maximum, which no start changes.
            likelihood: Likelihood = pilot.likelihood
            optimum, edges = pilot.optimum, boundaries.Edges.none(len(names))
            if progress is not None:
                progress(1, optimum.evaluation.value)
        else:
            _require_right_signs(family, pilot, names, fixed)
            guess = to_user @ family.start(pilot.optimum.point, pilot.spread)
            point, bounds = starting_point(family, guess, start, fixed, names)
            # The solution would round a fixed value off its bound.
            point = np.linalg.solve(to_user, point).clip(*bounds)
            likelihood = family.likelihood(cases, grouping.people)
            optimum = likelihood.maximized(point, bounds, wrapped)
            boundaries.require_finite_scale(family, wrapped(likelihood.evaluate), optimum, bounds, pilot.spread)
            _require_converged(optimum, names)
            edges = boundaries.examine(family, optimum, bounds, names, pilot.spread)

        free = np.isnan(fixed) & ~edges.held
        cov, cov_type = covariance.inverse(optimum.evaluation.curvature, free), _cov_type(sample, robust)
        if (unbounded := free & ~(cov.diagonal() > 0)).any():
            raise ConvergenceError(f"the search ended where {names[unbounded.argmax()]} has no maximum: {_ADVICE}")
        if cov_type != "Hessian":
            cov = covariance.sandwich(cov, likelihood.scores(optimum.point), grouping.units, sample.hosts)
        statistics = Statistics(
            llf=likelihood.evaluate(optimum.point).value if penalty else optimum.evaluation.value,
            llnull=chance_log_likelihood(sample),
            outcomes=outcome_checksum(sample),
            nobs=sample.nobs,
            df_model=int(np.isnan(fixed).sum()),
            cov_type=cov_type,
            penalty=penalty,
            simulation_error=likelihood.simulation_error(optimum.point),
            draws=likelihood.draws,
        )
        individuals = _individuals(likelihood, optimum.point, to_user, grouping, names, specification)

    estimate, jacobian = family.reported(to_user @ optimum.point)
    # A root keeps the digits that the covariance would lose where a column lies far from its origin.
    directions = covariance.directions(cov) @ (jacobian @ to_user).T * free
    notes = [*edges.notes, *_cautions(sample, grouping, likelihood, statistics)]
    return StaticFit(
        sample.coding,
        sample.ranked,
        sample.data.source,
        specification,
        estimate,
        directions,
        statistics,
        notes,
        individuals,
    )


def _wrapper(
    family: Family, pilot: Pilot, progress: Callable[[int, float], None] | None
) -> Callable[[Objective], Objective]:
    evaluations, best = 0, -np.inf

    def wrapped(objective: Objective) -> Objective:
        def evaluate(point: np.ndarray) -> Evaluation:
            nonlocal evaluations, best
            with np.errstate(all="ignore"):
                evaluation = objective(point)
                evaluations, best = evaluations + 1, max(best, evaluation.value)
                if progress is not None:
                    progress(evaluations, best)
                return family.penalized(evaluation, point, pilot.precision)

        return evaluate

    return wrapped


def _require_right_signs(family: Family, pilot: Pilot, names: list[str], fixed: np.ndarray) -> None:
    if not isinstance(family, MixedFamily):
        return
    free = np.isnan(fixed[: len(pilot.spread)])
    errors = np.sqrt(covariance.inverse(pilot.optimum.evaluation.curvature, free).diagonal())
    for k, sign in zip(family.random, family.signs, strict=True):
        if sign * pilot.optimum.point[k] < -4 * errors[k]:
            side, other = ("negative", "negative_lognormal") if sign > 0 else ("positive", "lognormal")
            raise InputError(f"the coefficient of {names[k]} is clearly {side} on average: make it {other!r}")


def _require_converged(optimum: Optimum, names: list[str]) -> None:
    if not np.isfinite(optimum.evaluation.value):
        raise ConvergenceError("the likelihood is not finite at the start: check the values in start and fixed")
    if not optimum.converged:
        unsettled = np.abs(optimum.step * optimum.evaluation.gradient)
        culprits = ", ".join(names[k] for k in np.argsort(-unsettled)[:3])
        raise ConvergenceError(f"the fit did not converge, above all in {culprits}: {_ADVICE}")


def _cov_type(sample: Sample, robust: bool) -> str:
    if sample.clusters is not None:
        return f"clustered by {sample.clusters.name}"
    if sample.data.weights is not None:
        return "robust, for the weights"
    return "robust" if robust else "Hessian"


def _individuals(
    likelihood: Likelihood,
    point: np.ndarray,
    to_user: np.ndarray,
    grouping: Grouping,
    names: list[str],
    model: Specification,
) -> pd.DataFrame | None:
    if not isinstance(likelihood, SimulatedLikelihood):
        return None
    people, random = likelihood.individuals(point), list(model.random)
    means = people.mean + (to_user @ point - point)[list(map(names.index, random))]
    return individual_table(grouping.labels, random, np.column_stack([means.ravel(), people.sd.ravel()]))


def _cautions(sample: Sample, grouping: Grouping, likelihood: Likelihood, statistics: Statistics) -> list[str]:
    notes, person, clusters = [], sample.data.person, grouping.units.clusters
    if clusters is not None and (count := grouping.units.n_clusters(sample.hosts)) < max(30, 2 * statistics.df_model):
        notes.append(f"{count} clusters are few, so the standard errors may be too small.")
    if clusters is None and grouping.people is None and person is not None and person.has_duplicates:
        notes.append(f"One person's choices count as independent. To allow for them, cluster by {person.name}.")
    if isinstance(likelihood, SimulatedLikelihood) and not likelihood.accurate:
        notes.append(
            f"{likelihood.draws:,} draws leave an error of {likelihood.error.value:.2g} in the log likelihood, and of"
            f" {likelihood.error.parameters:.2g} standard errors in the estimates."
        )
    return notes
