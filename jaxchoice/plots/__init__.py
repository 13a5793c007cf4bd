"""Matplotlib figures from results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from jaxchoice.plots.paths import path_panels, paths
from jaxchoice.plots.ranks import borda, rank_heatmap

__all__ = ["borda", "path_panels", "paths", "rank_heatmap"]
