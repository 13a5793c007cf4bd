"""Estimates with their intervals."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes

from jaxchoice.errors import InputError
from jaxchoice.frames import cells
from jaxchoice.plots.canvas import add_legend, labelled_rows, literals, room_for, series_style
from jaxchoice.plots.tables import Labels, interval_table, named


def estimates(
    result: Any, terms: Iterable[Any] | None = None, ax: Axes | None = None, *, labels: Labels = None
) -> Axes:
    """Estimates as points and their intervals as lines. One that has no interval is a hollow point.

    Args:
        result: a fit or the result of `bayesian_probit`, for 95% intervals; a table with intervals, such as those of
            `willingness_to_pay`, `shares` and `ration`; or several of these by name, to compare them.
        terms: the rows to draw, in order. By default all.
    """
    tables = {name: interval_table(one, labels) for name, one in named(result).items()}
    known = list(dict.fromkeys(term for table in tables.values() for term in table.index))
    rows = known if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if not rows:
        raise InputError("terms must name at least one estimate")
    if unknown := [term for term in rows if term not in known]:
        raise cells.unknown("estimate", unknown[0], known)
    compared = None not in tables
    ax = labelled_rows(ax, rows, 5 + compared * (0.7 + room_for(literals(tables))), 0.18 + 0.12 * len(tables))
    ax.axvline(0, color="grey", lw=0.8)
    handles = []
    for position, table in enumerate(tables.values()):
        style = series_style(position, linestyle="", markersize=5)
        shift = 0.7 * (position - (len(tables) - 1) / 2) / len(tables)
        shown = table[[term in rows for term in table.index]]
        shown = shown.assign(row=[rows.index(term) + shift for term in shown.index])
        bare = shown["lower"].isna()
        ax.hlines(shown["row"][~bare], shown["lower"][~bare], shown["upper"][~bare], color=style["color"])
        handles += ax.plot(shown["estimate"][~bare], shown["row"][~bare], **style)
        ax.plot(shown["estimate"][bare], shown["row"][bare], **style, markerfacecolor="white")
    if compared:
        add_legend(ax, handles, tables)
    ax.grid(axis="x", alpha=0.25)
    return ax
