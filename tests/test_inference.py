"""Standard errors, constraints, and what the data cannot identify."""

import numpy as np
import pandas as pd
import pytest
from likelihoods import FORMULA, Market, assert_is_maximum, derivatives, logit_terms
from scipy.stats import chi2

import jaxchoice as jc

MARKET = Market().observe()
FRAME = MARKET.frame()
NESTED = {"model": "nested", "nests": {"ground": ["bus", "rail"]}}
CHEAPEST = FRAME.assign(chosen=1 * (FRAME.groupby("case").cost.rank(method="first") == 1))
NO_RAIL = FRAME[~FRAME.case.isin(FRAME.case[(FRAME.alt == "rail") & (FRAME.chosen == 1)])]


def fit(frame=FRAME, formula=FORMULA, roles=None, **options):
    return jc.fit(formula, jc.ChoiceData.from_long(frame, **roles or {}), **options)


def terms(params):
    return logit_terms(MARKET.utilities(params), MARKET.tiers)


def test_sandwiches():
    plain = fit()
    influence = derivatives(terms, plain.params, 1e-4 * plain.bse) @ plain.cov_params().to_numpy()
    np.testing.assert_allclose(fit(robust=True).cov_params(), influence.T @ influence, rtol=1e-5)
    sums = influence.reshape(60, 4, -1).sum(1)
    np.testing.assert_allclose(fit(cluster="person").cov_params(), sums.T @ sums * 60 / 59, rtol=1e-5)
    assert "cluster by person" in fit(roles={"person": "person"}).summary()


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"cluster": "person"}, {"penalty": 2.0}], ids=str)
def test_counts_are_copies(options):
    counted = FRAME.assign(copies=FRAME.case % 4)
    copies = pd.concat(counted[counted.copies > k].assign(case=lambda rows, k=k: rows.case + k / 8) for k in range(3))
    ours, theirs = fit(counted, roles={"counts": "copies"}, **options), fit(copies, **options)
    assert (ours.llf, ours.nobs, ours.bic, ours.llnull) == pytest.approx((theirs.llf, 360, theirs.bic, theirs.llnull))
    np.testing.assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-6)


def test_weights_bring_a_sandwich_and_their_scale_changes_nothing():
    weights = 1 + np.arange(240) % 5
    result = fit(FRAME.assign(weight=1e4 * weights[FRAME.case]), roles={"weights": "weight"})

    def scores(params):
        return derivatives(lambda at: weights / 3 * terms(at), params, 1e-3 * result.bse)

    influence = scores(result.params) @ np.linalg.inv(
        derivatives(lambda at: scores(at).sum(0), result.params, 1e-3 * result.bse)
    )
    assert result.llf == pytest.approx(weights / 3 @ terms(result.params))
    np.testing.assert_allclose(influence.sum(0), 0, atol=1e-5)
    np.testing.assert_allclose(result.bse, np.linalg.norm(influence, axis=0), rtol=1e-4)
    with pytest.raises(jc.InputError, match="wald_test"):
        result.lr_test(fit(formula="chosen ~ cost"))


@pytest.mark.parametrize("fixed", [{"cost": -2.0}, {"Intercept:car": 1.0}, {"income:bus": 0.3, "time": 0}], ids=str)
def test_fixed_coefficients(fixed):
    result, free = fit(fixed=fixed), fit()
    assert result.params[list(fixed)].to_dict() == fixed
    assert result.bse.isna().sum() == len(fixed)
    assert_is_maximum(result, terms)
    ratio, wald = result.lr_test(free), free.wald_test(fixed)
    assert ratio.df == wald.df == len(fixed)
    assert wald.statistic == pytest.approx(ratio.statistic, rel=0.7)
    assert ratio.pvalue == pytest.approx(chi2.sf(2 * (free.llf - result.llf), len(fixed)))


def test_a_fixed_coefficient_may_saturate_the_probabilities():
    result = fit(FRAME.assign(income=FRAME.income + 1e4), fixed={"time": -40.0, "income:car": 0.4})
    shifts = pd.Series({f"Intercept:{mode}": 1e4 * result.params[f"income:{mode}"] for mode in ("bus", "car", "rail")})
    slopes = derivatives(
        lambda at: terms(at).sum(), result.params.add(shifts, fill_value=0), {"cost": 1e-4, "Intercept:bus": 1e-4}
    )
    np.testing.assert_allclose(slopes, 0, atol=1e-5)


def test_cases_without_weight_are_as_if_absent():
    weighted = FRAME.assign(weight=(FRAME.person < 103) * (1 + FRAME.case % 2))
    options = {"formula": "chosen ~ cost | 0", "roles": {"weights": "weight"}, "cluster": "person", "penalty": 1}
    assert fit(weighted, **options).summary() == fit(weighted[weighted.weight > 0], **options).summary()


def test_tests_that_would_mislead_are_refused():
    with pytest.raises(jc.InputError, match="singular"):
        fit(FRAME.assign(group=FRAME.case % 3), cluster="group").wald_test(["cost", "time", "income:car"])
    with pytest.raises(jc.InputError, match="different data"):
        fit().lr_test(fit(CHEAPEST, "chosen ~ time"))
    with pytest.raises(jc.InputError, match="because of cost:income"):
        fit(formula="chosen ~ cost + time + cost:income").willingness_to_pay("cost")


def test_summary_figures():
    result = fit()
    assert (result.aic, result.bic) == pytest.approx((16 - 2 * result.llf, 8 * np.log(240) - 2 * result.llf))
    assert result.prsquared == pytest.approx(1 + result.llf / np.log(MARKET.offered.sum(1)).sum())
    assert result.wald_test(["income:rail"]).pvalue == pytest.approx(result.pvalues["income:rail"])
    assert f"AIC {result.aic:.1f}" in result.summary()


def test_a_start_changes_the_way_but_not_the_end():
    near, far = fit(**NESTED), fit(**NESTED, start={"cost": 2.0, "Intercept:car": -3.0, "lambda:ground": 0.1})
    np.testing.assert_allclose(far.params, near.params, atol=1e-4)


def test_the_penalty_is_worth_so_many_cases():
    result = fit(penalty=5.0)

    def penalized(params):
        utilities = np.ma.masked_invalid(MARKET.utilities(params))
        return terms(params) - 5 / 2 * utilities.var(1).mean() / 240

    assert result.llf == pytest.approx(terms(result.params).sum())
    np.testing.assert_allclose(
        derivatives(lambda at: penalized(at).sum(), result.params, 1e-4 * result.bse), 0, atol=1e-4
    )


@pytest.mark.parametrize(
    ("frame", "formula", "words"),
    [
        (CHEAPEST, FORMULA, r"perfectly by cost \(separation"),
        (NO_RAIL, FORMULA, "'rail' is never chosen"),
        (NO_RAIL.replace("rail", "aaa"), FORMULA, "'aaa' is never chosen"),
        (FRAME.assign(gift=FRAME.chosen * (FRAME.case < 3)), "chosen ~ cost + gift | income", r"by gift \(separation"),
    ],
    ids=["complete", "never chosen", "base never chosen", "three cases"],
)
def test_separation_is_named_and_a_penalty_mends_it(frame, formula, words):
    with pytest.raises(jc.InputError, match=f"{words}.*penalty"):
        fit(frame, formula)
    assert np.isfinite(fit(frame, formula, penalty=1.0).bse).all()


def test_an_outlier_is_not_separation():
    row = FRAME.index[FRAME.chosen == 0][0]
    result = fit(FRAME.assign(cost=FRAME.cost.mask(FRAME.index == row, 1e7)))
    np.testing.assert_allclose(result.params, fit(FRAME.drop(row)).params, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"formula": "chosen ~ cost + income"}, "income: it is the same for all alternatives"),
        ({"formula": "chosen ~ cost + time + I(time / 60)"}, r"drop a term: time, I\(time / 60\)$"),
        ({"formula": "chosen ~ cost | I(0 * income + 0.3)"}, "constants already hold it"),
        (
            {"formula": "chosen ~ 1", **NESTED, "frame": FRAME[FRAME.groupby("case").alt.transform("size") == 4]},
            "identify lambda:ground",
        ),
        (
            {"formula": "rank ~ cost", "ranked": True, **NESTED, "frame": Market().observe(levels=range(4)).frame()},
            "no product",
        ),
        ({"model": "logti"}, "did you mean 'logit'"),
        ({"nests": {"a": ["bus"]}}, "no option of model 'logit'"),
        ({"model": "nested"}, "needs a list for each nest"),
        ({"model": "nested", "nests": {"a": ["bus", "rial"]}}, "did you mean 'rail'"),
        ({"model": "nested", "nests": {"a": ["bus", "rail"], "b": ["bus", "car"]}}, "'bus' is in 2 nests"),
        ({"model": "nested", "nests": {"a": ["bus", "rail", "air", "car"]}}, "every alternative"),
        ({**NESTED, "fixed": {"lambda:ground": 1.2}}, "from 0.01 to 1, not 1.2"),
        ({"model": "mixed"}, "vary between people"),
        ({"model": "mixed", "random": {"cots": "normal"}}, "did you mean 'cost'"),
        ({"model": "mixed", "random": {"cost": "n"}}, "no distribution 'n'"),
        ({"model": "mixed", "random": {"cost": "lognormal"}}, "make it 'negative_lognormal'"),
        (
            {"model": "mixed", "random": {"cost": "normal"}, "roles": {"person": "person"}, "cluster": "case"},
            "person 100 has more",
        ),
        ({"model": "probit", "method": "ep", "robust": True}, "belongs to maximum likelihood"),
        ({"fixed": {"cots": 1}}, "did you mean 'cost'"),
        ({"start": {"cost": np.nan}}, "not a finite number"),
        ({"penalty": -1}, "from 0 up"),
        ({"cluster": "cost"}, "'cost' differs between the rows of case 0"),
        ({"cluster": "one", "frame": FRAME.assign(one=1)}, "only one cluster"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(jc.InputError, match=words):
        fit(**options)
