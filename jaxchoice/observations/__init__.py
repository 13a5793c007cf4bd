"""Observed choices and rankings as arrays, and their linear inequalities."""

from jaxchoice.observations.inequalities import Inequalities
from jaxchoice.observations.records import Observations, require_observations

__all__ = ["Inequalities", "Observations", "require_observations"]
