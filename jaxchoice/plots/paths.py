"""Paths over time, with bands."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jaxchoice.errors import InputError
from jaxchoice.frames import cells
from jaxchoice.frames.times import parse_times
from jaxchoice.plots.canvas import (
    add_footer_legend,
    add_legend,
    axes_or_new,
    literals,
    new_figure,
    open_frame,
    room_for,
    series_style,
)
from jaxchoice.plots.tables import Labels, named, path_table, with_band

PANEL_COLUMNS = 4


def paths(
    result: Any, name: Any, ax: Axes | None = None, time_format: str | None = None, *, labels: Labels = None
) -> Axes:
    """The path of one coefficient or strength, with its 95% band.

    Args:
        result: a dynamic fit, whose smoothed path is drawn; `fit.paths(...)` or `fit.strengths()`; or the result of
            `jaxchoice.filter` or `smooth`.
        name: of the path. An array result's are its `labels`, or else its positions.
        time_format: as in `ChoiceData.from_long`.
    """
    table = path_table(result, "smoothed", labels)
    _require_path([table], name)
    ax = axes_or_new(ax, 6, 3.5)
    _draw([table], name, ax, time_format)
    return ax


def filters(
    results: Mapping[Any, Any],
    name: Any,
    ax: Axes | None = None,
    time_format: str | None = None,
    *,
    labels: Labels = None,
) -> Axes:
    """One path by several methods. The first one's 95% band is shaded, and the others' are outlined.

    Args:
        results: by name, what `paths` takes, except that a fit gives its filtered path. An array `[periods, p]`, such
            as a simulation's true states, is a black line without a band.
    """
    tables = _filtered_tables(results, labels)
    _require_path(tables, name)
    ax = axes_or_new(ax, 6.7 + room_for(literals(named(results))), 3.5)
    add_legend(ax, _draw(tables, name, ax, time_format), named(results))
    return ax


def path_panels(
    result: Any,
    figure: FigureBase | None = None,
    share_scale: bool = False,
    time_format: str | None = None,
    *,
    labels: Labels = None,
) -> FigureBase:
    """A panel for every path: of one result as in `paths`, or of several by name as in `filters`."""
    compared = isinstance(result, Mapping)
    tables = _filtered_tables(result, labels) if compared else [path_table(result, "smoothed", labels)]
    names = tables[0].index.remove_unused_levels().levels[1]
    for name in names:
        _require_path(tables, name)
    columns = min(len(names), PANEL_COLUMNS)
    rows = math.ceil(len(names) / columns)
    if figure is None:
        figure = new_figure(max(3.1 * columns, 8), 0.7 + 2.2 * rows)
    panels = figure.subplots(rows, columns, sharex=True, sharey=share_scale, squeeze=False).ravel()
    for name, title, ax in zip(names, literals(names), panels, strict=False):
        lines = _draw(tables, name, open_frame(ax), time_format)
        ax.title.set_text(title)  # shortened with the others in view
        ax.tick_params(labelbottom=True)
    for ax in panels[len(names) :]:
        ax.remove()
    if compared:
        add_footer_legend(figure, lines, result)
    return figure


def _filtered_tables(results: Any, labels: Labels) -> list[pd.DataFrame]:
    return [path_table(result, "filtered", labels) for result in named(results).values()]


def _require_path(tables: list[pd.DataFrame], name: Any) -> None:
    for table in tables:
        if name not in table.index.unique(1):
            raise cells.unknown("path", name, table.index.unique(1))


def _draw(tables: list[pd.DataFrame], name: Any, ax: Axes, time_format: str | None) -> list[Line2D]:
    """Returns each table's line of means."""
    periods = tables[0].index.unique(0).append([table.index.unique(0) for table in tables[1:]]).unique()
    times, lines = _time_axis(ax, periods, time_format), []
    for position, table in enumerate(tables):
        path = table.xs(name, level=1)
        known = not path["sd"].any()
        x, band = times[periods.get_indexer(path.index)], with_band(path["mean"], path["sd"])
        style = series_style(position)
        if len(x) > 1:
            style["marker"] = ""
        if known:
            style.update(color="black", lw=1)
        lines += ax.plot(x, band["estimate"], **style)
        if len(x) == 1:
            ax.vlines(x, band["lower"], band["upper"], color=style["color"])
        elif position == 0:
            ax.fill_between(x, band["lower"], band["upper"], color=style["color"], alpha=0.22, lw=0)
        elif not known:
            ax.plot(x, band[["lower", "upper"]].to_numpy(), **style, lw=0.6, alpha=0.7)
    ax.set_title(literals([name])[0], fontsize="medium")
    ax.grid(alpha=0.25)
    return lines


def _time_axis(ax: Axes, periods: pd.Index, time_format: str | None) -> np.ndarray:
    """Sets the ticks, and returns each period's place."""
    try:
        times = parse_times(periods, "time", time_format)
    except InputError:
        # The labels are in order, and the axis says that their spacing is not shown.
        periods = pd.RangeIndex(len(periods), name="period")
        times = periods.to_numpy()
    if periods.name == "period":
        ax.set_xlabel("period")
    if times.dtype.kind == "M":
        locator = mdates.AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set(major_locator=locator, major_formatter=mdates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        ax.ticklabel_format(axis="x", useOffset=False)
    return times
