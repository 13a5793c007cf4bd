"""What each command does."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import jax
import platformdirs

from jaxchoice import datasets
from jaxchoice.cli import output, settings
from jaxchoice.cli.fit_report import dynamic_report, static_report
from jaxchoice.cli.outlook import NEXT_PERIOD, Outlook
from jaxchoice.cli.output import Report
from jaxchoice.cli.progress import progress_bar
from jaxchoice.cli.tables import holds_ballots, read_data
from jaxchoice.errors import InputError, printable
from jaxchoice.frames import fitting
from jaxchoice.frames.data import ChoiceData
from jaxchoice.frames.formula import Formula
from jaxchoice.frames.text import tabulate

_NEXT_RACE = "2026-03-08"
_TOP_TEN_POINTS = (25, 18, 15, 12, 10, 8, 6, 4, 2, 1)
_SHOWN_CASES = 20


def compute(options: Namespace) -> Report:
    """Carry out the command, without writing any of its results."""
    data, saved, target = (getattr(options, name, None) for name in ("file", "fit", "save"))
    if options.out is not None:
        kept = [data] if options.command == "update" else [data, saved]
        output.require_writable("--out", options.out, output.FILES[options.command], kept)
    if target is not None:
        output.require_writable("--save", target.parent, [target.name], [data])
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("jaxchoice") / "compiled"))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.03)
    return _COMMANDS[options.command](options)


def deliver(report: Report, options: Namespace) -> str:
    """Write the files, and return the text to print."""
    text, target = report.json() if options.json else report.text, getattr(options, "save", None)
    if options.out is not None:
        output.write_files(options.out, report.files)
        _tell(f"The results are in {options.out}")
    if target is not None:
        target.parent.mkdir(parents=True, exist_ok=True)
        report.files["model.fit"](target)
        _tell(f"The fit is saved as {target}")
    elif options.command == "update" and options.out is None:
        _tell("The updated fit was not saved: pass --save or --out to keep it")
    return text


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _demo(options: Namespace) -> Report:
    races = datasets.races()
    columns: dict[str, Any] = {"case": "race", "alternative": "team", "time": "date"}
    with progress_bar() as progress:
        data = ChoiceData.from_long(races, **columns)
        fit = fitting.fit("rank ~ 1", data, "dynamic_probit", ranked=True, progress=progress)
    field = races[races.date == races.date.max()].assign(race="next", date=_NEXT_RACE)
    ranks = fit.rank_probabilities(ChoiceData.from_long(field, **columns)).loc["next"].loc[field.team]
    return dynamic_report(fit, Outlook(ranks, f"a race on {_NEXT_RACE}", _TOP_TEN_POINTS), credit=datasets.RACES_CREDIT)


def _fit(options: Namespace) -> Report:
    chosen, formula = settings.model_settings(options), options.formula
    if holds_ballots(options):
        chosen["ranked"], formula = True, formula or "rank ~ 1"
    if formula is None:
        raise InputError('a table needs a formula, such as --formula "chosen ~ cost | income"')
    data = read_data(options, Formula.parse(formula), {}, outcome=True, cluster=options.cluster)
    with progress_bar() as progress:
        fit = fitting.fit(formula, data, progress=progress, **chosen)
    if _is_dynamic(fit):
        return dynamic_report(fit, filtered=options.filter is not None, check=options.check)
    return static_report(fit)


def _predict(options: Namespace) -> Report:
    fit = _load(options)
    unneeded = _unneeded(fit) + ([] if options.score else ["counts", "weights"])
    if options.score and fit.model == "mixed":
        unneeded.remove("person")
    data = read_data(options, fit.coding.formula, fit.source, outcome=options.score, unneeded=unneeded)
    table = fit.predict(data)
    lines = [f"Choice probabilities, by {printable(table.index.name)}", tabulate(table[:_SHOWN_CASES], "{:.4f}")]
    facts = {"probabilities": table}
    if len(table) > _SHOWN_CASES:
        lines.append(f"and {len(table) - _SHOWN_CASES:,} more cases, which --out and --json give")
    if options.score:
        facts = {"log_likelihood": fit.score(data)} | facts
        lines.append(f"\nLog likelihood of the outcomes: {facts['log_likelihood']:,.2f}")
    return Report("\n".join(lines), facts, {"predictions.csv": table})


def _ranks(options: Namespace) -> Report:
    fit = _load(options)
    data = _population(options, fit)
    by_case = fit.rank_probabilities(data, options.top)
    subject = NEXT_PERIOD if data is None and _is_dynamic(fit) else "the cases that offer each alternative"
    outlook = Outlook(fit.mean_ranks(data, options.top), subject)
    facts = {"mean_ranks": outlook.ranks, **dict(outlook.scores.items()), "case_ranks": by_case}
    files = {"case_ranks.csv": by_case, "mean_ranks.csv": outlook.ranks.join(outlook.scores)}
    return Report(outlook.text(), facts, files)


def _vote(options: Namespace) -> Report:
    fit, rules = _load(options), settings.rules(options.rules)
    table = fit.vote(_population(options, fit), rules, options.voters, draws=options.draws, seed=options.seed)
    parts = ["Scores with 95% intervals, and the chance of winning"]
    for rule in table.index.unique(0):
        rows = table.loc[rule].sort_values(["wins", "score"], ascending=False, kind="stable")
        parts.append(f"{printable(rule)}\n{tabulate(rows[['score', 'lower', 'upper', 'wins']], '{:.3f}')}")
    return Report("\n\n".join(parts), {"voters": options.voters, "rules": table}, {"votes.csv": table})


def _update(options: Namespace) -> Report:
    if not _is_dynamic(fit := _load(options)):
        raise InputError(
            f"only a dynamic probit can be updated, and {options.fit} is {fit.model!r}: fit all the data again"
        )
    from jaxchoice.frames.dynamic.updating import clusters_are_people

    cluster = None if clusters_are_people(fit) else fit.learning.cluster
    data = read_data(options, fit.coding.formula, fit.source, outcome=True, cluster=cluster)
    return dynamic_report(fit.update(data))


def _load(options: Namespace) -> Any:
    from jaxchoice.frames.files.saving import load

    return load(options.fit)


def _is_dynamic(fit: Any) -> bool:
    return bool(fit.model == "dynamic_probit")


def _unneeded(fit: Any) -> list[str]:
    """The roles that change no prediction."""
    return ["person"] if _is_dynamic(fit) else ["person", "time"]


def _population(options: Namespace, fit: Any) -> ChoiceData | None:
    if options.file is None:
        return None
    return read_data(options, fit.coding.formula, fit.source, outcome=False, unneeded=_unneeded(fit))


_COMMANDS: dict[str, Callable[[Namespace], Report]] = {
    "demo": _demo,
    "fit": _fit,
    "predict": _predict,
    "ranks": _ranks,
    "vote": _vote,
    "update": _update,
}
