"""A table gives the same covariates, outcomes and times, whichever way it was saved."""

import numpy as np
import pandas as pd
import pytest
from samples import trips

import jaxchoice as jc
from jaxchoice.frames.sample import Sample

LONG = trips(2, 4).replace({"rail": "métro", "bus": "None"}).rename(columns={"case": "trip"})
LONG = LONG.assign(day=pd.to_datetime(LONG.year.astype(str) + "-03-16"))
MODES = {"None": "cost_1", "car": "cost_2", "métro": "cost_3"}
WIDE = LONG[LONG.chosen == 1].assign(
    chosen=lambda rows: rows.alt, **{name: LONG.cost[LONG.alt == mode].values for mode, name in MODES.items()}
)[["trip", "day", "income", "chosen", *MODES.values()]]


def excel(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Trips": ["collected in March"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)


def european(frame, path):
    frame.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="cp1252", lineterminator="\r\n")


def flags_as_words(frame, path):
    frame.replace({"chosen": {0: "FALSE", 1: "Yes"}}).to_csv(path, sep="\t", encoding="utf-8-sig", quoting=1)


WRITERS = {
    **{f"csv{ending}": pd.DataFrame.to_csv for ending in ("", ".gz", ".bz2", ".xz", ".zip")},
    "tsv": flags_as_words,
    "txt": european,
    "xlsx": excel,
    "parquet": lambda frame, path: frame.set_index("trip").to_parquet(path),
    "dta": lambda frame, path: frame.to_stata(path, version=118, convert_dates={"day": "td"}),
}


def assert_as_clean(data):
    got, want = (
        Sample.for_fitting("chosen ~ cost | income", each, None, False, None)
        for each in (data, jc.ChoiceData.from_long(LONG, case="trip", time="day"))
    )
    assert sorted(got.design.names) == sorted(want.design.names)
    np.testing.assert_array_equal(got.design.covariates, want.design.covariates)
    np.testing.assert_array_equal(got.tiers, want.tiers)
    np.testing.assert_array_equal(data.time.values, want.data.time.values)
    assert list(map(str, data.cases)) == list(map(str, want.data.cases))


@pytest.mark.parametrize("suffix", WRITERS)
def test_long_and_wide_tables_in_each_format(tmp_path, suffix):
    def saved(frame):
        WRITERS[suffix](frame, path := tmp_path / f"trips.{suffix}")
        return jc.read_table(path, encoding="cp1252", decimal=",") if suffix == "txt" else path

    assert_as_clean(jc.ChoiceData.from_long(saved(LONG), case="trip", time="day"))
    assert_as_clean(jc.ChoiceData.from_wide(saved(WIDE), "chosen", {"cost": MODES}, case="trip", time="day"))


def test_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "trips.xlsx") as book:
        for year, rows in LONG.groupby("year"):
            rows.to_excel(book, sheet_name=f"Year {year}")
    assert jc.read_table(path, ["year"], sheet="Year 2001").year.unique().tolist() == ["2001"]
    for sheet, message in ((None, "'Year 2000', 'Year 2001'.*--sheet"), ("year 2001", "did you mean 'Year 2001'")):
        with pytest.raises(jc.InputError, match=message):
            jc.read_table(path, ["year"], sheet=sheet)


def test_a_workbooks_numbers_and_errors(tmp_path):
    excel(pd.DataFrame({"trip": [1, 2, 3], "cost": [1.234, "2,5", "#DIV/0!"]}), path := tmp_path / "costs.xlsx")
    assert jc.read_table(path, ["trip", "cost"], decimal=",").cost.to_dict() == {4: "1.234", 5: "2.5", 6: "#DIV/0!"}


def test_statas_value_labels_follow_the_role(tmp_path):
    coded = LONG.assign(alt=np.tile([1, 2, 3], 8), age=LONG.trip - 807)
    labels = {"alt": dict(enumerate(MODES, 1)), "chosen": {0: "passed over", 1: "taken"}, "age": {99: "refused"}}
    coded.to_stata(path := tmp_path / "trips.dta", version=118, value_labels=labels)
    assert_as_clean(data := jc.ChoiceData.from_long(path, case="trip", time="day"))
    with pytest.raises(jc.InputError, match="'age' has 'refused' for case 906"):
        Sample.for_fitting("chosen ~ 1 | age", data, None, False, None)


def test_preflib_through_the_same_reader(tmp_path):
    (path := tmp_path / "votes.soi").write_text("# NUMBER ALTERNATIVES: 2\n7: 2\n")
    assert jc.read_table(path, unranked="below").to_numpy().tolist() == [[2, "1", 2, 7], [2, "2", 1, 7]]
