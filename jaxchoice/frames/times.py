"""Time as users write it: numbers, months or dates."""

import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames.cells import quoted

_CLOCK = r"(?:[T ].*)?"
_ZONED_MIDNIGHT = r"[T ]00:00(?::00(?:\.0+)?)? ?(?:Z|[-+]\d\d:?\d\d)$"
_ADVICE = "give its format, such as --time-format %d/%m/%Y (time_format= in Python)"


def parse_times(values: pd.Index, name: object, time_format: str | None, instants: bool = False) -> np.ndarray:
    """The distinct `values` of column `name` as floats or as `datetime64`.

    Times with a zone are put in UTC. But unless they must be `instants`, midnights are dates, which have no zone.
    """
    if isinstance(values, pd.PeriodIndex):
        return values.to_timestamp().to_numpy()
    if pd.api.types.infer_dtype(values) == "date":
        values = pd.DatetimeIndex(values)
    if isinstance(values, pd.DatetimeIndex):
        are_dates = not instants and (values == values.normalize()).all()
        return (values.tz_convert(None) if values.tz and not are_dates else values.tz_localize(None)).to_numpy()
    if isinstance(values, pd.TimedeltaIndex):
        return (values / pd.Timedelta(days=1)).to_numpy(float)
    text = values.astype(str).str.strip().str.replace(r"^(\d{5,})\.0$", r"\1", regex=True)
    if time_format is None and not _compact_format(text):
        counted = pd.to_numeric(text, errors="coerce").to_numpy(float)
        if np.isfinite(counted).all():
            refuse_calendar_codes(text, name)
            return counted
        if np.isfinite(counted).any():
            stray, number = text[~np.isfinite(counted)][0], text[np.isfinite(counted)][0]
            raise InputError(f"column {quoted(name)} has {quoted(stray)} among numbers such as {number}")
    if time_format is None:
        if not instants and text.str.contains(_ZONED_MIDNIGHT).all():
            text = text.str.replace(_ZONED_MIDNIGHT, "", regex=True)
        text = text.str.replace(r"^(\d{1,4})[./](\d{1,2})[./](?=\d)", r"\1-\2-", regex=True)
    formats = [time_format] if time_format else _candidate_formats(text)
    try:
        readings = [pd.to_datetime(text, format=spelling, errors="coerce", utc=True) for spelling in formats]
    except (ValueError, re.error) as error:
        raise InputError(f"the time format {time_format!r} is not valid: {error}") from None
    complete = [reading for reading in readings if not reading.isna().any()]
    if not complete:
        stray = values[min((reading.isna() for reading in readings), key=np.sum).argmax() if readings else 0]
        wanted = f"a time in the format {time_format}" if time_format else "a time"
        raise InputError(f"column {quoted(name)} has {quoted(stray)}, which cannot be read as {wanted}; {_ADVICE}")
    if (differs := complete[0] != complete[-1]).any():
        example = quoted(values[differs.argmax()])
        raise InputError(f"in column {quoted(name)}, {example} may have the day or the month first; {_ADVICE}")
    return complete[0].tz_convert(None).to_numpy()


def refuse_calendar_codes(text: pd.Index, name: object) -> None:
    """Numbers such as 202052, 20204 and 2020.12 would jump at each new year, or fall out of order."""
    year = r"(?:19|20)\d\d"
    codes = {
        "weeks": text.str.fullmatch(year + r"(?:0[1-9]|[1-4]\d|5[0-3])").all() and text.str[:4].nunique() > 1,
        "quarters": text.str.fullmatch(year + "[1-4]").all() and text.str[:4].nunique() > 1,
        "months": text.str.fullmatch(year + r"\.(?:0?[1-9]|1[0-2])").all() and (text.str.len() == 7).any(),
    }
    for unit, suspected in codes.items():
        if suspected:
            raise InputError(
                f"column {quoted(name)} seems to hold years with {unit}, such as {text[-1]}: write them as dates, as in"
                " 2020-12 or 2020-12-21, or as a plain count"
            )


def _compact_format(text: pd.Index) -> str | None:
    """As plain numbers, 201212 and 201301 would lie 89 apart."""
    month = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])"
    for pattern, spelling in ((month, "%Y%m"), (month + r"(?:0[1-9]|[12]\d|3[01])", "%Y%m%d")):
        if text.str.fullmatch(pattern).all():
            return spelling
    return None


def _candidate_formats(text: pd.Index) -> list[str]:
    """Every reading that the spelling allows. Two-digit years allow too many."""
    if compact := _compact_format(text):
        return [compact]
    if text.str.fullmatch(r"\d{4}[-/]\d{1,2}(?:-\d{1,2}" + _CLOCK + ")?").any():
        return ["ISO8601"]
    if text.str.fullmatch(r"\d{1,2}-\d{1,2}-\d{4}" + _CLOCK).any():
        clock = ("", " %H:%M", " %H:%M:%S")[min(text[0].count(":"), 2)]
        return ["%d-%m-%Y" + clock, "%m-%d-%Y" + clock]
    if text.str.fullmatch(r"\d{1,2}[-/]\d{4}").any():
        return ["%m/%Y", "%m-%Y"]
    return ["mixed"] if (text.str.contains(r"\d{4}") & text.str.contains(r"[A-Za-z]")).all() else []


@dataclass(frozen=True)
class Clock:
    """The unit in which a fit measures gaps. Months count as equally long."""

    unit: Literal["unit", "month", "day"]

    @classmethod
    def suited_to(cls, times: np.ndarray) -> Self:
        if times.dtype.kind != "M":
            return cls("unit")
        dates = pd.DatetimeIndex(times)
        return cls("month" if (dates == dates.normalize()).all() and dates.is_month_start.all() else "day")

    def read(self, times: np.ndarray) -> np.ndarray:
        """`times` on this clock."""
        if (times.dtype.kind == "M") == (self.unit == "unit"):
            fitted, given = ("numbers", "dates") if self.unit == "unit" else ("dates", "numbers")
            raise InputError(f"the fit's times are {fitted}, but these are {given}")
        if self.unit == "unit":
            return times
        if self.unit == "day":
            return (times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
        month = times.astype("datetime64[M]")
        start, end = month.astype("datetime64[D]"), (month + np.timedelta64(1, "M")).astype("datetime64[D]")
        return month.astype(int) + (times - start) / (end - start)

    def labels(self, times: np.ndarray) -> pd.Index:
        """The inverse of `read`."""
        if self.unit == "unit":
            return pd.Index(times.astype(int) if (times % 1 == 0).all() else times)
        if self.unit == "month":
            month = np.floor(times).astype(int).astype("datetime64[M]")
            start, end = ((month + np.timedelta64(k, "M")).astype("datetime64[D]").astype(int) for k in (0, 1))
            times = start + times % 1 * (end - start)
        return pd.to_datetime(np.round(86_400_000 * times).astype(int), unit="ms")
