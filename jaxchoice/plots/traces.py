"""How learning went."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from jaxchoice.plots.canvas import add_legend, axes_or_new, literals, room_for, series_style
from jaxchoice.plots.tables import named, trace_values

_UNEVEN_LENGTHS = 10


def learning(result: Any, ax: Axes | None = None) -> Axes:
    """The log likelihood after each evaluation, with a point on the last.

    Args:
        result: that of `jaxchoice.learn`, a sequence of log likelihoods, or several of these by name. If one is over
            ten times as long as another, evaluations are on a logarithmic axis.
    """
    traces = {name: trace_values(one) for name, one in named(result).items()}
    compared, lengths = None not in traces, [len(trace) for trace in traces.values()]
    ax, lines = axes_or_new(ax, 5.5 + compared * (0.7 + room_for(literals(traces))), 3.2), []
    for position, trace in enumerate(traces.values()):
        lines += ax.plot(np.arange(1, len(trace) + 1), trace, markevery=[len(trace) - 1], **series_style(position))
    if max(lengths) > _UNEVEN_LENGTHS * min(lengths):
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    if compared:
        add_legend(ax, lines, traces)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="evaluation", ylabel="log likelihood")
    ax.grid(alpha=0.25)
    return ax
