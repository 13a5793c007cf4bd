"""Embedded data, with its credit."""

from importlib.resources import files

import pandas as pd

RACES_CREDIT = "Data: F1DB (Marcel Overdijk and contributors, github.com/f1db/f1db), CC BY 4.0; reduced to team ranks."


def races() -> pd.DataFrame:
    """The teams' finishing order in all 252 Formula 1 races of 2014 to 2025, one row for each team in each race.

    The columns are `race`, `date`, `season`, `team`, `rank` (1 is best; teams with no classified car tie for last),
    `grid` (the team's best starting slot) and `street` (1 for a street circuit). See `RACES_CREDIT`.
    """
    return _read("races.csv")


def travel_modes() -> pd.DataFrame:
    """210 trips between Sydney, Canberra and Melbourne in 1987, one row for each of air, train, bus and car.

    The columns are `case`, `alt`, `chosen`, `ttme` (minutes of waiting), `invc` (dollars), `invt` (minutes in the
    vehicle), `gc` (generalised cost), `hinc` (household income in thousands) and `psize` (party size). The sample has
    more of the rare modes than the population. From Greene and Hensher (1997), in the public domain.
    """
    return _read("travelmode.csv")


def _read(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as source:
        return pd.read_csv(source)
