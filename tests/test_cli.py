import json
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from likelihoods import Market
from samples import trips

import jaxchoice as jc
from jaxchoice.cli import arguments, output, settings
from jaxchoice.cli.main import main

TRIPS = trips(3, 20).replace({"bus": "=1+1", "car": r"$\car$ [b]", "rail": "ra\x1bil"}).rename(columns={"case": "trip"})
TRIPS = TRIPS.assign(offered=1 * ((TRIPS.index % 7 > 0) | (TRIPS.chosen == 1)), weight=1 + TRIPS.trip % 3)
FORMULA = "chosen ~ cost + time"
FIT = f"fit trips.csv --formula '{FORMULA}' --case trip"
ROLES = {"case": "trip", "available": "offered", "weights": "weight"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRIPS.to_csv("trips.csv", index=False)
    return tmp_path


@pytest.fixture
def run(capsys):
    def succeed(command):
        assert main(shlex.split(command)) == 0, capsys.readouterr().err
        printed = capsys.readouterr().out
        assert "\x1b" not in printed
        return json.loads(printed) if "--json" in command else printed

    return succeed


@pytest.fixture(scope="module")
def logit():
    return jc.fit(FORMULA, jc.ChoiceData.from_long(TRIPS, **ROLES))


def assert_same_fit(result, want):
    assert (result["model"], result["n_cases"]) == (want.model, want.nobs)
    assert result["log_likelihood"] == pytest.approx(want.llf)
    assert result["params"] == pytest.approx(want.params.to_dict())


def test_a_logit_by_default(run, folder):
    result = run(f"{FIT} --cluster year --fixed time=-1 --json --out out")
    want = jc.fit(FORMULA, jc.ChoiceData.from_long(TRIPS, "trip"), cluster="year", fixed={"time": -1})
    assert_same_fit(result, want)
    assert (result["bse"]["cost"], result["bse"]["time"]) == (pytest.approx(want.bse["cost"]), None)
    assert json.loads((folder / "out/fit.json").read_text()) == result
    np.testing.assert_allclose(pd.read_csv("out/params.csv").estimate, jc.load("out/model.fit").params)


def test_each_models_options_reach_the_library():
    def given(text):
        chosen = settings.model_settings(arguments.parser().parse_args(shlex.split(f"{FIT} {text}")))
        return {name: value for name, value in chosen.items() if value}

    assert given("""--model nested --nests 'a=bus, "x, y"' b=car --shared-scale""") == {
        "model": "nested",
        "nests": {"a": ["bus", "x, y"], "b": ["car"]},
        "shared_scale": True,
    }
    assert given("--model mixed --random 'I(a >= 1)' cost=lognormal --start 'I(a >= 1)=-2' --draws 64") == {
        "model": "mixed",
        "random": {"I(a >= 1)": "normal", "cost": "lognormal"},
        "start": {"I(a >= 1)": -2},
        "draws": 64,
    }


def test_predict_takes_the_roles_from_the_fit(run, logit):
    logit.save("logit.fit")
    data = jc.ChoiceData.from_long(TRIPS, **ROLES)
    assert run("predict logit.fit trips.csv --score --json")["log_likelihood"] == pytest.approx(logit.llf)
    TRIPS.drop(columns=["chosen", "weight"]).to_parquet("new.parquet")
    assert "40 more cases" in run("predict logit.fit new.parquet --out .")
    written = pd.read_csv("predictions.csv", index_col="trip")
    assert "'=1+1" in written.columns
    np.testing.assert_allclose(written, logit.predict(data))
    everything = run("predict logit.fit new.parquet --without available --json")["probabilities"]
    assert min(min(case.values()) for case in everything.values()) > 0


def test_a_mixed_logit_is_scored_by_person(run):
    fit, market = jc.load(path := Path(__file__).parent / "saved/mixed-1.fit"), Market(people=8).observe()
    market.frame().to_csv("panel.csv")
    score = run(f"predict {path} panel.csv --score --json")["log_likelihood"]
    assert score == pytest.approx(fit.score(market.data(person="person")))


def test_ranks_are_averaged_over_the_cases_that_offer_each(run, logit):
    logit.save("logit.fit")
    result = run("ranks logit.fit trips.csv --top 2 --json --out .")
    want = logit.rank_probabilities(jc.ChoiceData.from_long(TRIPS, **ROLES), 2).xs("=1+1", level=1)
    rows = TRIPS[TRIPS.alt == "=1+1"]
    first, second = np.average(want, 0, rows.weight * rows.offered)
    assert result["mean_ranks"]["=1+1"] == pytest.approx([first, second])
    assert result["expected_borda"]["=1+1"] == pytest.approx(2 * first + second)
    assert result["case_ranks"]["901"]["=1+1"] == pytest.approx(want.loc[901].tolist())
    np.testing.assert_allclose(pd.read_csv("case_ranks.csv").query('alt == "\'=1+1"')[["1", "2"]], want)


def test_a_wide_file_with_coded_choices(run):
    long = trips(3, 20)
    table = long.pivot(index="case", columns="alt", values=["cost", "time"])
    table = table.set_axis(table.columns.map("_".join), axis=1).rename(columns={"time_bus": "wait"})
    table.assign(mode=1 + long.index[long.chosen == 1] % 3, CAR_AV=1).to_excel("wide.xlsx")
    layout = "--alternatives 1=bus 2=car 3=rail --varying cost=cost_{} time:bus=wait --available car=car_av"
    result = run(f"fit wide.xlsx --formula 'mode ~ cost + on(time, bus)' --wide {layout} --save wide.fit --json")
    want = jc.fit("chosen ~ cost + on(time, bus)", data := jc.ChoiceData.from_long(long))
    assert_same_fit(result, want)
    table.to_csv("new.csv")
    predicted = run("predict wide.fit new.csv --without available --json")["probabilities"]
    np.testing.assert_allclose(pd.DataFrame(predicted).T, want.predict(data))


def test_ballots_and_a_vote(run, folder):
    (folder / "votes.soi").write_text("# NUMBER ALTERNATIVES: 3\n50: 2\n30: 1\n20: 3\n")
    result = run("fit votes.soi --unranked below --save votes.fit --json")
    assert result["params"] == pytest.approx({"Intercept:2": np.log(5 / 3), "Intercept:3": np.log(2 / 3)})
    assert run("ranks votes.fit --json")["mean_ranks"]["2"][0] == pytest.approx(0.5)
    rules = run("vote votes.fit votes.soi --rules plurality 2,0 --json --out .")["rules"]
    assert rules["plurality"]["2"]["score"] == pytest.approx(0.5, abs=0.01)
    assert rules["2-0"]["2"]["score"] == pytest.approx(1, abs=0.02)
    assert pd.read_csv("votes.csv").wins.sum() == pytest.approx(2)


def test_a_time_brings_the_dynamic_probit_which_can_be_updated(run, folder):
    earlier, later = TRIPS[TRIPS.year < 2002], TRIPS[TRIPS.year == 2002]
    earlier.to_csv("trips.csv")
    later.to_csv("later.csv")
    result = run(f"{FIT} --time year --independent-errors --filter ep --check --json --save dynamic.fit")
    data = jc.ChoiceData.from_long(earlier, "trip", time="year")
    assert_same_fit(result, want := jc.fit(FORMULA, data, model="dynamic_probit", independent_errors=True))
    assert result["filter"]["params"] == pytest.approx(result["params"], abs=0.05)
    assert "Pareto k" in result["check"]

    result = run("update dynamic.fit later.csv --save dynamic.fit --json --out out")
    assert_same_fit(result, want := want.update(jc.ChoiceData.from_long(later, "trip", time="year")))
    assert {path.name for path in (folder / "out").iterdir()} == set(output.FILES["update"]) - {"params.csv"}
    assert "'=1+1" in pd.read_csv("out/ranks.csv").alt.tolist()
    assert "\x1b" not in (folder / "out/summary.txt").read_text()
    np.testing.assert_allclose(pd.read_csv("out/paths.csv")[["mean", "sd"]], want.paths(), atol=1e-7)
    assert run("ranks dynamic.fit --json")["mean_ranks"] == result["next_ranks"]
    assert main(["update", "dynamic.fit", "later.csv"]) == 2


def test_an_interrupt_leaves_earlier_outputs_whole(run, folder, logit, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    run(f"{FIT} --out .")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr(type(logit), "save", interrupt)
    assert main(shlex.split(f"{FIT} --robust --out .")) == 130
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{FIT} --case trap", "did you mean 'trip'"),
        (f"fit trips.csv --formula '{FORMULA}'", "--case, or pass --wide"),
        ("fit trips.csv", "--formula"),
        (f"{FIT} --ranked", "ranks start at 1"),
        (f"{FIT} --out trips.csv", "--out cannot write"),
        (f"{FIT} --save trips.csv", "overwrite the input"),
        (f"{FIT} --model nested", "--nests"),
        (f"{FIT} --random cost", "belongs to 'mixed'"),
        (f"{FIT} --fixed cost", "cost=-1"),
        (f"{FIT} --start cost=high", "not a number"),
        (f"{FIT} --varying cost=cost_{{}}", "add --wide"),
        (f"{FIT} --wide --varying cost=cost_{{}}", "--alternatives"),
        ("predict trips.csv logit.fit", "not a saved fit"),
        ("predict logit.fit bare.csv", "--without available"),
        ("predict logit.fit absent.csv", "absent.csv cannot be read"),
        ("ranks logit.fit", "pass the data"),
        ("update logit.fit trips.csv", "only a dynamic probit"),
    ],
)
def test_bad_input_gets_one_line(capsys, logit, command, words):
    logit.save("logit.fit")
    TRIPS.drop(columns="offered").to_csv("bare.csv")
    assert main(shlex.split(command)) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert printed.err.count("\n") == 1
    assert words in printed.err


@pytest.mark.parametrize("command", output.FILES)
def test_the_examples_in_the_help_are_valid(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    examples = capsys.readouterr().out.partition("examples:\n")[2].splitlines()
    assert {arguments.parser().parse_args(shlex.split(line)[1:]).command for line in examples} == {command}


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
