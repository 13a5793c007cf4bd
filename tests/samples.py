"""Small simulated data sets, drawn with NumPy."""

import numpy as np
import pandas as pd
from oracles import grid_posteriors, one_factor_cov, order_probability, orders

import jaxchoice as jc

GRID = np.linspace(-6, 6, 81)


def covariance(rng, size):
    root = rng.normal(size=(size, size + 2))
    return root @ root.T / (size + 2) + 0.3 * np.eye(size)


def series(n, p=2, sizes=(4, 0, 3), depth=1, seed=0):
    """A model, and covariates, tiers and periods for it. `depth` is how many places are observed."""
    rng = np.random.default_rng(seed)
    period = np.repeat(np.arange(len(sizes)), sizes)
    transition = 0.9 * np.eye(p) + 0.1 * rng.normal(size=(p, p))
    model = jc.DynamicProbit(
        0.3 * rng.normal(size=p), covariance(rng, p), transition, 0.2 * covariance(rng, p), covariance(rng, n)
    )
    covariates = rng.normal(size=(len(period), n, p))
    utilities = covariates @ rng.normal(size=p) + rng.multivariate_normal(np.zeros(n), model.error_cov, len(period))
    return model, covariates, np.minimum(np.argsort(np.argsort(-utilities)), depth), period


def trips(n_periods=6, per_period=60, seed=0):
    """Three modes. The cost coefficient moves from -0.5 to -2, and that of time stays at -1."""
    rng, count = np.random.default_rng(seed), n_periods * per_period
    period = np.repeat(np.arange(n_periods), per_period)[:, None]
    cost, time, income = rng.normal(size=(count, 3)), rng.normal(size=(count, 3)), rng.normal(size=(count, 1))
    utility = (
        np.linspace(-0.5, -2, n_periods)[period] * cost - time + income * [0, 0.5, -0.4] + rng.normal(size=(count, 3))
    )
    columns = {
        "case": 900 + np.arange(count)[:, None],
        "alt": np.array(["bus", "car", "rail"]),
        "year": 2000 + period,
        "chosen": 1 * (utility == utility.max(1, keepdims=True)),
        "cost": cost.round(3),
        "time": time.round(3),
        "income": income.round(3),
    }
    return pd.DataFrame({name: np.broadcast_to(value, (count, 3)).ravel() for name, value in columns.items()})


def tiny(tiers, period, n_periods):
    """A model of one coefficient, its observations, and its exact posteriors."""
    rng, n = np.random.default_rng(3), len(tiers[0])
    sd, loading, covariates = (
        rng.uniform(0.8, 1.2, n),
        0.5 * rng.normal(size=n),
        0.6 * rng.normal(size=(len(tiers), n, 1)),
    )
    model = jc.DynamicProbit(*map(np.array, ([0.2], [[0.8]], [[0.9]], [[0.3]])), one_factor_cov(sd, loading))
    likelihoods = np.ones((n_periods, len(GRID)))
    for values, places, when in zip(covariates, tiers, period, strict=True):
        likelihoods[when] *= order_probability(GRID[:, None] * values.T, sd, loading, orders(places))
    return (
        model,
        jc.Observations.from_rankings(covariates, tiers, period=period, n_periods=n_periods),
        grid_posteriors(model, likelihoods, GRID),
    )
