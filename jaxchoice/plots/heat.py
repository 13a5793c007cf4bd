"""A table of probabilities as shaded cells."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxchoice.plots.canvas import literals

_MOST_TICKS = 30


def shade(ax: Axes, chances: pd.DataFrame, texts: np.ndarray | None, darkest: float) -> None:
    """In percent, on axes with `labelled_rows`. Without `texts` for the cells, a colour bar gives the scale."""
    values = chances.to_numpy(float)
    image = ax.imshow(100 * values, cmap="Blues", vmin=0, vmax=100 * darkest, aspect="auto", interpolation="nearest")
    step = -(-chances.shape[1] // _MOST_TICKS)
    ax.set_xticks(range(0, chances.shape[1], step), literals(chances.columns)[::step])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if texts is None:
        ax.tick_params(axis="x", labelsize="x-small")
        ax.figure.colorbar(image, ax=ax, label="%", aspect=40)
        return
    for (row, column), text in np.ndenumerate(texts):
        if text:
            colour = "white" if values[row, column] > 0.65 * darkest else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
