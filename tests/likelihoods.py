"""Simulated tables, and plain NumPy likelihoods for them that share no code with the package."""

import numpy as np
import pandas as pd
from oracles import orders
from scipy.special import logsumexp

import jaxchoice as jc

MODES = np.array(["air", "bus", "car", "rail"])
FORMULA = "chosen ~ cost + time | income"
RANKED = "rank ~ cost + time | income"
TRUTH = {"cost": -1.0, "time": -0.6, "Intercept": [0, 0.3, 0.5, -0.2], "income": [0, -0.5, 0.4, 0]}


class Market:
    """Cases of people who choose among the first `n` modes. The last mode is not always on offer."""

    def __init__(self, n=4, people=60, each=4, seed=0):
        self.rng, count = np.random.default_rng(seed), people * each
        self.n, self.person = n, np.repeat(np.arange(people), each)
        self.cost, self.time = self.rng.uniform(0.5, 4, (2, count, n)).round(2)
        self.income = self.rng.normal(3, 1, (people, 1)).round(2)[self.person]
        self.offered = np.column_stack([np.ones((count, n - 1), bool), self.rng.random(count) < 0.8])
        self.truth = {"cost": TRUTH["cost"], "time": TRUTH["time"]}
        for j, mode in enumerate(MODES[1:n], 1):
            self.truth |= {f"Intercept:{mode}": TRUTH["Intercept"][j] - 3 * TRUTH["income"][j]}
            self.truth |= {f"income:{mode}": TRUTH["income"][j]}

    def utilities(self, params):
        constants, slopes = (
            [0, *(params[f"{term}:{m}"] for m in MODES[1 : self.n])] for term in ("Intercept", "income")
        )
        values = params["cost"] * self.cost + params["time"] * self.time + constants + self.income * slopes
        return np.where(self.offered, values, -np.inf)

    def observe(self, errors=None, levels=(0, 1, 1, 1), **tastes):
        """Draw the outcomes. `levels` is the tier that is recorded for each place."""
        errors = self.rng.gumbel(size=self.cost.shape) if errors is None else errors
        places = np.argsort(np.argsort(-self.utilities(self.truth | tastes) - errors))
        self.tiers = np.where(self.offered, np.array(levels)[places], -1)
        return self

    def frame(self):
        columns = {
            "case": np.arange(len(self.cost))[:, None],
            "alt": MODES[: self.n],
            "person": 100 + self.person[:, None],
            "chosen": 1 * (self.tiers == 0),
            "rank": self.tiers + 1,
            **{name: getattr(self, name) for name in ("cost", "time", "income")},
        }
        return pd.DataFrame(
            {name: np.broadcast_to(part, self.cost.shape)[self.offered] for name, part in columns.items()}
        )

    def data(self, **roles):
        return jc.ChoiceData.from_long(self.frame(), **roles)


def logit_terms(utilities, tiers):
    """For utilities [..., cases, n], each case's log probability: a sum over the orders that its tiers allow."""
    result = np.zeros(utilities.shape[:-1])
    for pattern in np.unique(tiers, axis=0):
        rows, each = (tiers == pattern).all(1), []
        for order in orders(pattern):
            ranked = utilities[..., rows, :][..., order[::-1]]
            each.append(np.sum(ranked - np.logaddexp.accumulate(ranked, -1), -1))
        result[..., rows] = logsumexp(each, 0)
    return result


def nested_probabilities(utilities, allocation, scales):
    terms = (allocation * np.exp(utilities)[..., None]) ** (1 / np.asarray(scales))
    sums = terms.sum(-2, keepdims=True)
    shares = sums**scales / np.sum(sums**scales, -1, keepdims=True)
    return np.sum(terms / np.where(sums > 0, sums, 1) * shares, -1)


def hermite_grid(dimension, nodes=24):
    """Standard normal nodes `[count, dimension]` and their weights."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    index = np.indices([nodes] * dimension).reshape(dimension, -1).T
    return points[index], np.prod(weights[index] / weights.sum(), 1)


def derivatives(function, params, steps):
    """Central differences of `function(params)`, with the parameters on the last axis."""
    moves = [(params.index == name) * step for name, step in steps.items()]
    return np.stack([(function(params + move) - function(params - move)) / (2 * move.sum()) for move in moves], -1)


def assert_is_maximum(fit, terms, value=1e-7, gap=1e-3, errors=1e-3):
    """`fit` has the likelihood, the stationary point and the standard errors of `terms(params).sum()`."""
    steps = 1e-3 * fit.bse.dropna()

    def gradient(params):
        return derivatives(lambda at: terms(at).sum(), params, steps)

    cov = np.linalg.inv(-derivatives(gradient, fit.params, steps))
    assert abs(terms(fit.params).sum() - fit.llf) < value
    np.testing.assert_allclose(fit.bse.dropna(), np.sqrt(cov.diagonal()), rtol=errors)
    assert np.abs(cov @ gradient(fit.params) / fit.bse.dropna()).max() < gap
