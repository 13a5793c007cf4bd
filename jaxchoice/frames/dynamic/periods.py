"""The periods of a table."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.data import ChoiceData, Times
from jaxchoice.frames.times import Clock, refuse_calendar_codes

MOST_PERIODS = 20_000
MOST_STATE_ENTRIES = 2**26


class Periods(NamedTuple):
    """The distinct times of a table, in order."""

    labels: pd.Index
    times: np.ndarray  # on `clock`
    clock: Clock

    @classmethod
    def of(cls, time: Times, clock: Clock | None = None) -> tuple[Self, np.ndarray]:
        """The periods, and each case's."""
        clock = clock or Clock.suited_to(time.values)
        times, first, period = np.unique(clock.read(time.values), return_index=True, return_inverse=True)
        return cls(time.labels[first], times, clock), period

    def extended(self, time: Times, cases: pd.Index) -> tuple["Periods", np.ndarray]:
        """With the periods of later cases, which may start in the last of these, and each of those cases' period."""
        later, period = self.of(self._conformed(time), self.clock)
        if later.times[0] < self.times[-1]:
            raise InputError(
                f"case {quoted(cases[period.argmin()])} has the time {quoted(later.labels[0])}, before the fit's last"
                f" period, {quoted(self.labels[-1])}. A fit keeps no cases of earlier periods, so it cannot redo them:"
                " leave those cases out, or fit all the data again"
            )
        shared = int(later.times[0] == self.times[-1])
        times = np.append(self.times, later.times[shared:])
        labels = self.labels if shared == len(later.times) else self.labels.append(later.labels[shared:])
        if _spelling(labels) != _spelling(self.labels):
            labels = self.clock.labels(times)
        return Periods(labels.rename(self.labels.name), times, self.clock), period + len(self.times) - shared

    def read(self, time: Times) -> np.ndarray:
        """The times of other cases, on this clock."""
        return self.clock.read(self._conformed(time).values)

    def _conformed(self, time: Times) -> Times:
        """A few times can mislead on their own: week codes pass for a count, and one hour of the day for a date."""
        if self.clock.unit == "unit":
            refuse_calendar_codes(self.labels.astype(str).append(time.labels.unique().astype(str)), time.labels.name)
        return time._replace(values=time.instants) if self.clock.unit == "day" and (self.times % 1).any() else time

    @property
    def usual_gap(self) -> float:
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.0


def _spelling(labels: pd.Index) -> tuple[str, set[str]]:
    """Their type, and what stands between their numbers and words."""
    return labels.inferred_type, set(labels.astype(str).str.replace(r"\w+", "", regex=True))


def times_of(data: ChoiceData) -> Times:
    if data.time is None:
        raise InputError("the dynamic probit needs each case's time: pass --time COLUMN (time= in from_long)")
    return data.time


def require_room(time: Times, n_periods: int, n_coefficients: int, clustered: bool) -> None:
    """Every period holds several matrices of the state's size, which clusters double."""
    most = min(MOST_PERIODS, MOST_STATE_ENTRIES // (n_coefficients * (1 + clustered)) ** 2)
    if n_periods > most:
        raise InputError(
            f"column {quoted(time.labels.name)} gives {n_periods:,} periods, and the limit for {n_coefficients}"
            f" coefficients is {most:,}. Is it a timestamp or an id, as {quoted(time.labels[-1])} may be? Cases with"
            " the same time form a period, so round the times to days or months"
        )
