"""Rank distributions and scores."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jaxchoice.plots.canvas import ACCENT, labelled_rows
from jaxchoice.plots.heat import shade
from jaxchoice.plots.tables import Labels, rank_table, score_series
from jaxchoice.voting.positional import borda_points

_MOST_ANNOTATED = 16


def rank_heatmap(ranks: Any, ax: Axes | None = None, *, labels: Labels = None, darkest: float | None = None) -> Axes:
    """Each alternative's chance of each rank, in percent.

    Args:
        ranks: an alternative × rank table or array; a choice model without a batch; `fit.rank_shares(data)`;
            `fit.rank_probabilities(data)`, whose cases are averaged with equal weights; a dynamic fit, for its
            `next_ranks()`; or the result of rationing, for the ranks obtained.
        darkest: the probability with the darkest shade, to give several maps one scale. By default the largest.
    """
    table = rank_table(ranks, labels)
    values = table.to_numpy(float)
    ax = labelled_rows(ax, table.index, float(np.clip(1.5 + 0.4 * table.shape[1], 4, 7.5)))
    texts = np.where(values >= 0.005, np.char.mod("%.0f", 100 * values), "")
    shade(ax, table, texts if table.shape[1] <= _MOST_ANNOTATED else None, darkest or np.nanmax(values) or 1)
    ax.set_xlabel("rank")
    return ax


def borda(ranks: Any, m: int | None = None, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Each alternative's distribution of Borda-m points, the highest mean first.

    Args:
        ranks: as in `rank_heatmap`.
        m: the points for a first place. By default as many as there are ranks.
    """
    table = rank_table(ranks, labels)
    m = table.shape[1] if m is None else m
    chances = np.asarray(borda_points(table.to_numpy(float), m))
    means = chances @ np.arange(m + 1)
    order = np.argsort(-means, kind="stable")
    ax, rows = labelled_rows(ax, table.index[order], 6.5), range(len(order))
    # Its lightness falls steadily, so the order of the points survives any colour blindness.
    colours = ScalarMappable(Normalize(-0.5, m + 0.5), colormaps["YlGnBu"].resampled(m + 1))
    left = np.zeros(len(order))
    for points in range(m, -1, -1):
        widths = chances[order, points]
        ax.barh(rows, widths, left=left, color=colours.to_rgba(np.array(points)), edgecolor="white", lw=0.4)
        left = left + widths
    for row, mean in enumerate(means[order]):
        ax.text(1.02, row, f"{mean:.2f}", va="center", fontsize="small")
    ax.annotate("mean", (1.02, -0.5), va="bottom", fontsize="small", annotation_clip=False)
    ax.set(xlim=(0, 1.12), xlabel="chance")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(colours, ax=ax, label="points", ticks=MaxNLocator(integer=True), aspect=10 + len(order))
    return ax


def scores(points: Any, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Each alternative's expected score, in the order given. The cases of `fit.expected_borda(data)` are averaged."""
    series = score_series(points, labels)
    ax = labelled_rows(ax, series.index, 4.5)
    ax.bar_label(ax.barh(range(len(series)), series, color=ACCENT), fmt="%.1f", padding=3)
    ax.set_xlabel("points")
    ax.margins(x=0.2)
    return ax
