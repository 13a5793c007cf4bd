"""What figures draw and what notebooks show, from plain tables and arrays."""

import itertools
import pickle
from xml.etree import ElementTree

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxchoice as jc
from jaxchoice import plots
from jaxchoice.dynamic.learning import Learned
from jaxchoice.dynamic.results import Posterior
from jaxchoice.frames.collective import Rationed
from jaxchoice.frames.text import Summary, tabulate
from jaxchoice.voting.comparison import Outcome

MODES = ["train", "air", "bus"]  # not in sorted order
RANKS = pd.DataFrame([[0.2, 0.5, 0.3], [0.7, 0.299, 0.001], [0.1, 0.201, 0.699]], MODES, [1, 2, 3])
AWKWARD = [
    "$5 to $10",
    r"_x^2 [a] $\frac{$",
    *(f"The long name of candidate {i} on the united list" for i in range(28)),
]
MARKUP = '<script>alert("$a$ & b")</script>'


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def path_table(times, names=("cost", "air"), shift=0.0):
    index = pd.MultiIndex.from_product([times, names])
    return pd.DataFrame({"mean": shift + np.arange(len(index)), "sd": 0.5}, index)


def intervals(names, estimate):
    estimate = np.array(estimate, float)
    return pd.DataFrame({"estimate": estimate, "lower": estimate - 1, "upper": estimate + 2}, names)


def votes(names, rules):
    wins = np.eye(len(rules), len(names)).ravel()
    return pd.DataFrame({"score": np.arange(wins.size), "wins": wins}, pd.MultiIndex.from_product([rules, names]))


def words(texts):
    return [text.get_text() for text in texts]


def band_at(ax, x):
    corners = ax.collections[0].get_paths()[0].vertices
    return np.unique(corners[corners[:, 0] == x, 1])


def test_a_path_has_its_band_and_the_spacing_of_its_dates():
    dates = ["2024-01-05", "2024-01-06", "2024-03-01"]
    ax = plots.paths(path_table(dates), "air")
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([mdates.datestr2num(dates), [1, 3, 5]]))
    assert_allclose(band_at(ax, mdates.datestr2num(dates[1])), [3 - 0.98, 3 + 0.98], atol=1e-4)


def test_a_lone_period_is_a_point_with_a_bar():
    ax = plots.paths(path_table([2020]), "air")
    assert ax.lines[0].get_marker() == "o"
    assert_allclose(ax.collections[0].get_segments()[0], [[2020, 0.02], [2020, 1.98]], atol=1e-4)


def test_an_array_posterior_is_drawn_by_position_or_label():
    posterior = Posterior(np.arange(6.0).reshape(3, 2), np.tile(np.diag([1.0, 4.0]), (3, 1, 1)), 0, 0)
    for ax in plots.paths(posterior, 1), plots.paths(posterior, "air", labels=["cost", "air"]):
        assert_allclose(ax.lines[0].get_xydata(), [[0, 1], [1, 3], [2, 5]])
        assert_allclose(band_at(ax, 2), [5 - 3.92, 5 + 3.92], atol=1e-4)
    assert [ax.get_title() for ax in plots.path_panels(posterior, labels=["cost", "air"]).axes] == ["cost", "air"]


def test_filters_align_their_periods_and_differ_without_colour():
    truth = np.array([[0.0, 7.0], [0.0, 8.0], [0.0, 9.0]])
    results = {"exact": path_table([0, 1]), "EP": path_table([1, 2], shift=0.25), "truth": truth}
    ax = plots.filters(results, "air", labels=["cost", "air"])
    exact, ep, lower, upper, known = ax.lines
    assert_allclose(exact.get_xydata(), [[0, 1], [1, 3]])
    assert_allclose(ep.get_xydata(), [[1, 1.25], [2, 3.25]])
    assert_allclose([lower.get_ydata(), upper.get_ydata()], [[0.27, 2.27], [2.23, 4.23]], atol=1e-4)
    assert known.get_ydata().tolist() == [7, 8, 9] and known.get_color() == "black"
    assert len({line.get_linestyle() for line in (exact, ep, known)}) == 3
    assert words(ax.get_legend().get_texts()) == list(results)


def test_panels_hold_every_path_and_one_legend():
    table = path_table([1, 2], list("abcde"))
    figure = plots.path_panels({"_first": table, "second": table}, Figure())
    assert [ax.lines[0].get_ydata()[0] for ax in figure.axes] == [0, 1, 2, 3, 4]
    assert words(figure.legends[0].get_texts()) == ["_first", "second"]


RANK_FORMS = {
    "table": RANKS,
    "array": RANKS.to_numpy(),
    "rank_shares": RANKS.stack().to_frame("estimate").assign(sd=0.1),
    "cases": pd.concat({"first": 1.5 * RANKS, "second": 0.5 * RANKS}),
    "rationed": Rationed(None, RANKS, 0.0),
}


@pytest.mark.parametrize("form", RANK_FORMS)
def test_the_heat_map_shows_every_form_of_ranks_alike(form):
    ax = plots.rank_heatmap(RANK_FORMS[form], labels=MODES)
    assert_allclose(ax.images[0].get_array(), 100 * RANKS)
    assert words(ax.get_yticklabels()) == MODES
    assert words(ax.get_xticklabels()) == ["1", "2", "3"]
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells[0, 1] == "70" and cells[2, 0] == "30" and (2, 1) not in cells


def test_heat_maps_can_share_a_scale():
    assert plots.rank_heatmap(RANKS).images[0].get_clim() == (0, 70)
    assert plots.rank_heatmap(RANKS, darkest=0.9).images[0].get_clim() == (0, 90)


def test_borda_stacks_points_from_the_most_and_sorts_by_their_mean():
    ax = plots.borda(RANKS, 2)
    assert words(ax.get_yticklabels()) == ["air", "train", "bus"]
    train = [(bars[1].get_x(), bars[1].get_width()) for bars in ax.containers]
    assert_allclose(train, [(0, 0.2), (0.2, 0.5), (0.7, 0.3)])
    assert words(ax.texts)[:3] == ["1.70", "0.90", "0.40"]
    assert (np.diff([sum(bars[0].get_facecolor()) for bars in ax.containers]) > 0).all(), "fewer points are lighter"


def test_scores_average_their_cases():
    ax = plots.scores(pd.DataFrame([[1, 2, 3], [3, 3, 0]], columns=MODES))
    assert [bar.get_width() for bar in ax.patches] == [2, 2.5, 1.5]
    assert words(ax.get_yticklabels()) == MODES


def test_rules_keep_their_order_and_average_draws():
    drawn = {
        "plurality": Outcome(np.array([[0, 0, 2], [0, 2, 2]]), np.array([[1, 0, 0], [1, 0, 0]])),
        "borda": Outcome(np.array([3, 4, 5]), np.array([0, 1, 0])),
    }
    for ax in plots.rules(votes(MODES, ["plurality", "borda"])), plots.rules(drawn, labels=MODES):
        assert_allclose(ax.images[0].get_array(), [[100, 0], [0, 100], [0, 0]])
        assert words(ax.get_xticklabels()) + words(ax.get_yticklabels()) == ["plurality", "borda", *MODES]
        assert words(ax.texts)[2:4] == ["0% (1.00)", "100% (4.00)"]


def test_estimates_are_matched_by_name_and_hollow_without_an_interval():
    second = intervals(["bus", "train"], [5, 6])
    second.loc["bus", ["lower", "upper"]] = np.nan
    ax = plots.estimates({"logit": intervals(MODES, [1, 2, 3]), "probit": second}, ["bus", "train"])
    assert words(ax.get_yticklabels()) == ["bus", "train"]
    _, logit, _, probit, fixed = ax.lines
    assert [line.get_xydata().round().tolist() for line in (logit, probit, fixed)] == [
        [[1, 1], [3, 0]],
        [[6, 1]],
        [[5, 0]],
    ]
    assert_allclose(ax.collections[1].get_segments()[0][:, 0], [5, 8])
    assert fixed.get_markerfacecolor() == "white" and logit.get_marker() != probit.get_marker()


def test_learning_drops_padding_and_makes_room_for_a_short_trace():
    learned = Learned(None, None, True, 3, np.array([-9.0, np.nan, -4.0, np.nan, np.nan]))
    ax = plots.learning(learned)
    assert_allclose(ax.lines[0].get_xydata(), [[1, -9], [2, np.nan], [3, -4]])
    assert ax.get_xscale() == "linear" and ax.get_legend() is None
    assert plots.learning({"L-BFGS": learned, "EM": np.linspace(-9, -4, 99)}).get_xscale() == "log"


CROWDED = {
    "rank_heatmap": lambda **ax: plots.rank_heatmap(np.eye(30), labels=AWKWARD, **ax),
    "borda": lambda **ax: plots.borda(np.eye(30, 3), labels=AWKWARD, **ax),
    "scores": lambda **ax: plots.scores(np.arange(30), labels=AWKWARD, **ax),
    "rules": lambda **ax: plots.rules(votes(AWKWARD, AWKWARD[:4]), **ax),
    "estimates": lambda **ax: plots.estimates(dict.fromkeys(AWKWARD[:2], intervals(AWKWARD, range(30))), **ax),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", CROWDED)
def test_thirty_awkward_labels_stay_legible(plot):
    ax = CROWDED[plot]()
    ax.figure.draw_without_rendering()
    labels = words(ax.get_yticklabels())
    assert len(set(labels)) == 30 and labels[0] == r"\$5 to \$10" and "27 on" in labels[-1]
    assert not any(map(is_math_text, labels + words(ax.get_xticklabels())))
    for ticks in ax.get_xticklabels(), ax.get_yticklabels():
        assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in itertools.pairwise(ticks))
    assert ax.get_position().width > 0.3


def test_every_plot_draws_on_the_axes_given():
    table = path_table([1, 2], AWKWARD[:2])
    others = [
        lambda ax: plots.paths(table, AWKWARD[1], ax),
        lambda ax: plots.filters({AWKWARD[1]: table}, AWKWARD[0], ax),
        lambda ax: plots.learning({AWKWARD[1]: [1, 2]}, ax),
    ]
    for plot in [*CROWDED.values(), *others]:
        ax = Figure().subplots()
        assert plot(ax=ax) is ax and ax.has_data()
        assert not any(map(is_math_text, [ax.get_title(), *words(ax.get_legend().texts if ax.get_legend() else [])]))
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.paths(path_table([1, 2]), "cots"), "did you mean 'cost'"),
        (lambda: plots.paths(RANKS, "air"), "takes a dynamic fit"),
        (lambda: plots.filters({}, "air"), "nothing to plot"),
        (lambda: plots.rank_heatmap(np.ones((5, 3, 3))), r"of shape \(5, 3, 3\)"),
        (lambda: plots.rank_heatmap(np.eye(3), labels=["a", "b"]), "3 different names"),
        (lambda: plots.rules(RANKS), "fit.vote"),
        (lambda: plots.estimates(intervals(MODES, [1, 2, 3]), ["ship"]), "no estimate 'ship'"),
        (lambda: plots.learning("trace"), "the result of learn"),
    ],
)
def test_a_wrong_result_is_refused_before_a_figure_opens(call, message):
    with pytest.raises(jc.InputError, match=message):
        call()
    assert not plt.get_fignums()


def shown(result):
    """The tables' rows and the text between them. Unescaped markup would change or break this parse."""
    page = ElementTree.fromstring(result._repr_html_())
    assert page.find(".//script") is None and "mathjax_ignore" in page.get("class")
    return [[cell.text for cell in row] for row in page.iter("tr")], [text.text for text in page.iter("pre")]


def test_a_summary_is_text_at_a_prompt_and_tables_in_a_notebook():
    table = tabulate(pd.DataFrame({MARKUP: [1.234, np.nan]}, [MARKUP, "b"]), "{:.1f}")
    summary = Summary(MARKUP, "second", "", table, "", "Note")
    assert repr(summary) == f"{MARKUP}\nsecond\n\n{table}\n\nNote"
    expected = [[None, MARKUP], [MARKUP, "1.2"], ["b", None]], [f"{MARKUP}\nsecond", "Note"]
    assert shown(summary) == shown(pickle.loads(pickle.dumps(summary))) == expected


def test_rationing_shows_both_tables():
    rationed = Rationed(pd.DataFrame({"share": [0.75]}, [MARKUP]), pd.DataFrame({1: [0.5]}, [MARKUP]), 0.25)
    rows, text = shown(rationed)
    assert rows == [[None, "share"], [MARKUP, "0.750"], [None, "1"], [MARKUP, "0.500"]] and "25.0%" in text[0]


def test_a_fit_shows_and_plots_its_estimates(request):
    fit = jc.load(request.path.parent / "saved" / "logit-1.fit")
    fit.notes.append(MARKUP)
    rows, text = shown(fit)
    assert [row[0] for row in rows[1:]] == list(fit.params.index) and text[-1].endswith(MARKUP)
    assert_allclose(np.array(rows)[1:, 1:].astype(float), np.column_stack([fit.params, fit.bse]), rtol=1e-3)
    assert_allclose(np.array(plots.estimates(fit).collections[0].get_segments())[..., 0], fit.conf_int())
    with pytest.raises(jc.InputError, match="mean_ranks"):
        plots.rank_heatmap(fit)
