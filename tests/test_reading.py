import gzip

import numpy as np
import pandas as pd
import pytest

import jaxchoice as jc
from jaxchoice.frames.times import Clock, parse_times

CLEAN = "case,alt,cost,note\n007,NA,1.5,x\n7,Zürich,2,y\n"
WANT = [["007", "NA", "1.5"], ["7", "Zürich", "2"]]


def read(tmp_path, content, name="data.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return jc.read_table(tmp_path / name, ["case", "alt", "cost"], **options).to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("case,alt,cost", '"Case","ALT","Cost"'),
        "\ufeff" + CLEAN,
        "Survey of 2024, by cost\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace("\n", "\n \n,\n"),
        CLEAN.replace("NA", ' "NA"').replace("ü", "u\u0308").replace("2", "\xa02"),
        CLEAN.replace("note", '"a\nnote"').replace("x", '"one, \n""two"""'),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == WANT


def test_lines_are_counted_and_only_blank_rows_go(tmp_path):
    (path := tmp_path / "data.csv").write_text("Title\n" + CLEAN.replace("x\n", "x\n\n,\n,,,z\n"))
    assert jc.read_table(path, "alt").alt.to_dict() == {3: "NA", 6: "", 7: "Zürich"}
    assert jc.read_table(path).columns.tolist() == ["case", "alt", "cost", "note"]
    assert jc.read_table(path, ["alt"], others=["Note", "weight"]).columns.tolist() == ["alt", "Note"]


def test_compression_encoding_and_decimal_commas(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "data.csv.gz") == WANT
    assert read(tmp_path, CLEAN.encode("cp1252"), encoding="cp1252") == WANT
    assert read(tmp_path, CLEAN.replace(",", ";").replace(".", ","), decimal=",") == WANT


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (CLEAN.replace("cost", "costs"), {}, "did you mean 'costs'"),
        (CLEAN.replace("note", "cost"), {}, "2 columns"),
        (CLEAN + "8,bus,1,5,z\n", {}, "line 4"),
        (CLEAN + "\n,\n8,bus,1\n", {}, "line 6.*3 cells"),
        (CLEAN.replace("x", '"x'), {}, "quote in line 2"),
        (CLEAN.replace("x", '"x').replace("y", '"y'), {}, "quote in line 2"),
        ("5,bus,3,z\n" + CLEAN, {}, "line 1 looks like data"),
        (CLEAN.encode("cp1252"), {}, "--encoding"),
        (CLEAN, {"encoding": "utf-9"}, "unknown encoding"),
        (CLEAN, {"sheet": "a"}, "not a workbook"),
        *[(CLEAN * 9, {"name": f"data.{suffix}"}, "cannot be read") for suffix in ("xlsx", "parquet", "dta", "zip")],
        (CLEAN, {"name": "data.csv.gz"}, "cannot be read"),
        (CLEAN.replace("1.5", "1.500"), {"decimal": ","}, "line 2.*thousands"),
    ],
)
def test_faulty_files(tmp_path, content, options, message):
    with pytest.raises(jc.InputError, match=message):
        read(tmp_path, content, **options)


@pytest.mark.parametrize(
    ("labels", "unit", "gap"),
    [
        (["9", "10.5"], "unit", 1.5),
        ([2019, 2021], "unit", 2),
        (["2019-12", "2020-02"], "month", 2),
        ([201912, 202002], "month", 2),
        ([201912.0, 202002.0], "month", 2),
        ([2019.5, 2020.0], "unit", 0.5),
        (["12/2019", "2/2020"], "month", 2),
        (["Dec 2019", "Feb 2020"], "month", 2),
        (pd.PeriodIndex(["2019Q4", "2020Q1"], freq="Q"), "month", 3),
        (["2019-12-30", "2020-01-02"], "day", 3),
        (["2019/12/30", "2020/1/2"], "day", 3),
        (["30.12.2019", "02.01.2020"], "day", 3),
        (["12/30/2019", "1/2/2020"], "day", 3),
        (["30 December 2019", "Jan 2, 2020"], "day", 3),
        (["2020-01-01T12:00+01:00", "2020-01-01T23:00Z"], "day", 0.5),
    ],
)
def test_spellings_of_time(labels, unit, gap):
    times = parse_times(pd.Index(labels), "when", None)
    clock = Clock.suited_to(times)
    assert (clock.unit, np.diff(clock.read(times))[0]) == (unit, gap)


@pytest.mark.parametrize("labels", [["01/02/2020", "01/03/2020"], ["1/2/20", "1/3/20"], ["Jan", "Feb"], ["2020-13"]])
def test_unclear_times_ask_for_a_format(labels):
    with pytest.raises(jc.InputError, match="--time-format"):
        parse_times(pd.Index(labels), "when", None)


def test_a_format_settles_the_order_of_day_and_month():
    assert parse_times(pd.Index(["01/02/2020"]), "when", "%d/%m/%Y")[0] == np.datetime64("2020-02-01")


@pytest.mark.parametrize("labels", [[202052, 202101], [20204, 20211], ["2021.1", "2021.10"], [2020.12, 2021.01]])
def test_calendar_codes_are_not_read_as_numbers(labels):
    with pytest.raises(jc.InputError, match="seems to hold years"):
        parse_times(pd.Index(labels), "when", None)
