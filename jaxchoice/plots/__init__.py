"""Matplotlib figures from results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from jaxchoice.plots.intervals import estimates
from jaxchoice.plots.paths import filters, path_panels, paths
from jaxchoice.plots.ranks import borda, rank_heatmap, scores
from jaxchoice.plots.traces import learning
from jaxchoice.plots.voting import rules

__all__ = ["borda", "estimates", "filters", "learning", "path_panels", "paths", "rank_heatmap", "rules", "scores"]
