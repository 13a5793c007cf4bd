"""Saved static fits, of this format and of every earlier one."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from likelihoods import FORMULA, Market

import jaxchoice as jc

SAVED = Path(__file__).parent / "saved"
EXPECTED = json.loads((SAVED / "static_predictions.json").read_text())
DATA = Market(people=2).observe().data()


@pytest.mark.parametrize("name", EXPECTED)
def test_older_files_open_whole_and_save_again(name, tmp_path):
    fit = jc.load(SAVED / name)
    np.testing.assert_allclose(fit.predict(DATA).iloc[:2], EXPECTED[name]["predictions"], atol=1e-9)
    assert fit.params.to_dict() == pytest.approx(EXPECTED[name]["params"])
    assert fit.llf == EXPECTED[name]["llf"]
    fit.save(tmp_path / "again")
    again = jc.load(tmp_path / "again")
    assert (again.summary(), again.source) == (fit.summary(), fit.source)
    if fit.model == "mixed":
        pd.testing.assert_frame_equal(again.individual_params, fit.individual_params)
        assert fit.individual_params.index[0] == (100, "cost")


def test_a_loaded_fit_is_the_saved_one(tmp_path):
    fit = jc.fit(FORMULA, Market().observe().data(), base="car", fixed={"time": -1}, cluster="person")
    fit.save(tmp_path / "fit")
    loaded = jc.load(tmp_path / "fit")
    assert loaded.summary() == fit.summary()
    pd.testing.assert_frame_equal(loaded.predict(DATA, level=0.9), fit.predict(DATA, level=0.9), check_exact=True)


@pytest.mark.parametrize(
    "change", [{"random": {"cost": "odd"}}, {"random": {}}, {"model": "logit"}, {"n_cases": "many"}], ids=str
)
def test_fields_that_do_not_agree_are_damage(change, tmp_path):
    with zipfile.ZipFile(SAVED / "mixed-1.fit") as whole, zipfile.ZipFile(tmp_path / "fit", "w") as changed:
        for name in whole.namelist():
            content = whole.read(name)
            changed.writestr(name, json.dumps(json.loads(content) | change) if name == "fit.json" else content)
    with pytest.raises(jc.InputError, match="damaged"):
        jc.load(tmp_path / "fit")
