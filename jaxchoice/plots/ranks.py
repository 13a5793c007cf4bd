"""Rank distributions and scores."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxchoice.plots.canvas import ACCENT, axes_or_new, literal

_MOST_ANNOTATED = 16


def rank_heatmap(ranks: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """An alternative × rank table of probabilities, in percent."""
    ax, values = axes_or_new(ax, 7, 1.2 + 0.35 * len(ranks)), ranks.to_numpy()
    image = ax.imshow(100 * values, cmap="Blues", vmin=0, aspect="auto")
    ax.set_xticks(range(ranks.shape[1]), map(literal, ranks.columns))
    ax.set_yticks(range(len(ranks)), map(literal, ranks.index))
    ax.set_xlabel("rank")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if max(values.shape) > _MOST_ANNOTATED:
        ax.tick_params(labelsize="x-small")
        ax.figure.colorbar(image, ax=ax, label="%")
        return ax
    for (row, column), value in np.ndenumerate(values):
        if value >= 0.005:
            colour = "white" if value > 0.6 * values.max() else "black"
            ax.text(column, row, f"{100 * value:.0f}", ha="center", va="center", color=colour, fontsize="small")
    return ax


def scores(points: pd.Series, ax: Axes | None = None) -> Axes:
    """Each alternative's expected score, in the order given."""
    ax = axes_or_new(ax, 5, 1.2 + 0.35 * len(points))
    ax.bar_label(ax.barh(range(len(points)), points, color=ACCENT), fmt="%.1f", padding=3)
    ax.set_yticks(range(len(points)), map(literal, points.index))
    ax.set(xlabel="points", ylim=(len(points) - 0.5, -0.5))
    ax.margins(x=0.2)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
