import json
import subprocess
import sys

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from samples import trips

import jaxchoice as jc
from jaxchoice.cli import output
from jaxchoice.cli.main import main

TRIPS = trips(3, 20).replace({"bus": "=1+1", "car": r"$\car$ [b]", "rail": "ra\x1bil"})
OPTIONS = ["--formula", "chosen ~ cost + time", "--case", "case", "--alternative", "alt", "--time", "year"]


@pytest.fixture
def source(tmp_path):
    TRIPS.to_csv(tmp_path / "trips.csv", index=False)
    return str(tmp_path / "trips.csv")


def test_fit_agrees_with_the_library_and_keeps_labels_as_text(source, tmp_path, capsys):
    assert main(["fit", source, *OPTIONS, "--json", "--out", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr()
    want = jc.fit(OPTIONS[1], jc.ChoiceData.from_long(TRIPS, time="year"), model="dynamic_probit")
    result = json.loads(printed.out)
    assert result["log_likelihood"] == pytest.approx(want.llf)
    assert result["params"] == pytest.approx(want.params.to_dict())
    assert "Learning" in printed.err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(output.FILES)
    assert "'=1+1" in pd.read_csv(tmp_path / "out/ranks.csv").alt.tolist()
    assert "\x1b" not in (tmp_path / "out/summary.txt").read_text()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out/paths.csv")[["mean", "sd"]], want.paths(), atol=1e-9)


def test_another_filter_and_the_check(source, tmp_path, capsys):
    assert main(["fit", source, *OPTIONS, "--filter", "adf", "--check", "--json", "--out", str(tmp_path)]) == 0
    result, paths = json.loads(capsys.readouterr().out), pd.read_csv(tmp_path / "paths.csv")
    assert result["filter"]["log_likelihood"] == pytest.approx(result["log_likelihood"], abs=0.5)
    assert "importance sampling" in (tmp_path / "summary.txt").read_text()
    assert "Pareto k" in result["check"]
    np.testing.assert_allclose(paths.filtered_mean[paths.time == 2002], paths["mean"][paths.time == 2002], atol=0.1)


def test_an_interrupt_leaves_earlier_outputs_whole(source, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "paths.csv").write_text("earlier")
    monkeypatch.setattr(output, "_overview", interrupt)
    assert main(["fit", source, *OPTIONS, "--out", str(tmp_path)]) == 130
    assert (tmp_path / "paths.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("extra", "words"),
    [(["--case", "trip"], "no column 'trip'"), (["--ranked"], "ranks start at 1"), (["--out", __file__], "--out")],
)
def test_bad_input_gets_one_line(source, capsys, extra, words):
    assert main(["fit", source, *OPTIONS, *extra]) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert printed.err.count("\n") == 1
    assert words in printed.err


def test_demo(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    assert "CC BY 4.0" in capsys.readouterr().out
    ranks = pd.read_csv(tmp_path / "ranks.csv", index_col=0)
    np.testing.assert_allclose([ranks.sum(axis=0), ranks.sum(axis=1)], np.ones((2, 10)), atol=1e-3)
    assert set(ranks.index[:2]) == {"McLaren", "Red Bull"}
    points = pd.read_csv(tmp_path / "scores.csv", index_col=0)["expected_points"]
    np.testing.assert_allclose(points, ranks @ [25, 18, 15, 12, 10, 8, 6, 4, 2, 1])
    paths = pd.read_csv(tmp_path / "paths.csv", index_col=[0, 1])["mean"].unstack()
    lead = paths["Intercept:Mercedes"] - paths["Intercept:Red Bull"]
    assert lead["2015":"2016"].mean() > 1
    assert lead["2023":"2024"].mean() < -1
    assert matplotlib.image.imread(tmp_path / "overview.png").std() > 0.05


def test_importing_is_lazy_and_every_public_name_loads():
    script = "import sys, jaxchoice.cli.main; assert not {'jax', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert all(getattr(jc, name) for name in dir(jc))
