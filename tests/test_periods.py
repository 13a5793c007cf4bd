"""Later times, written differently from the fit's."""

import datetime

import numpy as np
import pandas as pd
import pytest

import jaxchoice as jc
from jaxchoice.frames.data import Times
from jaxchoice.frames.dynamic.periods import Periods
from jaxchoice.frames.times import parse_times

MONTHS = pd.date_range("2024-02-01", periods=4, freq="MS")


def times(labels, time_format=None):
    labels = pd.Index(labels, name="when")
    return Times(labels, *(parse_times(labels, "when", time_format, instants) for instants in (False, True)))


def extended(earlier, later):
    return Periods.of(earlier)[0].extended(later, pd.RangeIndex(len(later.labels)))[0]


@pytest.mark.parametrize(
    "earlier",
    [
        times(MONTHS[:3].tz_localize("Europe/Berlin")),
        times(MONTHS[:3].tz_localize("America/Chicago").astype(str)),
        times(MONTHS[:3].strftime("%d.%m.%Y"), "%d.%m.%Y"),
        times([datetime.date(2024, month, 1) for month in (2, 3, 4)], "%d/%m/%Y"),
    ],
    ids=["zone", "offset", "day first", "date objects"],
)
@pytest.mark.parametrize("later", [MONTHS[2:], MONTHS[2:].astype(str)], ids=["dates", "text"])
def test_one_date_is_one_period_with_one_kind_of_label(earlier, later):
    periods = extended(earlier, times(later))
    assert (periods.clock.unit, np.diff(periods.times).tolist()) == ("month", [1, 1, 1])
    assert periods.labels.tolist() == MONTHS.tolist()


def test_labels_that_are_spelt_alike_stay():
    assert extended(times(["Feb 2024"]), times(["March 2024"])).labels.tolist() == ["Feb 2024", "March 2024"]


@pytest.mark.parametrize(("earlier", "later"), [([20243, 20244], [20251]), ([202451, 202452], [202501])])
def test_calendar_codes_are_refused_when_the_year_turns(earlier, later):
    with pytest.raises(jc.InputError, match="seems to hold years with"):
        extended(times(earlier), times(later))


@pytest.mark.parametrize("spelt", [False, True])
def test_hours_stay_even_through_midnight_and_a_change_of_the_clocks(spelt):
    night = pd.date_range("2024-10-26 22:00", periods=7, freq="h", tz="Europe/Berlin")
    labels = night.astype(str) if spelt else night
    periods = Periods.of(times(labels[:2]))[0]
    for hour in range(2, 7):
        periods = periods.extended(times(labels[[hour]]), pd.RangeIndex(1))[0]
    np.testing.assert_allclose(24 * np.diff(periods.times), np.ones(6))
