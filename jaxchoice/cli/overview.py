"""A dynamic fit's paths and forecast as one PNG image."""

import io
import math
from typing import TYPE_CHECKING

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jaxchoice import plots
from jaxchoice.cli.outlook import Outlook
from jaxchoice.plots.paths import PANEL_COLUMNS

if TYPE_CHECKING:
    from jaxchoice.frames.dynamic.result import DynamicFit

_MOST_PANELS = 48


def overview(fit: "DynamicFit", outlook: Outlook, credit: str | None) -> bytes:
    constants_only = fit.coding.formula.has_constants and len(fit.coding.formula.terms) == 1
    table, title = (fit.strengths(), "Strength against the field") if constants_only else (fit.paths(), "Coefficients")
    names = table.index.levels[1]
    if len(names) > _MOST_PANELS:
        table, title = table[table.index.isin(names[:_MOST_PANELS], 1)], f"{title} (the first {_MOST_PANELS})"
    heights = 0.4 + 1.7 * math.ceil(min(len(names), _MOST_PANELS) / PANEL_COLUMNS), 1.4 + 0.25 * len(outlook.ranks)
    figure = Figure((11, sum(heights)), 110, layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    plots.path_panels(table, top, constants_only, fit.source.get("time_format")).suptitle(f"{title}, with 95% bands")
    left, *right = bottom.subplots(
        1, 1 + outlook.scores.shape[1], sharey=True, width_ratios=[2.4] + [1] * outlook.scores.shape[1]
    )
    plots.rank_heatmap(outlook.ranks, left).set_title(f"Chance of each rank (%), for {outlook.subject}")
    for ax, name, title in zip(right, outlook.scores, ("Expected Borda score", "Expected points"), strict=False):
        plots.scores(outlook.scores[name], ax).set_title(title)
        ax.tick_params(labelleft=False)
    if outlook.scale:
        right[-1].set_xlabel(f"points ({', '.join(map(str, outlook.scale[:3]))}, …, {outlook.scale[-1]})")
    if credit:
        bottom.supxlabel(credit, fontsize="x-small", color="dimgrey")
    FigureCanvasAgg(figure).print_png(image := io.BytesIO())  # `savefig` would draw it twice
    return image.getvalue()
