"""How well a static model fits, and tests between two."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln

from jaxchoice.errors import InputError
from jaxchoice.estimation.search import scaled_eigen
from jaxchoice.estimation.stages import beat_another
from jaxchoice.frames.sample import Sample


class Statistics(NamedTuple):
    llf: float
    llnull: float
    outcomes: float  # a checksum
    nobs: int
    df_model: int
    cov_type: str
    penalty: float = 0.0
    simulation_error: float = 0.0  # of `llf`
    draws: int | None = None
    method: str | None = None  # how a Bayesian posterior was found


class ChiSquaredTest(NamedTuple):
    statistic: float
    df: int
    pvalue: float

    def __repr__(self) -> str:
        return f"ChiSquaredTest(statistic={self.statistic:.4g}, df={self.df}, pvalue={self.pvalue:.3g})"


def chi_squared_test(statistic: float, df: int) -> ChiSquaredTest:
    return ChiSquaredTest(float(statistic), df, float(chdtrc(df, statistic)))


def chance_log_likelihood(sample: Sample) -> float:
    """If all orders were equally likely."""
    tiers = np.ascontiguousarray(sample.tiers.T)
    offered = (tiers >= 0).sum(0)
    if not sample.ranked:
        return -float(sample.hosts.sum(sample.mass @ np.log(offered)))
    # A tier of k allows k! orders: each member multiplies them by its position in the tier.
    ordered, position = np.sort(tiers, 0), np.arange(len(tiers))[:, None]
    start = np.maximum.accumulate(position * (ordered != np.roll(ordered, 1, 0)), 0)
    each = np.sum(np.log1p(position - start) * (ordered >= 0), 0) - gammaln(offered + 1)
    return float(sample.hosts.sum(sample.mass @ each))


def outcome_checksum(sample: Sample) -> float:
    """From how often each alternative beat some other. It does not depend on the order of the cases."""
    wins = beat_another(np.ascontiguousarray(sample.tiers.T)) @ sample.mass
    return float(sample.hosts.sum(np.sqrt(2 + np.arange(len(wins))) @ wins))


def likelihood_ratio_test(first: Statistics, second: Statistics) -> ChiSquaredTest:
    small, large = sorted((first, second), key=lambda fit: fit.df_model)
    if any(fit.cov_type not in ("Hessian", "robust") or fit.penalty for fit in (first, second)):
        raise InputError(
            "a likelihood ratio needs plain maximum likelihood, without weights, clusters or a prior: use wald_test"
        )
    if first.nobs != second.nobs or not np.allclose(
        [first.llnull, first.outcomes], [second.llnull, second.outcomes], rtol=1e-9
    ):
        raise InputError("the two fits are to different data")
    if small.df_model == large.df_model:
        raise InputError("neither fit has fewer parameters, so neither is a special case of the other: compare aic")
    if small.llf - large.llf > 1e-3 + 4 * (small.simulation_error + large.simulation_error):
        raise InputError(
            "the fit with fewer parameters has the higher likelihood, so it is no special case of the other"
        )
    return chi_squared_test(max(2 * (large.llf - small.llf), 0), large.df_model - small.df_model)


def wald_test(gaps: np.ndarray, cov: np.ndarray) -> ChiSquaredTest:
    """Whether estimates with these `gaps` from their hypothesis, and this covariance, agree with it."""
    if not len(gaps) or not cov.diagonal().all():
        raise InputError("wald_test needs parameters that have standard errors")
    variances, directions = scaled_eigen(cov)
    if variances[0] < 1e-12:
        raise InputError(
            f"the covariance of these {len(gaps)} parameters is singular, as with too few clusters: test fewer"
        )
    return chi_squared_test(np.sum((gaps @ directions) ** 2 / variances), len(gaps))
