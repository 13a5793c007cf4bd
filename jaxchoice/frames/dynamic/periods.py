"""The periods of a table."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jaxchoice.frames.data import Times
from jaxchoice.frames.times import Clock


class Periods(NamedTuple):
    """The distinct times of a table, in order."""

    labels: pd.Index
    times: np.ndarray  # on `clock`
    clock: Clock

    @classmethod
    def of(cls, time: Times) -> tuple[Self, np.ndarray]:
        """The periods, and each case's."""
        clock = Clock.suited_to(time.values)
        times, first, period = np.unique(clock.read(time.values), return_index=True, return_inverse=True)
        return cls(time.labels[first], times, clock), period

    @property
    def gaps(self) -> np.ndarray:
        return np.diff(self.times, prepend=self.times[0])

    @property
    def usual_gap(self) -> float:
        return float(np.median(self.gaps[1:])) if len(self.times) > 1 else 0.0
