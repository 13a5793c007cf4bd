"""A fit and its forecast, as text and as JSON."""

import json
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from jaxchoice.frames.dynamic_fit import DynamicFit
from jaxchoice.frames.summary import tabulate
from jaxchoice.voting.borda import expected_points


@dataclass(frozen=True, eq=False)
class Report:
    fit: DynamicFit
    forecast: pd.DataFrame  # alternative × rank
    subject: str  # of the forecast
    credit: str | None = None
    time_format: str | None = None

    @cached_property
    def borda(self) -> pd.Series:
        """Expected scores, the highest first."""
        scores = expected_points(self.forecast.to_numpy(), self.forecast.shape[1])
        return pd.Series(scores, self.forecast.index, name="expected_borda").sort_values(ascending=False, kind="stable")

    @property
    def ranks(self) -> pd.DataFrame:
        return self.forecast.loc[self.borda.index]

    def text(self) -> str:
        table = tabulate((100 * self.ranks).assign(Borda=self.borda), "{:.1f}")
        title = f"Chance of each rank in percent, and expected Borda score, for {self.subject}"
        return "\n\n".join(filter(None, [self.fit.summary(), f"{title}\n{table}", self.credit]))

    def json(self) -> str:
        fit = self.fit
        content = {
            "model": "dynamic_probit",
            "formula": fit.coding.formula.text,
            "log_likelihood": fit.llf,
            "converged": fit.converged,
            "n_cases": fit.nobs,
            "n_periods": len(fit.periods.times),
            "base": str(fit.coding.alternatives[fit.coding.base]),
            "params": fit.params.to_dict(),
            "bse": fit.bse.to_dict(),
            "drift": fit.drift.to_dict(),
            "time_unit": fit.periods.clock.unit,
            "error_cov_from_base": fit.error_cov_from_base.to_dict(),
            "next_ranks": self.ranks.T.to_dict("list"),
            "expected_borda": self.borda.to_dict(),
            "notes": [*fit.notes, *filter(None, [self.credit])],
        }
        return json.dumps(content, indent=2, allow_nan=False)
