"""Observed choices and rankings as arrays, and their linear inequalities."""

from jaxchoice.observations.inequalities import Inequalities
from jaxchoice.observations.records import Observations

__all__ = ["Inequalities", "Observations"]
