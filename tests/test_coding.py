import numpy as np
import pandas as pd
import pytest
from samples import trips

import jaxchoice as jc
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.formula import Formula
from jaxchoice.frames.scaling import standardize

TRIPS = trips(2, 20)
TRIPS = TRIPS.assign(colour=np.random.default_rng(0).choice(["red", "green", "blue"], len(TRIPS)), zone=TRIPS.case % 3)


def coded(formula, frame=TRIPS, base=None, **columns):
    data = jc.ChoiceData.from_long(frame, **columns)
    coding = Coding.fitted_to(Formula.parse(f"chosen ~ {formula}"), data, base)
    return coding, coding.design(data)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("1", "Intercept:car Intercept:rail"),
        ("0 | income", "Intercept:car Intercept:rail income:car income:rail"),
        ("cost * time | 0", "cost time cost:time"),
        ("0 | 0 | time", "time:bus time:car time:rail"),
        ("colour | 0", "colour[green] colour[red]"),
        ("cost:C(year) | 0", "cost:C(year)[2000] cost:C(year)[2001]"),
        ("cost + cost:C(year) | 0", "cost cost:C(year)[2001]"),
        ("0 | C(year)", "Intercept:car Intercept:rail C(year)[2001]:car C(year)[2001]:rail"),
        ("0 | 0 + C(year)", "C(year)[2000]:car C(year)[2000]:rail C(year)[2001]:car C(year)[2001]:rail"),
    ],
)
def test_names(formula, names):
    assert coded(formula)[1].names == names.split()


def test_values():
    frame = pd.DataFrame({"case": 7, "alt": ["c", "a", "b"], "the fare": [3, 1, 2], "age": 40, "wait": [5, None, 6]})
    _, design = coded("I(-`the fare` ** 2 / 2) + on(wait, 'b', 'c') | I(age >= 40) | on(log(wait), c)", frame, base="b")
    want = [[1, 0, -0.5, 0, 1, 0, 0], [0, 0, -2, 6, 0, 0, 0], [0, 1, -4.5, 5, 0, 1, np.log(5)]]
    np.testing.assert_allclose(design.covariates[0], want)


def test_an_unavailable_row_is_a_missing_one():
    gone = TRIPS.index % 7 == 0
    marked = coded("cost + colour", TRIPS.assign(cost=TRIPS.cost.mask(gone), offered=~gone), available="offered")[1]
    np.testing.assert_array_equal(marked.covariates, coded("cost + colour", TRIPS[~gone])[1].covariates)


def test_new_data_keep_the_fitted_levels():
    coding, design = coded("colour")
    some = TRIPS[TRIPS.colour != "blue"]
    new = coding.design(jc.ChoiceData.from_long(some))
    np.testing.assert_array_equal(new.covariates[new.available], design.covariates.reshape(len(TRIPS), -1)[some.index])
    with pytest.raises(ValueError, match="'colour' has 'pink'"):
        coding.design(jc.ChoiceData.from_long(TRIPS.replace("red", "pink")))


def test_the_prior_does_not_depend_on_reference_levels_or_origins():
    def prior_of_utility_gaps(frame):
        _, design = coded("colour | C(zone) | time", frame)
        scaling = standardize(design, np.ones(len(design.available)))
        standard = design.covariates @ (np.eye(len(design.names)) - scaling.centring) @ scaling.whitening
        gaps = np.diff(standard, axis=1).reshape(-1, len(design.names))
        return gaps @ gaps.T

    recoded = TRIPS.replace("blue", "teal").assign(zone=-TRIPS.zone, time=60 * TRIPS.time + 1000)
    np.testing.assert_allclose(prior_of_utility_gaps(recoded), prior_of_utility_gaps(TRIPS), atol=1e-8)


def test_no_is_a_level_among_other_words():
    frame = TRIPS.replace({"red": "NO", "green": "SE", "blue": "DK"})
    assert coded("colour | 0", frame)[1].names == ["colour[NO]", "colour[SE]"]
