"""What people do with a static fit, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from likelihoods import FORMULA, MODES, Market, derivatives, hermite_grid, logit_terms
from oracles import Electorate
from scipy.special import softmax
from scipy.stats import norm

import jaxchoice as jc

MARKET = Market().observe()
FRAME, DATA = MARKET.frame(), MARKET.data()


@pytest.fixture(scope="module")
def logit():
    return jc.fit(FORMULA, DATA)


@pytest.fixture(scope="module")
def mixed():
    market = Market(each=8)
    market.observe(cost=-np.exp(0.6 * market.rng.normal(size=(60, 1)))[market.person])
    return jc.fit(
        FORMULA, market.data(person="person"), "mixed", random={"cost": "negative_lognormal", "time": "normal"}
    )


def chances(params, dearer=0.0):
    return softmax(MARKET.utilities(params) + params["cost"] * dearer, 1)


def assert_delta_method(table, fit, function, rtol=1e-3):
    slopes = derivatives(lambda params: function(params).ravel(), fit.params, 1e-4 * fit.bse.dropna())
    cov = fit.cov_params().loc[fit.bse.notna(), fit.bse.notna()].to_numpy()
    np.testing.assert_allclose(table["estimate"], function(fit.params).ravel(), rtol=rtol, atol=1e-9)
    np.testing.assert_allclose(table["sd"], np.sqrt(np.sum(slopes @ cov * slopes, 1)), rtol=10 * rtol, atol=1e-9)
    assert ((table["lower"] <= table["estimate"]) & (table["estimate"] <= table["upper"])).all()


def test_predictions_and_shares(logit):
    np.testing.assert_allclose(logit.predict(DATA), chances(logit.params))
    assert_delta_method(table := logit.predict(DATA, level=0.999), logit, chances)
    assert table[["lower", "upper"]].stack().between(0, 1).all()
    # With constants, a logit reproduces the observed shares.
    np.testing.assert_allclose(logit.shares(DATA)["estimate"], (MARKET.tiers == 0).mean(0))
    toll = jc.ChoiceData.from_long(FRAME.assign(cost=FRAME.cost + (FRAME.alt == "car")).drop(columns="chosen"))
    change = logit.shares(toll, versus=DATA)
    assert_delta_method(change, logit, lambda params: (chances(params, MODES == "car") - chances(params)).mean(0))


def test_ranks(logit):
    def ranks(params):
        return np.array(
            [Electorate.logit(np.nan_to_num(v, neginf=0)).ranks(np.isfinite(v)) for v in MARKET.utilities(params)[:5]]
        )

    few = jc.ChoiceData.from_long(FRAME[FRAME.case < 5])
    assert_delta_method(logit.rank_probabilities(few, level=0.9), logit, ranks)
    assert_delta_method(logit.rank_shares(few), logit, lambda params: ranks(params).mean(0))


def test_elasticities_and_marginal_effects(logit):
    def slopes(params, scale):
        each = chances(params)
        return params["cost"] * np.einsum("cj,cji->ji", each * scale, np.eye(4) - each[:, None]) / 240

    def by_income(params):
        each, own = chances(params), np.array([0, *params.filter(like="income")])
        return np.mean(each * (own - (each @ own)[:, None]), 0)

    assert_delta_method(logit.marginal_effects(DATA, "cost"), logit, lambda params: slopes(params, 1))
    elasticities = logit.elasticities(DATA, "cost")
    assert_delta_method(elasticities, logit, lambda params: slopes(params, MARKET.cost) / chances(params).mean(0))
    assert_delta_method(logit.marginal_effects(DATA, "income").loc["all"], logit, by_income)
    with pytest.raises(jc.InputError, match="changes in steps"):
        jc.fit("chosen ~ cost + I(time > 2) | income", DATA).elasticities(DATA, "time")


def test_willingness_to_pay(logit):
    table = logit.willingness_to_pay("cost", ["time"], level=0.9)
    assert_delta_method(table, logit, lambda params: -params[["time"]].to_numpy() / params["cost"])
    np.testing.assert_allclose(table["upper"] - table["estimate"], norm.ppf(0.95) * table["sd"])


def test_willingness_to_pay_as_quantiles(mixed):
    def quantiles(params):
        logs = -params["cost"] + params["sd:cost"] * norm.ppf([0.1, 0.5, 0.9])
        return np.sort(params["income:car"] * np.exp(logs))

    assert_delta_method(mixed.willingness_to_pay("cost", "income:car", quantiles=[0.1, 0.5, 0.9]), mixed, quantiles)


def test_a_mixed_logit_predicts_and_scores_by_its_integral(mixed):
    z, weights = hermite_grid(2)

    def utilities(params):
        tastes = -np.exp(params["cost"] + params["sd:cost"] * z[:, 0]), params["time"] + params["sd:time"] * z[:, 1]
        return MARKET.utilities({**params, "cost": tastes[0][:, None, None], "time": tastes[1][:, None, None]})

    def predictions(params):
        return np.tensordot(weights, softmax(utilities(params), -1), 1)

    np.testing.assert_allclose(mixed.predict(DATA), predictions(mixed.params), atol=5e-4)
    assert_delta_method(mixed.shares(DATA), mixed, lambda params: predictions(params).mean(0), rtol=2e-3)
    panel = np.exp(logit_terms(utilities(mixed.params), MARKET.tiers).reshape(len(z), 60, 4).sum(2))
    assert mixed.score(MARKET.data(person="person")) == pytest.approx(np.log(weights @ panel).sum(), abs=0.1)


def test_a_spread_that_the_data_do_not_show_is_a_boundary():
    market = Market(each=8, seed=1).observe()
    random = {"cost": "negative_lognormal", "time": "normal"}
    fit = jc.fit(FORMULA, market.data(person="person"), "mixed", random=random)
    vanished = fit.bse.index[fit.bse.isna()]
    assert len(vanished)
    assert (fit.params[vanished] < 0.02).all()
    assert f"{vanished[0]} stopped at its boundary" in fit.summary()


def test_tastes_that_explain_everything_have_no_finite_size():
    market = Market(each=8)
    tastes = market.rng.normal(size=(2, 60, 1))[:, market.person]
    frame = market.observe(np.zeros(4), cost=-np.exp(0.6 * tastes[0]), time=tastes[1]).frame()
    data, random = jc.ChoiceData.from_long(frame, person="person"), {"cost": "negative_lognormal", "time": "normal"}
    with pytest.raises(jc.InputError, match="do not bound the size"):
        jc.fit(FORMULA, data, "mixed", random=random, draws=128)
    held = jc.fit(FORMULA, data, "mixed", random=random, draws=128, penalty=1.0)
    tiny = jc.ChoiceData.from_long(frame.assign(time=frame.time * 1e-7), person="person")
    rescaled = jc.fit(FORMULA, tiny, "mixed", random=random, draws=128, penalty=1.0)
    assert rescaled.params["sd:time"] * 1e-7 == pytest.approx(held.params["sd:time"], rel=0.01)


def test_votes_and_rationing_carry_the_estimates_uncertainty(logit):
    shares, votes = logit.shares(DATA), logit.vote(DATA, ["plurality"], draws=256).loc["plurality"]
    np.testing.assert_allclose(votes["score"], shares["estimate"], atol=0.01)
    np.testing.assert_allclose(votes["score_sd"], shares["sd"], rtol=0.2)
    np.testing.assert_allclose(votes[["lower", "upper"]], shares[["lower", "upper"]], atol=0.02)
    assert votes["wins"].idxmax() == shares["estimate"].idxmax()
    rationed = logit.ration(DATA, {"car": 0.1}, draws=16).shares
    assert rationed.loc["car", "share"] == pytest.approx(0.1, abs=1e-4)


def test_new_data_may_offer_fewer_alternatives():
    fit = jc.fit(FORMULA, DATA, "nested", nests={"ground": ["bus", "rail"]}, fixed={"lambda:ground": 0.4})
    pair = jc.ChoiceData.from_long(FRAME[FRAME.alt.isin(["bus", "rail"])])
    expected = softmax(MARKET.utilities(fit.params)[:, [1, 3]] / 0.4, 1)
    pd.testing.assert_frame_equal(fit.predict(pair)[["air", "car"]], 0 * fit.predict(pair)[["air", "car"]])
    np.testing.assert_allclose(fit.predict(pair)[["bus", "rail"]], expected)
