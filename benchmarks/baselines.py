"""Warm times beside baselines that take turns with them: NumPy for ranks, and a bare EP for the dynamic probit."""

import argparse
import runpy
from dataclasses import replace
from math import comb

import jax
import numpy as np
from jobs import series
from timing import describe_machine, report

import jaxchoice as jc

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(1)


def numpy_theorem(n):
    """Theorem 1 for logits as two matrix products, with its coefficients prepared outside the timing."""
    inside = np.array([[subset >> j & 1 for j in range(n)] for subset in range(1, 2**n)], float)
    by_size = [
        [(-1) ** (size - n + r - 1) * comb(size - 1, n - r) for r in range(1, n + 1)] for size in range(1, n + 1)
    ]
    coefficients = np.einsum("bi,br->bir", inside, np.array(by_size)[inside.sum(1).astype(int) - 1]).reshape(-1, n * n)

    def ranks(utilities):
        weights = np.exp(utilities)
        return weights[..., None] * (np.reciprocal(weights @ inside.T) @ coefficients).reshape(-1, n, n)

    return ranks


def numpy_simulation(utilities, draws=250_000):
    """Enough draws for a standard error of 1e-3 at worst."""
    order = np.argsort(-utilities - rng.gumbel(size=(draws, len(utilities))))
    return np.array([np.bincount(column, minlength=len(utilities)) for column in order.T]).T / draws


def time_logits(n, people):
    utilities, theorem = rng.normal(size=(people, n)), numpy_theorem(n)
    model = jc.Logit(utilities)
    report(
        f"logit, {people:,} people, {n} alternatives",
        lambda: jc.rank_probabilities(model),
        lambda: theorem(utilities),
        15,
    )
    np.testing.assert_allclose(jc.rank_probabilities(model), theorem(utilities), atol=1e-9)


def time_ep(baseline, task, n_periods, per_period):
    model, data, _ = series(n_periods, per_period)
    # The baseline takes the errors as differences.
    model = jax.device_put(replace(model, error_cov=(np.eye(3) + 1) / 2))
    prepared = baseline["prepare"](data.covariates, data.tiers, data.period, n_periods)
    ours, theirs = (jc.filter, baseline["ep_filter"]) if task == "filter" else (jc.learn, baseline["fit_error_cov"])
    name = f"{task}, {n_periods} periods of {per_period}"
    report(name, lambda: ours(model, data), lambda: theirs(vars(model), prepared), 7)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ep", help="a Python file with prepare, ep_filter and fit_error_cov to compare with")
    options = parser.parse_args()
    describe_machine()
    values = rng.normal(size=60)
    report("logit, 60 alternatives", lambda: jc.rank_probabilities(jc.Logit(values)), lambda: numpy_simulation(values))
    for size in ((6, 50_000), (9, 10_000), (13, 1000)):
        time_logits(*size)
    if options.ep:
        baseline = runpy.run_path(options.ep)
        for job in (("filter", 30, 12), ("filter", 60, 80), ("filter", 8, 4000), ("learn", 12, 20)):
            time_ep(baseline, *job)
