"""Observed choices and rankings as arrays, and their linear inequalities."""

from jaxchoice.observations.inequalities import Inequalities, Rows
from jaxchoice.observations.records import Observations, require_observations

__all__ = ["Inequalities", "Observations", "Rows", "require_observations"]
