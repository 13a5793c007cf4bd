"""Arguments and exit codes. Nothing heavy is imported until a command runs, so that `--help` is instant."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from jaxchoice.errors import ConvergenceError, InputError, printable

_FIT_EXAMPLES = """examples:
  jaxchoice fit trips.csv --formula "chosen ~ cost | income" --case trip --alternative mode --time month
  jaxchoice fit races.csv --formula "rank ~ 1" --ranked --case race --alternative team --time date --out results
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jaxchoice", description="Rank distributions and drifting tastes from choice data."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="learn how Formula 1 teams' strengths drifted, and forecast the next race")
    fit = commands.add_parser(
        "fit",
        help="learn how the coefficients of a table drift, and forecast the ranks",
        epilog=_FIT_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fit.add_argument(
        "file", type=Path, help="CSV or TSV, perhaps compressed, with a row for each alternative of each case"
    )
    fit.add_argument("--formula", required=True, help="outcome ~ generic | person | alternative-specific")

    columns = fit.add_argument_group("columns")
    for name, meaning in {
        "case": "which choice a row belongs to",
        "alternative": "which alternative a row describes",
        "time": "numbers, months or dates",
        "available": "1 if the alternative is on offer, and 0 if not",
        "person": "who made the choice",
        "counts": "how many times the case was observed",
        "weights": "sampling weights",
    }.items():
        columns.add_argument(f"--{name}", metavar="COLUMN", help=meaning, required=name in ("case", "alternative"))

    model = fit.add_argument_group("model")
    model.add_argument("--model", default="dynamic_probit", help="dynamic_probit, the default for data with a time")
    model.add_argument("--ranked", action="store_true", help="the outcome is a rank, with 1 for the best")
    model.add_argument("--base", help="the alternative whose constant is zero")
    model.add_argument("--constant", nargs="+", action="extend", default=[], metavar="TERM", help="these do not drift")
    model.add_argument("--independent-errors", action="store_true", help="do not learn the errors' covariance")
    model.add_argument("--filter", choices=("ep", "adf", "particles", "exact"), help="also report this filter's paths")
    model.add_argument("--check", action="store_true", help="measure how far EP is off on these data")
    model.add_argument("--seed", type=int, default=0, help="for --filter and --check")

    spelling = fit.add_argument_group("spelling of the file")
    spelling.add_argument("--encoding", default="utf-8", help="such as cp1252; by default utf-8")
    spelling.add_argument("--decimal", default=".", metavar="MARK", help="the decimal mark, if it is a comma")
    spelling.add_argument("--time-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, if dates are ambiguous")

    for command in (demo, fit):
        command.add_argument("--json", action="store_true", help="print one JSON object instead of the summary")
        command.add_argument("--out", type=Path, metavar="DIR", help="write tables and figures into this folder")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 when a fit does not converge, 2 for bad input, and 130 when interrupted."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from jaxchoice.cli import commands

        print({"demo": commands.demo, "fit": commands.fit}[options.command](options), flush=True)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, ConvergenceError, OSError) as error:
        print(f"jaxchoice: {printable(error)}", file=sys.stderr)
        return 1 if isinstance(error, ConvergenceError) else 2
    except KeyboardInterrupt:
        return 130
    return 0
