"""Clusters, the test of drift, and updates. Two alternatives and shared shapes keep compilation short."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import jaxchoice as jc
from jaxchoice.dynamic.clusters import Cells
from jaxchoice.dynamic.constancy import drift_evidence
from jaxchoice.numerics.gaussian import Information

PERIODS, SIZE = 8, 64
PERIOD, PLACE = np.divmod(np.arange(PERIODS * SIZE), SIZE)
HOUSEHOLDS = {
    "one period": 100 * PERIOD + PLACE // 8,
    "a few": 100 * (PLACE // 4) + (PERIOD + PLACE // 4) // 3,
    "all": PLACE // 2,
}
AMOUNTS = {"weights": "weight", "counts": "copies"}


def survey(household, seed=0, rise=0.0):
    """Households keep 70% of the errors' variance. The taste for the car rises by `rise`."""
    rng, household = np.random.default_rng(seed), np.unique(household, return_inverse=True)[1]
    cost, lasting, passing = rng.normal(size=(3, len(PERIOD)))
    lead = rise * (PERIOD / (PERIODS - 1) - 0.5) - cost + np.sqrt(1.4) * lasting[household] + np.sqrt(0.6) * passing
    cases = pd.DataFrame({"wave": PERIOD, "household": household, "weight": rng.uniform(1, 9, len(PERIOD))})
    cases = cases.assign(copies=1 + (PLACE % 3 == 0)).rename_axis("case").reset_index()
    return pd.concat(
        [cases.assign(alt="bus", cost=0, chosen=lead < 0), cases.assign(alt="car", cost=cost, chosen=lead > 0)]
    )


def read(frame, **columns):
    return jc.ChoiceData.from_long(frame, time="wave", **columns)


def fitted(frame, cluster=None, **columns):
    return jc.fit("chosen ~ cost", read(frame, **columns), model="dynamic_probit", cluster=cluster)


def p_value(fit, term="all terms"):
    return fit.drift_test.loc[term, "p_value"]


@pytest.mark.parametrize("design", HOUSEHOLDS)
def test_households_are_not_taken_for_drift_and_bands_cover(design):
    fits = [fitted(survey(HOUSEHOLDS[design], seed), "household") for seed in range(12)]
    assert sum(p_value(fit) < 0.05 for fit in fits) <= 2
    for kind in ("smoothed", "filtered"):
        constants = pd.concat([fit.paths(kind).xs("Intercept:car", level=1) for fit in fits])
        assert 0.5 < np.sqrt(np.mean((constants["mean"] / constants["sd"]) ** 2)) < 1.25


@pytest.mark.parametrize("design", HOUSEHOLDS)
def test_real_drift_is_found(design):
    fit = fitted(survey(HOUSEHOLDS[design], rise=3), person="household")
    assert p_value(fit) < 0.01
    assert p_value(fit, "Intercept") < 0.01 < p_value(fit, "cost")
    assert np.ptp(fit.paths()["mean"].unstack()["Intercept:car"]) == pytest.approx(3, abs=1)
    assert all(words in fit.summary() for words in ("clusters by household", "strong"))


def test_without_clusters_households_look_like_drift():
    frames = [survey(HOUSEHOLDS["one period"], seed) for seed in range(12)]
    naive, careful = ([fitted(frame, cluster) for frame in frames] for cluster in (None, "household"))
    assert sum(p_value(fit) < 0.05 for fit in naive) >= 5
    assert np.median([a.drift.iloc[0] / b.drift.iloc[0] for a, b in zip(naive, careful, strict=True)]) > 2
    assert "can look like drift" in naive[0].summary()


@pytest.mark.parametrize("design", HOUSEHOLDS)
def test_constant_coefficients_get_the_textbook_sandwich(design):
    frame = survey(HOUSEHOLDS[design])
    data, cars = read(frame, **AMOUNTS), frame[frame.alt == "car"]
    fit = jc.fit("chosen ~ cost", data, model="dynamic_probit", cluster="household", constant=["Intercept", "cost"])
    signed = np.column_stack([np.ones(len(cars)), cars.cost]) * np.where(cars.chosen, 1, -1)[:, None] / np.sqrt(2)
    margin, weight = signed @ fit.params.to_numpy(), (cars.weight * cars.copies).to_numpy()
    ratio = norm.pdf(margin) / norm.cdf(margin)
    bread = np.linalg.inv(signed.T * weight * ratio * (ratio + margin) @ signed)
    scores = pd.DataFrame(signed * (weight * ratio)[:, None]).groupby(cars.household).sum().to_numpy()
    assert fit.bse.iloc[0] == pytest.approx(np.linalg.norm(scores @ bread[0]), rel=0.15)
    assert fit.drift_test.empty


def test_copies_by_one_person_add_nothing():
    frame = survey(np.arange(len(PERIOD)), rise=2).assign(copies=20, weight=3)
    once, copied = fitted(frame, person="case"), fitted(frame, person="case", **AMOUNTS)
    np.testing.assert_array_equal(once.paths(), fitted(frame).paths())
    np.testing.assert_allclose(copied.paths()["mean"], once.paths()["mean"], atol=0.06)
    np.testing.assert_allclose(copied.paths()["sd"], once.paths()["sd"], rtol=0.15)


def test_clusters_that_cannot_be_honoured():
    frame = survey(HOUSEHOLDS["all"]).assign(town="Ely")
    with pytest.raises(jc.InputError, match="'town' has one value"):
        fitted(frame, "town")
    with pytest.raises(jc.InputError, match="only the EP filter can allow for repeated"):
        jc.fit("chosen ~ cost", read(frame, person="household"), model="dynamic_probit", filter="adf")


@pytest.mark.parametrize("design", [None, *HOUSEHOLDS])
def test_p_values_are_uniform_for_gaussian_scores(design):
    rng, ones, p_values = np.random.default_rng(0), np.ones(len(PERIOD)), []
    household = np.unique(HOUSEHOLDS.get(design, np.arange(len(PERIOD))), return_inverse=True)[1]
    cells, times = Cells.of(household, PERIOD, ones, ones), np.arange(PERIODS) ** 2
    for lasting, passing in rng.normal(size=(400, 2, len(PERIOD), 2)):
        values = 0.8 * lasting[household] + 0.6 * passing
        sites = Information(np.tile(SIZE * np.eye(2), (PERIODS, 1, 1)), values.reshape(PERIODS, SIZE, 2).sum(1))
        scores = design and (cells, values - values.mean(0))
        p_values.append(drift_evidence(sites, times, 100 * np.eye(2), [np.eye(2)], scores)[0].p_value)
    assert 0.025 <= np.mean(np.array(p_values) < 0.05) <= 0.08
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.05)


# The fit ends part of the way through wave 7, and the rest is the series to split.
EARLIER = survey(HOUSEHOLDS["a few"], rise=2)
LATER = survey(HOUSEHOLDS["a few"], seed=1).query("case < 120")
LATER = LATER.assign(wave=np.array([7, 8, 9.5, 12])[np.digitize(LATER.case, [20, 60, 70])], case=LATER.case + 1000)
COLUMNS = {"plain": {}, "amounts and clusters": AMOUNTS | {"person": "household"}}


@pytest.fixture(scope="module", params=COLUMNS)
def online(request):
    columns = COLUMNS[request.param]
    fit = fitted(EARLIER, **columns)
    return fit, fit.update(read(LATER, **columns)), columns


@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1001, 1119), min_size=1, max_size=4))
def test_any_split_into_updates_gives_the_same_fit(online, tmp_path_factory, cuts):
    (fit, whole, columns), path = online, tmp_path_factory.mktemp("updates") / "fit"
    for _, part in LATER.groupby(np.digitize(LATER.case, sorted(cuts))):
        fit.save(path)
        fit = jc.load(path).update(read(part, **columns))
    for kind in ("filtered", "smoothed"):
        pd.testing.assert_frame_equal(fit.paths(kind), whole.paths(kind), atol=1e-9, rtol=0)
    assert (fit.nobs, fit.llf) == (whole.nobs, pytest.approx(whole.llf, abs=1e-8))
    assert fit.summary() == whole.summary()


def test_an_update_is_the_filter_of_all_the_data():
    frame = pd.concat([EARLIER, LATER.query("wave != 9.5")])
    cars = frame[frame.alt == "car"]
    fit = fitted(frame[frame.case < 1000], **AMOUNTS)
    updated = fit.update(read(frame[frame.case >= 1000], **AMOUNTS))
    covariates = np.zeros((len(cars), 2, 2))
    covariates[:, 1] = np.column_stack([np.ones(len(cars)), cars.cost]) @ fit.to_user
    times, period = np.unique(cars.wave, return_inverse=True)
    amounts = {name: cars[column] for name, column in AMOUNTS.items()}
    observations = jc.Observations.from_choices(covariates, 1 * cars.chosen, period=period, **amounts)
    steps = np.diff(times, prepend=0)[:, None, None] * fit.walk.drift_rate
    want = jc.filter(jc.DynamicProbit(np.zeros(2), fit.walk.initial_cov, np.eye(2), steps, np.eye(2)), observations)
    np.testing.assert_allclose(updated.paths("filtered")["mean"].unstack(), want.mean @ fit.to_user.T, atol=1e-9)
    np.testing.assert_allclose(updated.filter_report()["log_predictive"], want.log_predictive, atol=1e-8)
    gained = float(want.log_likelihood) - fit.filter_report()["log_predictive"].sum()
    assert updated.llf == pytest.approx(fit.llf + gained)


def test_a_small_period_keeps_the_scale_of_the_weights():
    fit, case = fitted(EARLIER, **AMOUNTS), LATER[LATER.case == 1100]
    light, heavy = (fit.update(read(case.assign(weight=weight), **AMOUNTS)) for weight in (1, 8))
    ratio = heavy.filter_report().log_predictive[12] / light.filter_report().log_predictive[12]
    # Rescaled alone, either weight would be 1. Copies of a case predict each other, so the ratio is under 8.
    assert 4 < ratio < 8


def test_the_person_column_may_have_another_name(online):
    fit, updated, columns = online
    renamed = LATER.rename(columns={"household": "home"})
    assert fit.update(read(renamed, **columns | ({"person": "home"} if columns else {}))).summary() == updated.summary()


def test_wide_data_without_ids_cannot_add_to_a_period():
    wide = LATER.pivot(index=["case", "wave"], columns="alt", values=["cost", "chosen"])
    wide = wide["cost"].assign(chosen=np.where(wide["chosen"]["car"], "car", "bus")).reset_index()
    data = jc.ChoiceData.from_wide(wide, "chosen", {"cost": {"bus": "bus", "car": "car"}}, time="wave")
    with pytest.raises(jc.InputError, match="without a case column"):
        fitted(EARLIER).update(data)


def test_an_updated_fit_does_all_that_a_fit_does(online):
    fit, updated, columns = online
    assert updated.strengths().index.get_level_values("time").unique().tolist() == [*range(9), 9.5, 12]
    pd.testing.assert_series_equal(updated.drift, fit.drift)
    assert updated.nobs - fit.nobs == (LATER.copies.sum() if columns else len(LATER)) / 2
    assert f"the first {fit.nobs} cases, to 7" in updated.summary()
    assert len(fit.periods.times) == 8
    again = read(LATER[LATER.wave == 12].assign(wave=13))
    assert updated.next_ranks().loc["car", 1] == pytest.approx(updated.predict(again)["car"].mean(), abs=0.03)
    with pytest.raises(jc.InputError, match="keeps only the last period's"):
        updated.check()


@pytest.mark.parametrize(
    ("frame", "columns", "words"),
    [
        (LATER.assign(wave=LATER.wave - 1), {}, "case 1000 has the time 6.0, before the fit's last period, 7"),
        (EARLIER[EARLIER.case == 500].astype({"case": str}), {}, "7, already has case '500'"),
        (EARLIER[EARLIER.case == 500].assign(case="500.0"), {}, "7, already has case '500.0'"),
        (LATER.replace("bus", "tram"), {}, "'tram'.*cannot add an alternative"),
        (LATER, {"weights": "weight"}, "the later data have sampling weights, but the fit has none"),
        (LATER.assign(wave="2020-01"), {}, "times are numbers, but these are dates"),
        (LATER.drop(columns="chosen"), {}, "no column 'chosen'"),
    ],
)
def test_refused_updates(frame, columns, words):
    with pytest.raises(jc.InputError, match=words):
        fitted(EARLIER).update(read(frame, **columns))


def test_one_period_has_no_drift_to_test_or_carry_on():
    frame = EARLIER.assign(wave=7)
    fit = fitted(frame)
    assert fit.predict(read(frame))["car"].mean() == pytest.approx(frame.query("alt == 'car'").chosen.mean(), abs=5e-3)
    assert "no drift can be learned" in fit.summary()
    assert fit.drift_test.empty
    with pytest.raises(jc.InputError, match="only one period"):
        fit.update(read(LATER))


def test_a_timestamp_is_no_period():
    case = np.arange(2 * 20_001) // 2
    frame = pd.DataFrame({"case": case, "alt": ["a", "b"] * 20_001, "chosen": [0, 1] * 20_001, "cost": case % 7})
    with pytest.raises(jc.InputError, match=r"'wave' gives 20,001 periods.*timestamp.*round the times"):
        fitted(frame.assign(wave=pd.to_datetime(case, unit="s")))
