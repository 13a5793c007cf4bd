"""A rank distribution with the scores that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxchoice.frames.text import tabulate
from jaxchoice.voting.positional import Rule, mean_points, rule_points

NEXT_PERIOD = "the last period's cases, one period on"


@dataclass(frozen=True, eq=False)
class Outlook:
    distribution: pd.DataFrame  # alternative × rank
    subject: str
    scale: tuple[int, ...] | None = None  # points for the first ranks, to report beside Borda's

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Expected points under each rule, the highest Borda score first."""
        ranks, n = self.distribution.to_numpy(), self.distribution.shape[1]
        rules: dict[str, Rule | None] = {"expected_borda": "borda", "expected_points": self.scale}
        columns = {name: mean_points(ranks, rule_points(rule, n, np.array(n))) for name, rule in rules.items() if rule}
        scores = pd.DataFrame(columns, self.distribution.index)
        return scores.sort_values("expected_borda", ascending=False, kind="stable")

    @property
    def ranks(self) -> pd.DataFrame:
        return self.distribution.loc[self.scores.index]

    def text(self) -> str:
        scores = self.scores.rename(columns={"expected_borda": "Borda", "expected_points": "Points"})
        title = f"Chance of each rank in percent, and expected Borda score, for {self.subject}"
        if self.scale:
            title += f"\nPoints: those expected on the scale {', '.join(map(str, self.scale))}"
        return f"{title}\n{tabulate((100 * self.ranks).join(scores), '{:.1f}')}"
