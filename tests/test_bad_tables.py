"""Each fault in a table or a formula gets one error that names its cause and its place."""

import numpy as np
import pandas as pd
import pytest
from samples import trips

import jaxchoice as jc

TRIPS = trips(3, 10).assign(offered=1, copies=1)
CASE = TRIPS.case == 907
PICKED, SPARE = CASE & (TRIPS.chosen == 1), TRIPS.index == TRIPS.index[CASE & (TRIPS.chosen == 0)][0]


def changed(name, where, value):
    return TRIPS.assign(**{name: TRIPS[name].astype(object).mask(where, value)})


def assert_refused(words, frame=TRIPS, formula="chosen ~ cost + time", **options):
    with pytest.raises(jc.InputError) as caught:
        data = jc.ChoiceData.from_long(frame, time="year", available="offered", counts="copies")
        jc.fit(formula, data, **{"model": "dynamic_probit"} | options)
    assert all(word in str(caught.value) for word in words), caught.value


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (TRIPS.rename(columns={"cost": "costs"}), ["'cost'", "did you mean 'costs'"]),
        (TRIPS.drop(columns="alt"), ["no column 'alt'"]),
        (TRIPS.assign(cost=TRIPS.cost.mask(SPARE)), ["'cost' is empty", "case 907"]),
        (changed("cost", SPARE, " "), ["'cost' is empty", "case 907"]),
        (changed("cost", SPARE, "free"), ["'cost'", "'free'", "case 907"]),
        (changed("cost", SPARE, np.inf), ["'cost'", "case 907"]),
        (TRIPS.assign(cost=TRIPS.cost.map("{:.2f}".format).str.replace(".", ",")), ["'cost'", "--decimal"]),
        (changed("case", TRIPS.index == 4, None), ["'case' is empty", "row 4"]),
        (changed("chosen", PICKED, 0), ["case 907", "no choice"]),
        (changed("chosen", SPARE, 1), ["case 907", "2 choices"]),
        (changed("chosen", SPARE, 2), ["case 907", "ranked"]),
        (changed("offered", PICKED, 0), ["case 907", "not available"]),
        (changed("offered", CASE, 0), ["case 907", "no alternative"]),
        (changed("year", SPARE, 1999), ["'year' differs", "case 907"]),
        (changed("year", CASE, "later"), ["'year'", "'later'"]),
        (changed("copies", CASE, 0.5), ["case 907", "whole"]),
        (changed("alt", CASE & (TRIPS.alt == "car"), "Car"), ["'car'", "'Car'", "case 907"]),
        (pd.concat([TRIPS, TRIPS[SPARE]]), ["more than one row", "case 907"]),
        (pd.concat([TRIPS, TRIPS.cost], axis=1), ["2 columns", "'cost'"]),
        (TRIPS.assign(cost=np.where(CASE, "NA", TRIPS.alt)), ["'NA'", "case 907", "C(cost)"]),
        (changed("alt", SPARE, "#REF!"), ["'#REF!'", "case 907", "spreadsheet"]),
        (TRIPS.assign(case=np.where(SPARE, "T", "t") + TRIPS.case.astype(str)), ["'T907'", "'t907'"]),
        (TRIPS[:0], ["no rows"]),
        (TRIPS[TRIPS.chosen == 1], ["prefers no alternative"]),
    ],
)
def test_faulty_tables(frame, words):
    assert_refused(words, frame)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("chosen ~ cost + time + I(time / 60)", ["apart", "time, I(time / 60)"]),
        ("chosen ~ cost + income", ["income", "second part"]),
        ("chosen ~ 1 | cost", ["'cost' differs", "case 900"]),
        ("chosen ~ 1 | copies", ["copies", "constants"]),
        ("chosen ~ log(cost)", ["log(cost)", "case 900"]),
        ("chosen ~ I(log(cost) > 0)", ["not a finite number"]),
        ("chosen ~ cost^2", ["I(x ** 2)"]),
        ("chosen ~ cost/time", ["I(a / b)"]),
        ("chosen ~ cost - 1", ["| 0"]),
        ("chosen ~ 0 + cost | income", ["| 0"]),
        ("chosen ~ cost +", ["cannot be read"]),
        ("cost + time", ["left of ~"]),
        ("chosen ~ a | b | c | d", ["4 parts"]),
        ("chosen ~ 0 | 0", ["no coefficient"]),
        ("chosen ~ chosen", ["itself"]),
        ("chosen ~ on(cost, 'boat')", ["no alternative 'boat'"]),
    ],
)
def test_faulty_formulas(formula, words):
    assert_refused(words, formula=formula)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base": "Bus"}, ["did you mean 'bus'"]),
        ({"constant": ["cots"]}, ["did you mean 'cost'"]),
        ({"model": "dynamic"}, ["dynamic_probit"]),
        ({"filter": "particle"}, ["did you mean 'particles'"]),
        ({"ranked": True}, ["ranks start at 1"]),
    ],
)
def test_faulty_options(options, words):
    assert_refused(words, **options)


@pytest.mark.parametrize(
    "term",
    [
        "open(%r, 'w')",
        "I(open(%r, 'w'))",
        "{open(%r, 'w')}",
        "log(cost.to_csv(%r))",
        "I((lambda: open(%r, 'w'))())",
        "C(open(%r, 'w'))",
    ],
)
def test_a_formula_runs_no_code(term, tmp_path):
    assert_refused([], formula=f"chosen ~ {term % str(tmp_path / 'made')}")
    assert not list(tmp_path.iterdir())


def test_a_ranked_alternative_must_be_available():
    assert_refused(
        ["case 907 ranked", "not available"], changed("offered", PICKED, 0).assign(chosen=2 - TRIPS.chosen), ranked=True
    )


@pytest.mark.parametrize(("labels", "message"), [(5_000, "5,000 alternatives.*an id"), (1_000, "2.0 each.*ids")])
def test_an_id_as_the_alternative_is_refused_before_memory_is_taken(labels, message):
    rows = np.arange(120_000)
    with pytest.raises(jc.InputError, match=message):
        jc.ChoiceData.from_long(pd.DataFrame({"case": rows // 2, "alt": rows % labels}))
