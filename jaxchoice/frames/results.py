"""What every fitted model offers, with the user's labels on all that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import pandas as pd

from jaxchoice.frames.coding import Coding
from jaxchoice.frames.collective import Rationed
from jaxchoice.frames.data import ChoiceData
from jaxchoice.frames.display import fit_page
from jaxchoice.frames.predictions import Scenario
from jaxchoice.frames.sample import Sample
from jaxchoice.frames.text import Summary
from jaxchoice.voting.positional import Rule


class Fit(ABC):
    """What `fit` returns. Predictions need no outcome, and give zeros to an alternative that is not on offer."""

    coding: Coding
    ranked: bool
    source: dict[str, Any]  # how the fitted data were read

    @abstractmethod
    def summary(self) -> Summary:
        """The fit as text."""

    @abstractmethod
    def _scenario(self, data: ChoiceData | None) -> Scenario:
        """The cases of `data` under this fit."""

    def _repr_html_(self) -> str:
        return fit_page(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that `jaxchoice.load` reads. Any older file stays whole until the new one is complete."""
        from jaxchoice.frames.files import saving

        saving.save(self, path)

    def predict(self, data: ChoiceData) -> pd.DataFrame:
        """case × alternative: choice probabilities."""
        return self._scenario(data).choice_probabilities()

    def rank_probabilities(
        self, data: ChoiceData, top: int | None = None, *, points: int | None = None
    ) -> pd.DataFrame:
        """(case, alternative) × rank. `points` is as in `jaxchoice.rank_probabilities`."""
        return self._scenario(data).rank_probabilities(top, points)

    def mean_ranks(self, data: ChoiceData | None = None, top: int | None = None) -> pd.DataFrame:
        """alternative × rank, averaged over the cases that offer each alternative. `data` is as in `vote`."""
        return self._scenario(data).mean_ranks(top)

    def expected_borda(self, data: ChoiceData, m: int | None = None) -> pd.DataFrame:
        """case × alternative: the expected Borda-m score. By default m is the number of alternatives on offer."""
        return self._scenario(data).expected_borda(m)

    def score(self, data: ChoiceData) -> float:
        """The log likelihood of held-out data. Counts count, and weights are scaled to average 1."""
        return self._scenario(data).log_likelihood(Sample.coded_by(self.coding, data, self.ranked))

    def vote(
        self,
        data: ChoiceData | None = None,
        rules: Sequence[Rule] | Mapping[str, Rule] | None = None,
        voters: int | None = None,
        *,
        draws: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """(rule, alternative) × ["score", "score_sd", "lower", "upper", "wins", "wins_error"]: rules side by side.

        Args:
            data: the electorate. A dynamic fit needs it all at one time, and by default takes that of `next_ranks`.
            rules: those of `compare_rules`.
            voters: how many are drawn from the electorate, for positional rules. By default they are very many.
            draws: of the parameters; by default 32 to 1,024, fewer for larger jobs. `wins_error` is their noise, and
                `lower` and `upper` hold 95% of their scores.
        """
        return self._scenario(data).population(draws, seed).vote(rules, voters, seed)

    def ration(
        self,
        data: ChoiceData | None = None,
        capacities: Mapping[Any, float] | None = None,
        top: int | None = None,
        *,
        draws: int | None = None,
        seed: int = 0,
    ) -> Rationed:
        """Serve the people of `data` in random order. `capacities` are shares of them, and 0 withdraws an alternative.

        `top` is as in `jaxchoice.ration`, and the rest as in `vote`.
        """
        return self._scenario(data).population(draws, seed).ration({} if capacities is None else capacities, top)
