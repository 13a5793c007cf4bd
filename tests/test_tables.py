"""The dynamic probit through tables."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from samples import trips
from scipy.stats import norm

import jaxchoice as jc

TRIPS, FORMULA = trips(), "chosen ~ cost + time | income"


def read(frame):
    return jc.ChoiceData.from_long(frame, time="year")


def fitted(frame, formula=FORMULA, **options):
    return jc.fit(formula, read(frame), model="dynamic_probit", **options)


@pytest.fixture(scope="module")
def fit():
    # Tables are float64 whatever the caller's setting.
    with jax.enable_x64(False):
        return fitted(TRIPS)


def test_a_known_drift_is_recovered(fit):
    means = fit.paths()["mean"].unstack()
    assert means.index.tolist() == list(range(2000, 2006))
    assert means.columns.tolist() == ["Intercept:car", "Intercept:rail", "cost", "time", "income:car", "income:rail"]
    np.testing.assert_allclose(means["cost"] / means["time"], np.linspace(0.5, 2, 6), atol=0.4)
    assert fit.drift["cost"] > 2 * fit.drift["time"]
    np.testing.assert_array_equal(fit.params, means.loc[2005])
    assert fit.params.dtype == np.float64
    assert all(text in fit.summary() for text in ("360 cases", "income:rail", f"{fit.llf:.2f}"))


def test_filtered_paths_know_less_until_the_end(fit):
    filtered, smoothed = fit.paths("filtered"), fit.paths()
    assert (filtered.loc[2000, "sd"] > smoothed.loc[2000, "sd"]).all()
    np.testing.assert_allclose(filtered.loc[2005], smoothed.loc[2005], atol=0.03)


def test_a_saved_fit_is_the_same_fit(fit, tmp_path):
    fit.save(tmp_path / "fit")
    loaded, data = jc.load(tmp_path / "fit"), read(TRIPS)
    for result in (
        lambda each: each.predict(data),
        lambda each: each.paths(),
        lambda each: each.paths("filtered"),
        lambda each: each.strengths(),
        lambda each: each.filter_report(),
        lambda each: each.drift_test,
    ):
        pd.testing.assert_frame_equal(result(loaded), result(fit), check_exact=True)
    assert (loaded.summary(), loaded.source) == (fit.summary(), fit.source)
    assert len(loaded.last.cases) == 60


def test_reported_coefficients_reproduce_the_predictions():
    """Without the uncertainty, the paths and the covariance are the whole model."""
    frame = TRIPS.assign(income=50 + 10 * TRIPS.income)
    result = fitted(frame, base="car")
    result = replace(result, smoothed=result.smoothed._replace(cov=0 * result.smoothed.cov))
    rows, beta = frame[frame.case == 1000], result.paths().loc[2001, "mean"]
    own = [beta.get(f"Intercept:{alt}", 0) + beta.get(f"income:{alt}", 0) * rows.income.iloc[0] for alt in rows.alt]
    model = jc.Probit(own + beta["cost"] * rows.cost + beta["time"] * rows.time, result.error_cov)
    np.testing.assert_allclose(result.predict(read(rows)).loc[1000], model.choice_probabilities(), atol=1e-9)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        pytest.param(TRIPS, {"base": "rail"}, id="base"),
        pytest.param(TRIPS.sample(frac=1, random_state=0), {}, id="row order"),
        pytest.param(
            TRIPS.assign(cost=1e6 * TRIPS.cost + 5, income=1e7 + 1e3 * TRIPS.income), {}, id="units and origins"
        ),
        pytest.param(TRIPS.assign(year=7.5 * TRIPS.year), {}, id="unit of time"),
        pytest.param(TRIPS.assign(year=TRIPS.year.map(lambda year: f"2020-{year - 1999:02}")), {}, id="months"),
        pytest.param(
            TRIPS.assign(year=pd.Timestamp("2020-02-20") + pd.to_timedelta(TRIPS.year % 10, "W")), {}, id="dates"
        ),
        pytest.param(TRIPS.astype(str), {}, id="text"),
    ],
)
def test_predictions_are_invariant(fit, frame, options):
    other = fitted(frame, **options)
    predicted = other.predict(read(frame)).rename(index=int).sort_index()
    np.testing.assert_allclose(predicted, fit.predict(read(TRIPS)), atol=1e-7)
    assert other.llf == pytest.approx(fit.llf, abs=1e-6)


def test_names_of_alternatives_do_not_matter(fit):
    renamed = TRIPS.assign(alt=TRIPS.alt.replace("bus", "tram"))
    predicted = fitted(renamed).predict(read(renamed))[["tram", "car", "rail"]]
    np.testing.assert_allclose(predicted, fit.predict(read(TRIPS)), atol=2e-3)


def test_a_ranking_with_one_winner_is_a_choice(fit):
    assert fitted(TRIPS.assign(chosen=9 - 7.5 * TRIPS.chosen), ranked=True).llf == pytest.approx(fit.llf)


@pytest.mark.parametrize("constant", [["time"], ["Intercept"], ["income:car", "cost"]])
def test_held_coefficients_stand_still(constant):
    result = fitted(TRIPS.assign(income=3 + TRIPS.income), constant=constant)
    movement = result.paths()["mean"].unstack().std()
    held = movement.index.str.startswith(tuple(constant))
    assert (movement[held] < 1e-10).all()
    assert (movement[~held] > 1e-4).all()
    np.testing.assert_array_equal(result.drift == 0, held)


def test_longer_gaps_allow_more_drift():
    result = fitted(TRIPS.assign(year=TRIPS.year.where(TRIPS.year < 2003, TRIPS.year + 100)))
    steps = result.paths()["mean"].unstack()["cost"].diff().abs()
    assert steps[2103] > 3 * steps.drop(2103).max()


def test_times_between_before_and_after(fit):
    def favourite(year):
        case = pd.DataFrame({"case": 0, "alt": ["bus", "car"], "cost": [0, 1], "time": 0, "income": 0, "year": year})
        return fit.predict(read(case)).loc[0, "bus"]

    assert favourite(2001) < favourite(2001.5) < favourite(2002)
    assert favourite(2002 - 1e-9) == pytest.approx(favourite(2002))
    assert favourite(2005) > favourite(2010) > favourite(2500) > 0.5
    assert favourite(2000) > favourite(1900) > 0.5


def test_ranks_and_scores_of_uneven_choice_sets(fit):
    new = read(TRIPS.drop(columns="chosen").iloc[[0, 1, 2, 3, 5, 7]])
    ranks, chances = fit.rank_probabilities(new), fit.predict(new)
    np.testing.assert_allclose(ranks[1].unstack(), chances, atol=1e-12)
    np.testing.assert_allclose(ranks.loc[901].sum(axis=1), [1, 0, 1])
    np.testing.assert_allclose(ranks.loc[902], [[0, 0, 0], [1, 0, 0], [0, 0, 0]])
    np.testing.assert_allclose(fit.expected_borda(new).loc[900], ranks.loc[900] @ [3, 2, 1])
    np.testing.assert_allclose(fit.expected_borda(new, m=1), chances, atol=1e-12)


def test_next_ranks_average_the_last_cases(fit):
    later = read(TRIPS[TRIPS.year == 2005].assign(year=2006))
    np.testing.assert_allclose(fit.next_ranks(), fit.rank_probabilities(later).groupby("alt").mean())


def test_strengths_are_free_of_the_base(fit):
    np.testing.assert_allclose(fitted(TRIPS, base="car").strengths(), fit.strengths(), atol=1e-8)


def test_new_data_must_match_the_fit(fit):
    with pytest.raises(ValueError, match="no fitted alternative 'taxi'"):
        fit.predict(read(TRIPS.replace("car", "taxi")))
    with pytest.raises(ValueError, match="times are numbers, but these are dates"):
        fit.predict(read(TRIPS.assign(year="2020-01-01")))


def test_codes_for_no_service_do_not_shrink_a_coefficient():
    hopeless = (TRIPS.time > 1.8) & (TRIPS.chosen == 0)
    coded, dropped = fitted(TRIPS.assign(time=TRIPS.time.mask(hopeless, 99999))), fitted(TRIPS[~hopeless])
    np.testing.assert_allclose(coded.paths(), dropped.paths(), atol=0.05)


def test_separation_is_pointed_out(fit):
    assert "prior sets" not in fit.summary()
    never_rail = TRIPS.assign(
        chosen=TRIPS.assign(pull=TRIPS.chosen - 2 * (TRIPS.alt == "rail")).groupby("case").pull.rank("first") == 3
    )
    assert "prior sets much of the size of Intercept" in fitted(never_rail).summary()


def test_voters_share_the_uncertainty_of_the_coefficients(fit):
    # The constants are set against each other, so that only the uncertain coefficients decide.
    lead = (fit.params["Intercept:car"] + 0.05) / -fit.params["cost"]
    ballot = pd.DataFrame({"case": 0, "alt": ["bus", "car"], "cost": [0, lead], "time": 0, "income": 0, "year": 2005})
    gap = np.array([1, 0, lead, 0, 0, 0]) @ fit.to_user
    chance = norm.cdf(0.05 / np.sqrt(gap @ fit.smoothed.cov[-1] @ gap))
    large, small = fit.vote(read(ballot)), fit.vote(read(ballot), "plurality", voters=1)
    assert 0.55 < chance < 0.7
    np.testing.assert_allclose(large["wins"].unstack()["bus"], chance, atol=0.05)
    np.testing.assert_allclose(small["wins"], fit.predict(read(ballot)).loc[0, ["bus", "car"]], atol=0.02)


def test_rationing_a_population_with_its_own_choice_sets(fit):
    people = TRIPS[TRIPS.year == 2005]
    people = people[(people.alt != "bus") | (people.case % 2 == 0)]
    result = fit.ration(read(people), {"rail": 0})
    np.testing.assert_allclose(result.shares["demand"], fit.predict(read(people)).mean(), atol=5e-3)
    np.testing.assert_allclose(
        result.shares["share"], fit.predict(read(people[people.alt != "rail"])).mean(), atol=5e-3
    )
    np.testing.assert_allclose(result.ranks.sum(axis=1), result.shares["share"], atol=1e-6)
    assert fit.ration(read(people), {"rail": 0, "car": 0}).unserved == pytest.approx(0.5)
    with pytest.raises(ValueError, match="6 different times"):
        fit.vote(read(TRIPS))
