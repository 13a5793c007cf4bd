"""Saved fits: old files keep their meaning, labels their types, and bad files get one message."""

import datetime
import io
import json
import zipfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxchoice as jc

# Never write these again: they stand for the files that users hold.
SAVED = Path(__file__).parent / "saved"
FORMAT_1 = SAVED / "dynamic-1.fit"


def rewritten(folder, fields=(), members=()):
    """The file of format 1, with some fields and members replaced. A member that is None is left out."""
    with zipfile.ZipFile(FORMAT_1) as original, zipfile.ZipFile(path := folder / "changed", "w") as changed:
        contents = {name: original.read(name) for name in original.namelist()}
        contents["fit.json"] = json.dumps(json.loads(contents["fit.json"]) | dict(fields))
        for name, content in (contents | dict(members)).items():
            if content is not None:
                changed.writestr(name, content)
    return path


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def test_a_dynamic_fit_of_format_1_predicts_as_it_did():
    fit, cases = jc.load(FORMAT_1), pd.read_csv(SAVED / "dynamic-1.csv")
    predicted = fit.predict(jc.ChoiceData.from_long(cases, time="day"))
    np.testing.assert_allclose(predicted, cases.pivot(index="case", columns="alt", values="probability"), atol=1e-7)
    assert predicted.columns.tolist() == ["bus", "rail", "vélo"]
    assert str(fit.paths("filtered").index.levels[0].tz) == "Europe/London"
    assert fit.source["weights"] == "weight"
    assert all(words in fit.summary() for words in ("160 cases", "base rail", "50 clusters by household"))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["1", "NA", "=é"], name="mode"),
        pd.Index([3, 1, 2**62], name=7),
        pd.Index([1, 2, 3], dtype="Int8"),
        pd.Index([0.1, 2.0, np.inf], name=("a", 1)),
        pd.Index([0.1, 0.2, 0.3], dtype="float32"),
        pd.Index([True, "no", 2.5]),
        pd.date_range("2020-10-24 09:30", periods=3, tz="Europe/London").as_unit("ns") + pd.Timedelta(1, "ns"),
        pd.date_range("2020-01-01", periods=3, tz=datetime.timezone(datetime.timedelta(hours=-5))),
        pd.date_range("2020-01-01", periods=3, unit="s"),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.period_range("2020-01-01", periods=3, freq="W"),
        pd.period_range("2020Q1", periods=3, freq="Q-MAR"),
        pd.to_timedelta([1, 2, 3], "h"),
        pd.interval_range(0, 3),
        pd.CategoricalIndex(["a", "b", "c"]),
        pd.Index([datetime.date(2020, 1, 1), datetime.time(9), Decimal("1.10")]),
        pd.Index([("a", 1), ("a", 2), b"\xff"], tupleize_cols=False),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_types(tmp_path, labels):
    fit, labels = jc.load(FORMAT_1), labels[[1, 2, 0]]
    replace(fit, coding=replace(fit.coding, alternatives=labels)).save(tmp_path / "fit")
    loaded = jc.load(tmp_path / "fit").error_cov.index
    pd.testing.assert_index_equal(loaded, labels, exact=True)
    assert list(map(type, loaded)) == list(map(type, labels))


@pytest.mark.parametrize(
    ("fields", "members", "words"),
    [
        ({"format": 2}, {}, "has format 2.*install a newer"),
        ({"model": "tobit"}, {}, "'tobit' fit.*install a newer"),
        ({"kind": "other"}, {}, "not a saved fit"),
        ({}, {"fit.json": None}, "not a saved fit"),
        ({}, {"fit.json": "{"}, "damaged"),
        ({"n_cases": "many"}, {}, "damaged.*n_cases"),
        ({"time_unit": "week"}, {}, "damaged"),
        ({}, {"times.npy": None}, "damaged.*lacks 'times'"),
        ({}, {"error_cov.npy": npy(np.eye(2))}, "damaged.*error_cov"),
        ({}, {"error_cov.npy": npy(np.full((3, 3), np.nan))}, "damaged.*error_cov"),
        ({}, {"error_cov.npy": npy(np.eye(3).astype(object))}, "damaged.*pickle"),
    ],
)
def test_faulty_files(tmp_path, fields, members, words):
    with pytest.raises(jc.InputError, match=words):
        jc.load(rewritten(tmp_path, fields, members))


def test_other_files(tmp_path):
    for path, words in {SAVED / "dynamic-1.csv": "not a saved fit", tmp_path / "none": "cannot be read"}.items():
        with pytest.raises(jc.InputError, match=words):
            jc.load(path)


def test_damage_is_reported_or_harmless(tmp_path):
    whole, path, rng, outcomes = FORMAT_1.read_bytes(), tmp_path / "fit", np.random.default_rng(0), []
    want = jc.load(FORMAT_1).paths()
    for place in rng.integers(len(whole), size=100):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                outcomes.append(jc.load(path).paths().equals(want))
            except jc.InputError:
                outcomes.append("refused")
    assert False not in outcomes
    assert outcomes.count("refused") > 150


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    fit, path = jc.load(FORMAT_1), tmp_path / "fit"
    path.write_text("earlier")
    for target, words in {tmp_path: "folder", tmp_path / "none" / "fit": "cannot be written"}.items():
        with pytest.raises(jc.InputError, match=words):
            fit.save(target)
    with pytest.raises(jc.InputError, match="only plain values"):
        replace(fit, source={"seen": {1, 2}}).save(path)
    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])
