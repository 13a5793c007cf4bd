"""Matplotlib figures from results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from jaxchoice.plots.paths import path_panels, paths
from jaxchoice.plots.ranks import rank_heatmap, scores

__all__ = ["path_panels", "paths", "rank_heatmap", "scores"]
