"""Paths over time, with bands."""

import math

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from jaxchoice.errors import InputError
from jaxchoice.frames import cells
from jaxchoice.frames.times import parse_times
from jaxchoice.plots.canvas import ACCENT, axes_or_new, literal

PANEL_COLUMNS = 4
_BAND = 1.96


def paths(table: pd.DataFrame, name: object, ax: Axes | None = None, time_format: str | None = None) -> Axes:
    """The path of `name` in `fit.paths()` or `fit.strengths()`, with its 95% band."""
    if name not in table.index.unique(1):
        raise cells.unknown("path", name, table.index.unique(1))
    ax, path = axes_or_new(ax, 6, 3.5), table.xs(name, level=1)
    labels = table.index.unique(0)
    try:
        times = parse_times(labels, "time", time_format)
    except InputError:
        # The labels are in order, and the axis says that their spacing is not shown.
        times = np.arange(len(labels))
        ax.set_xlabel("period")
    x = times[labels.get_indexer(path.index)]
    if len(x) == 1:
        ax.errorbar(x, path["mean"], _BAND * path["sd"], color=ACCENT, marker="o")
    ax.fill_between(
        x, path["mean"] - _BAND * path["sd"], path["mean"] + _BAND * path["sd"], color=ACCENT, alpha=0.22, lw=0
    )
    ax.plot(x, path["mean"], color=ACCENT)
    if x.dtype.kind == "M":
        locator = mdates.AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set(major_locator=locator, major_formatter=mdates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        ax.ticklabel_format(axis="x", useOffset=False)
    ax.set_title(literal(name), fontsize="medium")
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def path_panels(
    table: pd.DataFrame, figure: FigureBase | None = None, share_scale: bool = False, time_format: str | None = None
) -> FigureBase:
    """A panel for every path of `table`."""
    names = table.index.remove_unused_levels().levels[1]
    columns = min(len(names), PANEL_COLUMNS)
    rows = math.ceil(len(names) / columns)
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(3 * columns, 2.2 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=share_scale, squeeze=False).ravel()
    for name, ax in zip(names, panels, strict=False):
        paths(table, name, ax, time_format).tick_params(labelbottom=True)
    for ax in panels[len(names) :]:
        ax.remove()
    return figure
