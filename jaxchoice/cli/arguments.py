"""The commands and their options. It imports nothing heavy, so that `--help` is instant."""

import argparse
from pathlib import Path
from typing import Any

ROLES = {
    "case": "which choice a row belongs to; by default `case`, or in a wide table the line",
    "alternative": "which alternative a row of a long table describes; by default `alt`",
    "person": "who made the choice",
    "time": "numbers, months or dates",
    "counts": "how many times the case was observed",
    "weights": "sampling weights",
}

_PURPOSES = {
    "demo": "learn how Formula 1 teams' strengths drifted, and forecast the next race",
    "fit": "fit a model to a table or to ballots",
    "predict": "each case's choice probabilities under a saved fit",
    "ranks": "each alternative's chance of each rank, and its expected Borda score",
    "vote": "who wins under each voting rule, with the cases as the electorate",
    "update": "carry a saved dynamic probit on with later data",
}
_EXAMPLES = {
    "demo": """
  jaxchoice demo --out demo-output""",
    "fit": """
  jaxchoice fit trips.csv --formula "chosen ~ cost | income" --case trip --alternative mode --save trips.fit
  jaxchoice fit trips.csv --formula "chosen ~ cost" --model nested --nests public=bus,rail --json
  jaxchoice fit panel.dta --formula "chosen ~ cost + time" --model mixed --random time --person id
  jaxchoice fit survey.xlsx --formula "mode ~ time" --wide --alternatives bus car --varying "time=time_{}"
  jaxchoice fit ballots.soi --unranked below --save ballots.fit
  jaxchoice fit races.csv --formula "rank ~ 1" --ranked --case race --alternative team --time date --out results""",
    "predict": """
  jaxchoice predict trips.fit cheaper_bus.csv --out results
  jaxchoice predict trips.fit held_out.csv --score --json""",
    "ranks": """
  jaxchoice ranks trips.fit trips.csv --top 2
  jaxchoice ranks results/model.fit --json""",
    "vote": """
  jaxchoice vote ballots.fit
  jaxchoice vote trips.fit trips.csv --rules plurality borda 5,3,1 --voters 101""",
    "update": """
  jaxchoice update races.fit new_races.csv --save races.fit
  jaxchoice update results/model.fit new_races.csv --out results --json""",
}
_FORMATS = "CSV, TSV, Excel, Parquet, Stata or PrefLib, perhaps compressed"
_LIST: dict[str, Any] = {"nargs": "+", "action": "extend"}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("jaxchoice", description="Choice models, rank distributions and drifting tastes.")
    choices = top.add_subparsers(dest="command", required=True)
    commands = {
        name: choices.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            usage=None if name == "demo" else f"%(prog)s {_operands(name)} [options]",
            epilog=f"examples:{_EXAMPLES[name]}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        for name, purpose in _PURPOSES.items()
    }
    for name, command in commands.items():
        _add_operands(command, name)
        command.add_argument("--json", action="store_true", help="print one JSON object instead of the text")
        command.add_argument("--out", type=Path, metavar="DIR", help="write the results into this folder")
        if name in ("fit", "update"):
            command.add_argument("--save", type=Path, metavar="FIT", help="write the fit, for the other commands")
        if name != "demo":
            _add_table(command, saved=name != "fit")
    _add_model(commands["fit"])
    commands["predict"].add_argument("--score", action="store_true", help="also the log likelihood of the outcomes")
    commands["ranks"].add_argument("--top", type=int, metavar="K", help="only the first K ranks, and Borda-K scores")
    _add_election(commands["vote"])
    return top


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"a whole number from 0 to {2**32 - 1} is expected, not {text!r}")
    return int(text)


def _operands(name: str) -> str:
    return {"fit": "FILE --formula F", "ranks": "FIT [FILE]", "vote": "FIT [FILE]"}.get(name, "FIT FILE")


def _add_operands(command: argparse.ArgumentParser, name: str) -> None:
    if "FIT" in _operands(name) and name != "demo":
        command.add_argument("fit", type=Path, metavar="FIT", help="a saved fit")
    if "[FILE]" in _operands(name):
        meaning = f"{_FORMATS}. A fit of constants needs none, and a dynamic one then looks one period ahead"
        command.add_argument("file", type=Path, metavar="FILE", nargs="?", help=meaning)
    elif name != "demo":
        command.add_argument("file", type=Path, metavar="FILE", help=_FORMATS)


def _add_table(command: argparse.ArgumentParser, saved: bool) -> None:
    columns = command.add_argument_group("columns", "By default as in the fit's own data." if saved else None)
    for name, meaning in ROLES.items():
        columns.add_argument(f"--{name}", metavar="COLUMN", help=meaning.partition(";")[0] if saved else meaning)
    columns.add_argument(
        "--available",
        action="append",
        metavar="COLUMN",
        help="1 if on offer, and 0 if not. For a wide table, a pattern such as {}_av, or ALT=COLUMN for each",
    )
    if saved:
        optional = ("available", "case", "person", "time", "counts", "weights")
        columns.add_argument(
            "--without", **_LIST, choices=optional, metavar="ROLE", help="this file has no such column"
        )

    wide = command.add_argument_group("wide tables")
    wide.add_argument("--wide", action="store_true", help="one row for each case; the outcome holds the choice's label")
    wide.add_argument("--alternatives", **_LIST, metavar="ALT", help="their labels, or CODE=LABEL for coded choices")
    wide.add_argument(
        "--varying", **_LIST, metavar="NAME=COLUMN", help="a pattern such as time=time_{}, or one column: wait:bus=wait"
    )

    spelling = command.add_argument_group("what a file may leave open")
    spelling.add_argument("--encoding", default="utf-8", help="such as cp1252; by default utf-8")
    spelling.add_argument("--decimal", default=".", metavar="MARK", help="the decimal mark, if it is a comma")
    spelling.add_argument("--time-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, if dates are ambiguous")
    spelling.add_argument("--sheet", help="the name of a workbook's sheet")
    spelling.add_argument("--unranked", choices=("below", "absent"), help="what a PrefLib ballot's omissions are")


def _add_model(command: argparse.ArgumentParser) -> None:
    def flag(group: Any, name: str, meaning: str) -> None:
        group.add_argument(name, action="store_true", help=meaning)

    model = command.add_argument_group("model")
    model.add_argument("--formula", metavar="F", help="outcome ~ generic | person | alternative-specific")
    model.add_argument(
        "--model", help="logit (the default), nested, cross_nested, mixed, probit, or dynamic_probit (that with --time)"
    )
    flag(model, "--ranked", "the outcome is a rank, with 1 for the best")
    model.add_argument("--base", metavar="ALT", help="the alternative whose constant is zero")
    model.add_argument("--cluster", metavar="COLUMN", help="cases that share its value may depend on each other")
    model.add_argument("--seed", type=_seed, default=0, help="for --method, --filter and --check")

    static = command.add_argument_group("models with constant coefficients")
    flag(static, "--robust", "sandwich standard errors")
    static.add_argument("--fixed", **_LIST, metavar="NAME=VALUE", help="parameters that keep a value")
    static.add_argument("--start", **_LIST, metavar="NAME=VALUE", help="where the search begins")
    static.add_argument("--penalty", type=float, help="a prior around zero, worth this many cases")
    static.add_argument("--nests", **_LIST, metavar="NAME=ALT,ALT", help="for nested and cross_nested")
    flag(static, "--shared-scale", "one scale for all nests")
    static.add_argument(
        "--random", **_LIST, metavar="TERM", help="for mixed: normal, or TERM=lognormal, or TERM=negative_lognormal"
    )
    flag(static, "--correlated", "the random coefficients are")
    static.add_argument("--draws", type=int, help="for each person of a mixed logit, or each case of a large probit")

    probit = command.add_argument_group("probits")
    flag(probit, "--independent-errors", "do not learn the errors' covariance")
    probit.add_argument("--method", choices=("ep", "vb", "exact"), help="static: a Bayesian fit")
    probit.add_argument("--constant", **_LIST, metavar="TERM", help="dynamic: these do not drift")
    probit.add_argument("--filter", choices=("ep", "adf", "particles", "exact"), help="dynamic: also report this one")
    flag(probit, "--check", "dynamic: measure how far EP is off on these data")


def _add_election(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--rules",
        **_LIST,
        metavar="RULE",
        help="plurality, borda, borda-M, approval-K, antiplurality, condorcet, copeland, two-round, instant-runoff,"
        " or points such as 5,3,1",
    )
    command.add_argument("--voters", type=int, help="how many vote, for positional rules; by default very many")
    command.add_argument("--draws", type=int, help="of the parameters")
    command.add_argument("--seed", type=_seed, default=0, help="for those draws")
