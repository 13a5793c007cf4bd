"""Every notebook's code at its small size, in this process so that they share compiled code."""

import ast
import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

NOTEBOOKS = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb"))


def cells_of(path, kind):
    return [cell for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] if cell["cell_type"] == kind]


def run(path):
    """The notebook's variables, and the HTML of the values that its cells end with."""
    names, pages = {}, []
    for number, cell in enumerate(cells_of(path, "code"), 1):
        tree, place = ast.parse("".join(cell["source"])), f"{path.name}, code cell {number}"
        last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
        exec(compile(tree, place, "exec"), names)
        value = eval(compile(ast.fix_missing_locations(ast.Expression(last)), place, "eval"), names)
        if hasattr(value, "_repr_html_"):
            pages.append(value._repr_html_())
    return names, "".join(filter(None, pages))


def first_fit(waiting, change, ranks, **_):
    assert waiting.estimate["ttme"] < 0 and change.upper["air"] < 0
    assert_allclose(ranks.estimate.groupby("rank").sum(), 1)


def ranks_from_first_choices(recovered, observed, by_place, **_):
    assert_allclose(recovered, observed, atol=1e-12)
    assert (by_place.drop("guessing") > by_place.loc["guessing"]).all(axis=None)


def voting_and_rationing(outcomes, candidates, votes, rationed, **_):
    winners = [candidates.index[int(outcomes[rule].wins.argmax())] for rule in ("plurality", "two-round", "borda")]
    assert winners == ["Right", "Left", "Centre"] and votes.wins["borda", "Centre"] > 0.9
    assert rationed.shares.demand["Centre"] < 0.25 and rationed.shares.chance_runs_out["Centre"] > 0.5


def drifting_tastes(fit, current, scores, **_):
    assert current.nobs == fit.nobs + len(scores) > fit.nobs
    assert scores["dynamic"].sum() > scores["static"].sum()


def four_filters(comparison, **_):
    assert comparison.loc[["ADF", "EP"], "typical error"].max() < 0.15
    assert np.ptp(comparison["log likelihood"].drop("particles")) < 0.5


def hyperparameters(found, **_):
    assert_allclose(found["Adam"], found["learn"], atol=0.03)
    assert found["2.5%"]["price"] < found["learn"]["price"] < found["97.5%"]["price"]


# For each notebook, the number of its figures and a check of its results.
EXPECTED = {
    "1-first-fit": (4, first_fit),
    "2-ranks-from-first-choices": (1, ranks_from_first_choices),
    "3-voting-and-rationing": (4, voting_and_rationing),
    "4-drifting-tastes": (3, drifting_tastes),
    "5-four-filters": (1, four_filters),
    "6-hyperparameters": (2, hyperparameters),
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, monkeypatch, request, quick_compilation):
    monkeypatch.setenv("JAXCHOICE_QUICK", "1")
    plt.close("all")
    request.addfinalizer(lambda: plt.close("all"))
    names, html = run(path)
    n_figures, check = EXPECTED[path.stem]
    figures = list(map(plt.figure, plt.get_fignums()))
    assert names["QUICK"] and "<table" in html and len(figures) == n_figures
    for figure in figures:
        figure.draw_without_rendering()
        assert all(ax.has_data() for ax in figure.axes)
    check(**names)


def test_stored_outputs_are_small_and_clean():
    assert [path.stem for path in NOTEBOOKS] == list(EXPECTED)
    for path in NOTEBOOKS:
        outputs = [output for cell in cells_of(path, "code") for output in cell["outputs"]]
        assert path.stat().st_size < 300_000
        assert not [output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"]
        assert not re.search(r"site-packages|ipykernel_", path.read_text(encoding="utf-8"))
