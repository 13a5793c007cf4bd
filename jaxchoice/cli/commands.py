"""What each command does. Each returns the text to print."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import platformdirs
from tqdm import tqdm

from jaxchoice import datasets
from jaxchoice.cli.output import prepare_folder, write_files
from jaxchoice.cli.report import Report
from jaxchoice.errors import InputError
from jaxchoice.frames import fitting
from jaxchoice.frames.data import ChoiceData
from jaxchoice.frames.dynamic.result import DynamicFit
from jaxchoice.frames.files.reading import read_table
from jaxchoice.frames.formula import Formula

_NEXT_RACE = "2026-03-08"
_TOP_TEN_POINTS = (25, 18, 15, 12, 10, 8, 6, 4, 2, 1)


def demo(options: Namespace) -> str:
    prepare_folder(options.out)
    races = datasets.races()
    columns = {"case": "race", "alternative": "team", "time": "date"}
    result = _fit("rank ~ 1", ChoiceData.from_long(races, **columns), model="dynamic_probit", ranked=True)
    field = races[races.date == races.date.max()].assign(race="next", date=_NEXT_RACE)
    ranks = result.rank_probabilities(ChoiceData.from_long(field, **columns)).loc["next"].loc[field.team]
    report = Report(result, ranks, f"a race on {_NEXT_RACE}", credit=datasets.RACES_CREDIT, scale=_TOP_TEN_POINTS)
    return _deliver(report, options)


def fit(options: Namespace) -> str:
    prepare_folder(options.out, keep=options.file)
    formula = Formula.parse(options.formula)
    roles = ("case", "alternative", "time", "available", "person", "counts", "weights")
    columns = {role: getattr(options, role) for role in roles if getattr(options, role) is not None}
    wanted = [*columns.values(), formula.outcome, *formula.columns]
    table = read_table(options.file, wanted, encoding=options.encoding, decimal=options.decimal)
    data = ChoiceData.from_long(table, **columns, time_format=options.time_format)
    choices = {name: getattr(options, name) for name in ("model", "base", "ranked", "constant", "independent_errors")}
    if options.check and data.weights is not None:
        raise InputError("--check needs a likelihood, and sampling weights do not give one")
    result = _fit(options.formula, data, filter=options.filter or "ep", seed=options.seed, **choices)
    check = result.check() if options.check else None
    subject = "the last period's cases, one period on"
    return _deliver(
        Report(
            result, result.next_ranks(), subject, time_format=options.time_format, filter=options.filter, check=check
        ),
        options,
    )


def _deliver(report: Report, options: Namespace) -> str:
    if options.out is not None:
        write_files(options.out, report)
        print(f"Tables and figures are in {options.out}", file=sys.stderr)
    return report.json() if options.json else report.text()


def _fit(formula: str, data: ChoiceData, **options: Any) -> DynamicFit:
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("jaxchoice") / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    with _progress_bar() as progress:
        return fitting.fit(formula, data, progress=progress, **options)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, float], None]]:
    """On standard error. It appears with the first report, so that a message about bad input stands alone."""
    bars: list[tqdm] = []

    def report(evaluations: int, log_likelihood: float) -> None:
        if not bars:
            pace = 0.1 if sys.stderr.isatty() else 10
            bars.append(
                tqdm(desc="Learning", bar_format="{desc}: {n} evaluations in {elapsed}{postfix}", mininterval=pace)
            )
        if evaluations:
            bars[0].set_postfix_str(f"log likelihood {log_likelihood:,.2f}", refresh=False)
            bars[0].update(evaluations - bars[0].n)

    try:
        yield report
    finally:
        for bar in bars:
            bar.close()
