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
from jaxchoice.frames.static.constraints import by_position, checked_penalty, penalized, starting_point
from jaxchoice.frames.static.pilot import Pilot, fit_pilot
from jaxchoice.frames.static.problem import Grouping, cases_of, centre, grouping_of
from jaxchoice.frames.static.result import StaticFit, individual_table
from jaxchoice.frames.static.specification import Specification
from jaxchoice.frames.static.statistics import Statistics, chance_log_likelihood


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
    kept = ~np.isnan(fixed[:p]) | np.isin(sample.design.names, list(specification.random))
    to_user = np.eye(len(names))
    to_user[:p, :p] = centre(cases.covariates, sample, kept)

    with jax.enable_x64(True):
        pilot = fit_pilot(sample, cases, family.typical(fixed[:p])[0], penalty)
        if model == "logit" and not has_ties(pilot.likelihood.cases):
            # This likelihood has one maximum, which no start changes.
            likelihood: Likelihood = pilot.likelihood
            optimum, edges = pilot.optimum, boundaries.Edges.none(len(names))
        else:
            _require_right_signs(family, pilot, names, fixed)
            guess = to_user @ family.start(pilot.optimum.point, pilot.spread)
            point, bounds = starting_point(family, guess, start, fixed, names)
            likelihood = family.likelihood(cases, grouping.people)
            optimum = likelihood.maximized(np.linalg.solve(to_user, point), bounds, _wrapper(family, pilot, progress))
            edges = boundaries.examine(family, optimum, bounds, names, p)
        if not optimum.converged:
            raise _unconverged(optimum, names)

        free = np.isnan(fixed) & ~edges.held
        cov, cov_type = covariance.inverse(optimum.evaluation.curvature, free), _cov_type(sample, robust)
        if cov_type != "Hessian":
            cov = covariance.sandwich(cov, likelihood.scores(optimum.point), grouping.units, sample.hosts)
        statistics = Statistics(
            llf=likelihood.evaluate(optimum.point).value if penalty else optimum.evaluation.value,
            llnull=float(sample.hosts.sum(chance_log_likelihood(sample))),
            nobs=sample.nobs,
            df_model=int(np.isnan(fixed).sum()),
            cov_type=cov_type,
            penalty=penalty,
            simulation_error=likelihood.simulation_error(optimum.point),
            draws=likelihood.draws,
        )
        individuals = _individuals(likelihood, optimum.point, grouping, list(specification.random))

    estimate, jacobian = family.reported(to_user @ optimum.point)
    cov = jacobian @ to_user @ cov @ (jacobian @ to_user).T * np.outer(free, free)
    notes = [*edges.notes, *_cautions(sample, grouping, likelihood, statistics)]
    return StaticFit(
        sample.coding, sample.ranked, sample.data.source, specification, estimate, cov, statistics, notes, individuals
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
                return penalized(evaluation, point, pilot.precision, family)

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


def _unconverged(optimum: Optimum, names: list[str]) -> ConvergenceError:
    if not np.isfinite(optimum.evaluation.value):
        return ConvergenceError("the likelihood is not finite at the start: check the values in start and fixed")
    unsettled = np.abs(optimum.step * optimum.evaluation.gradient)
    culprits = ", ".join(names[k] for k in np.argsort(-unsettled)[:3])
    return ConvergenceError(
        f"the fit did not converge: the gradient is not yet zero, above all for {culprits}. The data may not identify"
        " the model: simplify it, fix a parameter, or give a penalty or a start"
    )


def _cov_type(sample: Sample, robust: bool) -> str:
    if sample.clusters is not None:
        return f"clustered by {sample.clusters.name}"
    if sample.data.weights is not None:
        return "robust, for the weights"
    return "robust" if robust else "Hessian"


def _individuals(
    likelihood: Likelihood, point: np.ndarray, grouping: Grouping, names: list[str]
) -> pd.DataFrame | None:
    if not isinstance(likelihood, SimulatedLikelihood):
        return None
    people = likelihood.individuals(point)
    return individual_table(grouping.labels, names, np.column_stack([people.mean.ravel(), people.sd.ravel()]))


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
