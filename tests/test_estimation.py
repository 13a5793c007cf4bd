"""Each static model's estimate against an independent likelihood."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from likelihoods import FORMULA, RANKED, Market, assert_is_maximum, hermite_grid, logit_terms, nested_probabilities
from scipy.special import gammaln, logsumexp, ndtr

import jaxchoice as jc
from jaxchoice.estimation.search import Bounds, Evaluation, maximize
from jaxchoice.estimation.stages import Stages, log_probability

NESTS = {"ground": ["bus", "rail"]}
ALLOCATION = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1], [1, 0, 0]])


@pytest.mark.parametrize(
    "levels",
    [(0, 1, 1, 1), (0, 1, 2, 3), (0, 1, 2, 2), (0, 1, 1, 2), (0, 0, 1, 1)],
    ids=["best", "ranking", "top two", "best and worst", "two picks"],
)
def test_logit(levels):
    market = Market().observe(levels=levels)
    fit = jc.fit(RANKED, market.data(), ranked=True)
    assert_is_maximum(fit, lambda params: logit_terms(market.utilities(params), market.tiers))
    assert fit.llnull == pytest.approx(logit_terms(np.zeros(market.tiers.shape), market.tiers).sum())
    assert fit.score(market.data()) == pytest.approx(fit.llf)


def tier_probability(utilities, tiers):
    return log_probability(jnp.array(utilities, float)[:, None, None], Stages.of(np.array(tiers)[:, None])).item()


def test_ties_and_short_ballots_of_equal_items():
    assert np.exp(tier_probability([0] * 4, [0, 1, 1, 2])) == pytest.approx(1 / 12)
    assert np.exp(tier_probability([0] * 4, [0, 1, 1, 1])) == pytest.approx(1 / 4)
    assert tier_probability([0] * 90, [0] * 60 + [1] * 30) == pytest.approx(gammaln([61, 31, 91]) @ [1, 1, -1])


@given(st.lists(st.floats(-1, 1), min_size=7, max_size=7), st.sampled_from([1, 5, 30, 900]), st.booleans())
def test_ties_are_exact_however_unlikely(utilities, spread, large):
    utilities, tiers = spread * np.array(utilities), [1, 1, 0, 1, 1, 1, 2] if large else [0, 0, 1, 2, 1, 1, -1]
    exact = logit_terms(utilities[None], np.array([tiers])).item()
    assert tier_probability(utilities, tiers) == pytest.approx(exact, abs=1e-7)


def nested_market(allocation, scales, people=150):
    market = Market(people=people)
    chances = nested_probabilities(market.utilities(market.truth), allocation, scales)
    picks = (market.rng.random((len(chances), 1)) > chances.cumsum(1)).sum(1)
    return market.observe(1e3 * np.eye(4)[picks])


def nested_terms(market, allocation, scales, params):
    return np.log(nested_probabilities(market.utilities(params), allocation, scales)[market.tiers == 0])


def test_nested_logit():
    market = nested_market(ALLOCATION, [0.5, 1, 1])
    fit = jc.fit(FORMULA, market.data(), "nested", nests=NESTS | {"alone": ["air"]})
    assert "lambda:alone" not in fit.params
    assert_is_maximum(fit, lambda params: nested_terms(market, ALLOCATION, [params["lambda:ground"], 1, 1], params))
    expected = nested_probabilities(market.utilities(fit.params), ALLOCATION, [fit.params["lambda:ground"], 1, 1])
    np.testing.assert_allclose(fit.predict(market.data()), expected, atol=1e-12)
    test = fit.lr_test(logit := jc.fit(FORMULA, market.data()))
    assert test == pytest.approx((2 * (fit.llf - logit.llf), 1, 2 * ndtr(-np.sqrt(2 * (fit.llf - logit.llf)))))


def test_a_scale_above_one_stops_there():
    data = nested_market(ALLOCATION, [1.6, 1, 1]).data()
    fit, logit = jc.fit(FORMULA, data, "nested", nests=NESTS), jc.fit(FORMULA, data)
    assert fit.params["lambda:ground"] == 1
    assert np.isnan(fit.bse["lambda:ground"])
    assert "lambda:ground stopped at its boundary" in fit.summary()
    np.testing.assert_allclose(fit.bse.dropna(), logit.bse, rtol=1e-4)


def test_cross_nested_logit_with_a_shared_scale():
    def allocation(air, bus):
        return np.array([[1, 0, 0], [0, 1, 0], [air, bus, 1 - air - bus], [0, 0, 1]])

    market = nested_market(allocation(0.3, 0.3), [0.3] * 3)
    nests = {"a": ["air", "car"], "b": ["bus", "car"], "c": ["car", "rail"]}
    fit = jc.fit(FORMULA, market.data(), "cross_nested", nests=nests, shared_scale=True)

    def nesting(params):
        return allocation(params["alpha:car:a"], params["alpha:car:b"]), [params["lambda"]] * 3

    assert fit.bse.notna().all()
    assert_is_maximum(fit, lambda params: nested_terms(market, *nesting(params), params))
    expected = nested_probabilities(market.utilities(fit.params), *nesting(fit.params))
    np.testing.assert_allclose(fit.predict(market.data()), expected, atol=1e-12)
    assert fit.score(market.data()) == pytest.approx(fit.llf)
    held = jc.fit(FORMULA, market.data(), "cross_nested", nests=nests, shared_scale=True, fixed={"alpha:car:a": 0.5})
    assert_is_maximum(held, lambda params: nested_terms(market, *nesting(params), params))


def test_mixed_logit_on_a_ragged_panel_of_best_and_worst_answers():
    market = Market(people=80, each=4)
    market.person = market.rng.geometric(0.04, len(market.person)) % 71
    cost, shared = market.rng.normal(size=(2, 71, 1))[:, market.person]
    market.observe(levels=(0, 1, 1, 2), cost=-np.exp(0.5 * cost), time=-0.6 + 0.4 * cost + 0.6 * shared)
    random, data = {"cost": "negative_lognormal", "time": "normal"}, market.data(person="person")
    fixed = {name: value for name, value in market.truth.items() if ":" in name and name != "income:car"}
    fit = jc.fit(RANKED, data, "mixed", ranked=True, random=random, correlated=True, fixed=fixed)
    (z, weights), (labels, person) = hermite_grid(2, 36), np.unique(market.person, return_inverse=True)

    def posterior(params):
        cost = -np.exp(params["cost"] + params["chol:cost:cost"] * z[:, 0])
        time = params["time"] + z @ params[["chol:time:cost", "chol:time:time"]]
        utilities = market.utilities({**params, "cost": cost[:, None, None], "time": time[:, None, None]})
        return logit_terms(utilities, market.tiers) @ np.eye(len(labels))[person] + np.log(weights)[:, None], cost

    def terms(params):
        return logsumexp(posterior(params)[0], 0)

    assert fit.simulation_error < 0.12
    assert abs(terms(fit.params).sum() - fit.llf) < 0.1
    cov = fit.cov_params().loc[fit.bse.notna(), fit.bse.notna()]
    for direction in (cov / fit.bse.dropna()).to_numpy().T:
        # A tenth of a standard error away, on either side, the likelihood has fallen by 0.005.
        moves = (pd.Series(side * direction, cov.index).reindex(fit.params.index, fill_value=0) for side in (0.1, -0.1))
        drops = np.array([terms(fit.params).sum() - terms(fit.params + move).sum() for move in moves])
        assert drops.sum() == pytest.approx(0.01, rel=0.05)
        assert abs(drops[0] - drops[1]) / 0.2 < 0.05
    log_weights, cost = posterior(fit.params)
    means = cost @ np.exp(log_weights - logsumexp(log_weights, 0))
    np.testing.assert_allclose(fit.individual_params["mean"].unstack().loc[100 + labels, "cost"], means, rtol=0.03)
    opposed = jc.fit(
        RANKED, data, "mixed", ranked=True, random=random, correlated=True, fixed=fixed | {"chol:time:cost": -0.5}
    )
    assert opposed.params["chol:time:cost"] == -0.5
    assert opposed.llf < fit.llf - 1
    shuffled = jc.ChoiceData.from_long(market.frame().sample(frac=1, random_state=0), person="person")
    again = jc.fit(RANKED, shuffled, "mixed", ranked=True, random=random, correlated=True, fixed=fixed)
    np.testing.assert_allclose(again.params, fit.params, atol=1e-6)


def test_probit():
    market = Market(3, people=150)
    market.observe(market.rng.multivariate_normal([0, 0, 0], [[1, 0, 0], [0, 1, 0.6], [0, 0.6, 1.5]], 600), (0, 1, 2))
    fit = jc.fit(RANKED, market.data(), "probit", ranked=True)
    order, (nodes, weights) = np.argsort(market.tiers % 9), np.polynomial.legendre.leggauss(80)
    contrast = np.eye(3)[order[:, :2]] - np.eye(3)[order[:, 1:]]

    def terms(params):
        root = np.array([[0, 0], [1, 0], [params["chol:car:bus"], params["chol:car:car"]]])
        mean = np.einsum("cdj,cj->cd", contrast, np.nan_to_num(market.utilities(params), neginf=-40))
        first, second = np.moveaxis(contrast @ root, 1, 0)
        sd, other = np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1)
        rho, low = np.sum(first * second, 1) / sd / other, np.maximum(-mean[:, 0] / sd, -8)
        z = low + (9 - low) * (nodes[:, None] + 1) / 2
        rest = ndtr((mean[:, 1] / other + rho * z) / np.sqrt(1 - rho**2))
        return np.log(weights @ (np.exp(-z * z / 2) * rest) * (9 - low) / np.sqrt(8 * np.pi))

    assert_is_maximum(fit, terms, value=1e-5)
    other = jc.fit(RANKED, market.data(), "probit", ranked=True, base="car")
    np.testing.assert_allclose(other.predict(market.data()), fit.predict(market.data()), atol=1e-5)


def test_bayesian_probit_agrees_with_maximum_likelihood_on_ample_data():
    market = Market(2, people=150)
    data = market.observe(market.rng.normal(size=(600, 2)), (0, 1)).data()
    likelihood, posterior = jc.fit(FORMULA, data, "probit"), jc.fit(FORMULA, data, "probit", method="ep")
    assert ((posterior.params - likelihood.params).abs() < 0.2 * likelihood.bse).all()
    np.testing.assert_allclose(posterior.bse, likelihood.bse, rtol=0.03)
    assert posterior.llf < likelihood.llf
    assert np.isnan(posterior.aic)
    draws = market.rng.multivariate_normal(posterior.params, posterior.cov_params(), 2000)
    utilities = np.array([market.utilities(dict(zip(posterior.params.index, draw, strict=True))) for draw in draws])
    first = ndtr(utilities[..., 0] - utilities[..., 1]).mean(0)
    np.testing.assert_allclose(posterior.predict(data)["air"], first, atol=0.004)
    assert posterior.score(data) == pytest.approx(np.log(np.where(market.tiers[:, 0], 1 - first, first)).sum(), abs=0.1)
    assert "Posterior by EP" in posterior.summary()


@settings(max_examples=15)
@given(st.integers(-9, 9), st.floats(-1e6, 1e6), st.sampled_from(["air", "car", "rail"]), st.integers(0, 99))
def test_units_origins_labels_and_row_order_change_nothing(power, origin, base, seed):
    frame = Market().observe().frame()
    plain = jc.fit(FORMULA, jc.ChoiceData.from_long(frame))
    changed = frame.assign(cost=frame.cost * 10.0**power, time=frame.time + origin, income=frame.income + origin)
    changed = changed.assign(case="no. " + changed.case.astype(str), alt=changed.alt.replace("bus", "zeppelin"))
    fit = jc.fit(FORMULA, jc.ChoiceData.from_long(changed.sample(frac=1, random_state=seed)), base=base)
    assert fit.llf == pytest.approx(plain.llf, abs=1e-6)
    assert fit.params["cost"] * 10.0**power == pytest.approx(plain.params["cost"], rel=1e-5)
    assert fit.bse["cost"] * 10.0**power == pytest.approx(plain.bse["cost"], rel=1e-5)


def test_the_search_leaves_a_saddle_and_stops_at_a_bound():
    def objective(point):
        x, y = point
        return Evaluation(-((x * x - 1) ** 2) - (y - 3) ** 2, np.array([-4 * x * (x * x - 1), 6 - 2 * y]), np.eye(2))

    best = maximize(objective, np.zeros(2), Bounds(np.full(2, -9.0), np.array([9.0, 2])), 1e-12, hessian="differences")
    assert best.converged
    np.testing.assert_allclose(np.abs(best.point), [1, 2], atol=1e-5)
    np.testing.assert_allclose(best.evaluation.curvature, np.diag([8, 2]), atol=1e-3)


def test_a_slope_without_a_top_is_not_convergence():
    bounds = Bounds(np.array([-np.inf]), np.array([np.inf]))
    best = maximize(lambda x: Evaluation(x[0], np.ones(1), np.eye(1)), np.zeros(1), bounds, 1e-9, hessian="exact")
    assert not best.converged


@pytest.mark.parametrize("name", ["travelmode_logit", "game_ranked"])
def test_fits_of_other_packages(shared, name):
    (case,) = (case for case in json.loads((shared / "reference/static_fits.json").read_text()) if case["name"] == name)
    data = jc.ChoiceData.from_long(pd.read_csv(shared / "data" / case["file"]))
    fit = jc.fit(case["formula"], data, base=case["base"], ranked="ranked" in name)
    assert fit.llf == pytest.approx(case["log_likelihood"], abs=1e-6)
    assert fit.params.to_dict() == pytest.approx(case["coefficients"], rel=1e-5)
    assert fit.bse.to_dict() == pytest.approx(case["std_errors"], rel=1e-5)
