"""Voting rules side by side."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxchoice.plots.canvas import labelled_rows, literals
from jaxchoice.plots.heat import shade
from jaxchoice.plots.tables import Labels, side_by_side, vote_table

_LETTERS_A_COLUMN = 13


def rules(outcomes: Any, ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Each alternative's chance of winning under each rule, with its score in brackets.

    Args:
        outcomes: `fit.vote(...)`, or `compare_rules(...)`, whose batch of draws is averaged.
    """
    table = vote_table(outcomes, labels)
    wins, scores = (side_by_side(table[column], 0) for column in ("wins", "score"))
    ax = labelled_rows(ax, wins.index, max(0.4 + 1.15 * wins.shape[1], 4.5))
    shade(ax, wins, np.vectorize(_cell)(wins, scores), darkest=1)
    headings = [textwrap.fill(rule, _LETTERS_A_COLUMN) for rule in literals(wins.columns)]
    ax.set_xticks(range(len(headings)), headings, fontsize="small")
    ax.set_xlabel("chance of winning (score)")
    return ax


def _cell(wins: float, score: float) -> str:
    return "" if np.isnan(wins) else f"{wins:.0%} ({score:.{1 if abs(score) >= 10 else 2}f})"
