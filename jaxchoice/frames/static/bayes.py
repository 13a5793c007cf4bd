"""The Bayesian probit on a table, with the dynamic probit's prior and constant coefficients."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxchoice.dynamic.learning import learn
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.errors import ConvergenceError, Status
from jaxchoice.estimation import covariance
from jaxchoice.estimation.probit import ProbitFamily
from jaxchoice.frames import cells
from jaxchoice.frames.sample import Sample
from jaxchoice.frames.scaling import PRIOR_SD, standardize
from jaxchoice.frames.static.result import StaticFit
from jaxchoice.frames.static.specification import Specification
from jaxchoice.frames.static.statistics import Statistics, chance_log_likelihood, outcome_checksum
from jaxchoice.numerics.differences import from_base
from jaxchoice.observations import Observations
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.sampling import ExactSUN
from jaxchoice.posterior.static import bayesian_probit
from jaxchoice.posterior.variational import VariationalBayes

METHODS = {"ep": EP(), "vb": VariationalBayes(), "exact": ExactSUN()}


def fit_bayesian(
    sample: Sample,
    method: Any,
    *,
    independent_errors: bool = False,
    seed: int = 0,
    progress: Callable[[int, float], None] | None = None,
) -> StaticFit:
    """`fit` describes the options. The result is scaled as that of maximum likelihood is."""
    if not isinstance(method, EP | VariationalBayes | ExactSUN):
        if not isinstance(method, str) or method not in METHODS:
            raise cells.unknown("method", method, METHODS)
        method = METHODS[method]
    specification = Specification.checked("probit", sample, independent_errors=independent_errors)
    data, design, base = sample.data, sample.design, sample.coding.base
    whitening, centring = standardize(design, data.mass)
    p, n = len(whitening), len(sample.coding.alternatives)
    to_user, prior, errors = (np.eye(p) - centring) @ whitening, (np.zeros(p), PRIOR_SD**2 * np.eye(p)), np.eye(n)
    with jax.enable_x64(True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "learning stopped short", RuntimeWarning)
        covariates = design.covariates @ to_user
        observations = Observations.from_rankings(covariates, sample.tiers, counts=data.counts, weights=data.weights)
        if n > 2 and not independent_errors:
            still = DynamicProbit(*prior, np.eye(p), np.zeros((p, p)), errors)  # type: ignore[arg-type]
            if not (learned := learn(still, observations, progress=progress)).converged:
                raise ConvergenceError("learning the error covariance did not converge: keep the errors independent")
            errors = np.asarray(learned.model.error_cov)
        posterior = jax.device_get(bayesian_probit(*prior, errors, observations, method, jax.random.key(seed)))
    if posterior.status == Status.COLLAPSED:
        raise ConvergenceError("too few of the posterior's draws carry weight: use more draws, or method 'ep'")

    root = np.linalg.cholesky(from_base(errors, base))
    scale = 1 if independent_errors else 1 / root[0, 0]
    family = specification.build(sample.coding)[0]
    assert isinstance(family, ProbitFamily)
    shape, to_user = scale * root[family.places], scale * to_user
    estimate = np.concatenate([to_user @ posterior.mean, shape])
    directions = np.pad(covariance.directions(np.asarray(posterior.cov)) @ to_user.T, ((0, 0), (0, len(shape))))
    llf, chance = float(posterior.log_likelihood), chance_log_likelihood(sample)
    statistics = Statistics(
        llf, chance, outcome_checksum(sample), sample.nobs, len(estimate), "posterior", method=posterior.route
    )
    notes = ["The error covariance maximises the marginal likelihood, and is then held fixed."] * bool(len(shape))
    notes += ["Variational Bayes gives only a lower bound on that likelihood."] * isinstance(method, VariationalBayes)
    notes += ["One person's choices count as independent."] * (data.person is not None and data.person.has_duplicates)
    return StaticFit(
        sample.coding, sample.ranked, sample.data.source, specification, estimate, directions, statistics, notes, None
    )
