"""How well a static model fits, and tests between two."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln

from jaxchoice.errors import InputError
from jaxchoice.frames.sample import Sample


class Statistics(NamedTuple):
    llf: float
    llnull: float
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


def chi_squared_test(statistic: float, df: int) -> ChiSquaredTest:
    return ChiSquaredTest(float(statistic), df, float(chdtrc(df, statistic)))


def chance_log_likelihood(sample: Sample) -> float:
    """If all orders were equally likely."""
    tiers = np.ascontiguousarray(sample.tiers.T)
    offered = (tiers >= 0).sum(0)
    if not sample.ranked:
        return -float(sample.mass @ np.log(offered))
    # A tier of k allows k! orders: each member multiplies them by its position in the tier.
    ordered, position = np.sort(tiers, 0), np.arange(len(tiers))[:, None]
    start = np.maximum.accumulate(position * (ordered != np.roll(ordered, 1, 0)), 0)
    return float(sample.mass @ (np.sum(np.log1p(position - start) * (ordered >= 0), 0) - gammaln(offered + 1)))


def likelihood_ratio_test(first: Statistics, second: Statistics) -> ChiSquaredTest:
    small, large = sorted((first, second), key=lambda fit: fit.df_model)
    if any(fit.cov_type not in ("Hessian", "robust") or fit.penalty for fit in (first, second)):
        raise InputError(
            "a likelihood ratio needs plain maximum likelihood, without weights, clusters or a prior: use wald_test"
        )
    if first.nobs != second.nobs or not np.isclose(first.llnull, second.llnull, rtol=1e-9):
        raise InputError("the two fits are to different data")
    if small.df_model == large.df_model:
        raise InputError("neither fit has fewer parameters, so neither is a special case of the other: compare aic")
    if small.llf - large.llf > 1e-3 + 4 * (small.simulation_error + large.simulation_error):
        raise InputError(
            "the fit with fewer parameters has the higher likelihood, so it is no special case of the other"
        )
    return chi_squared_test(max(2 * (large.llf - small.llf), 0), large.df_model - small.df_model)
