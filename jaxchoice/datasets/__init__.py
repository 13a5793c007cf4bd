"""Embedded data, with its credit."""

from importlib.resources import files

import pandas as pd

RACES_CREDIT = "Data: F1DB (Marcel Overdijk and contributors, github.com/f1db/f1db), CC BY 4.0; reduced to team ranks."


def races() -> pd.DataFrame:
    """The teams' finishing order in all 252 Formula 1 races of 2014 to 2025, one row for each team in each race.

    The columns are `race`, `date`, `season`, `team`, `rank` (1 is best; teams with no classified car tie for last),
    `grid` (the team's best starting slot) and `street` (1 for a street circuit). See `RACES_CREDIT`.
    """
    with files(__name__).joinpath("races.csv").open("rb") as source:
        return pd.read_csv(source)
