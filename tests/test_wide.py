import json

import numpy as np
import pandas as pd
import pytest
from samples import trips

import jaxchoice as jc
from jaxchoice.frames.sample import Sample

MODES = ["bus", "car", "rail"]
LONG = trips(2, 5).assign(offered=lambda rows: 1 * ((rows.alt != "car") | (rows.chosen == 1) | (rows.case % 2 == 0)))
WIDE = LONG.pivot(index=["case", "year", "income"], columns="alt", values=["cost", "time", "offered"])
WIDE = WIDE.set_axis(WIDE.columns.map("_".join), axis=1).reset_index().assign(chosen=LONG.alt[LONG.chosen == 1].values)
VARYING = {variable: {mode: f"{variable}_{mode}" for mode in reversed(MODES)} for variable in ("cost", "time")}
LAYOUT = {"choice": "chosen", "varying": VARYING, "available": {"car": "offered_car"}, "case": "case", "time": "year"}
NO_CAR_TIME = VARYING | {"time": {"bus": "time_bus", "rail": "time_rail"}}


def sample(frame=WIDE, formula="chosen ~ cost | income | time", ranked=False, **changes):
    return Sample.for_fitting(formula, jc.ChoiceData.from_wide(frame, **LAYOUT | changes), None, ranked, None)


def assert_as_long(got, frame=LONG, formula="chosen ~ cost | income | time", ranked=False):
    want = Sample.for_fitting(formula, jc.ChoiceData.from_long(frame, available="offered"), None, ranked, None)
    assert got.design.names == want.design.names
    np.testing.assert_array_equal(got.design.covariates, want.design.covariates)
    np.testing.assert_array_equal(got.tiers, want.tiers)


def test_a_wide_table_equals_the_long_one():
    assert_as_long(got := sample(WIDE.assign(cost_car=WIDE.cost_car.where(WIDE.offered_car == 1))))
    assert got.data.cases.tolist() == WIDE.case.tolist()
    assert got.data.time.values.tolist() == WIDE.year.tolist()


def test_codes_for_the_choice_and_the_source_that_reads_them_again():
    coded = WIDE.assign(chosen=WIDE.chosen.map({"rail": 1.0, "bus": 2.0, "car": 3.0}))
    assert_as_long(got := sample(coded, alternatives={1: "rail", 2: "bus", 3: "car"}))
    source = json.loads(json.dumps(got.data.source))
    assert source.pop("layout") == "wide"
    assert_as_long(sample(coded.astype(str), **source))


def test_a_variable_of_some_alternatives():
    formula = "chosen ~ cost + on(time, 'bus', 'rail')"
    assert_as_long(sample(formula=formula, varying=NO_CAR_TIME), formula=formula)


def test_person_variables_alone():
    formula = "chosen ~ 0 | income"
    assert_as_long(sample(formula=formula, varying=None), formula=formula)


def test_rankings():
    ranks = LONG.time.groupby(LONG.case).rank().where(LONG.offered == 1)
    frame = WIDE.assign(**{f"rank_{mode}": ranks[LONG.alt == mode].values for mode in MODES})
    varying = VARYING | {"rank": {mode: f"rank_{mode}" for mode in MODES}}
    got = sample(frame, "rank ~ cost", True, choice=None, varying=varying)
    assert_as_long(got, LONG.assign(rank=ranks), "rank ~ cost", True)


def test_without_ids_the_index_names_the_cases():
    assert sample(WIDE[3:], case=None).data.cases.tolist() == list(range(3, 10))
    assert sample(pd.concat([WIDE, WIDE]), case=None).data.cases.tolist() == list(range(20))


def changed(name, value):
    return {"frame": WIDE.assign(**{name: WIDE[name].astype(object).mask(WIDE.case == 904, value)})}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (changed("cost_rail", None), "'cost_rail' is empty for case 904"),
        (changed("time_bus", "slow"), "'time_bus' has 'slow' for case 904"),
        (changed("offered_car", 2), "'offered_car' has 2 for case 904"),
        (changed("chosen", "walk"), "'walk' for case 904.*bus, car, rail"),
        (changed("chosen", ""), "'chosen' is empty for case 904"),
        (changed("case", 903), "903 for row 4.*person"),
        ({"frame": WIDE.assign(chosen="car")}, "chose 'car', which is not available"),
        ({"frame": WIDE.assign(cost=1)}, "'cost' is both"),
        ({"frame": WIDE.rename(columns={"cost_bus": "cost_buss"})}, "did you mean 'cost_buss'"),
        ({"varying": NO_CAR_TIME}, r"no column of 'time'.*'car'.*on\(time"),
        ({"varying": ["cost"]}, "varying must look like"),
        ({"available": {"cars": "offered_car"}}, "did you mean 'car'"),
        ({"available": "offered_car"}, "available must look like"),
        ({"choice": None}, "the choice column"),
        ({"ranked": True}, "ranks for each alternative"),
    ],
)
def test_faults_name_the_users_column_and_case(changes, message):
    with pytest.raises(jc.InputError, match=message):
        sample(**changes)


def test_alternatives_that_nobody_chose_are_not_taken_for_absent():
    coding, few = sample(formula="chosen ~ 0 | income", varying=None).coding, WIDE[WIDE.chosen != "rail"]
    with pytest.raises(jc.InputError, match="only the 2 alternatives that were chosen"):
        coding.design(jc.ChoiceData.from_wide(few, "chosen"))
    assert coding.design(jc.ChoiceData.from_wide(few, "chosen", alternatives=MODES)).available.all()
