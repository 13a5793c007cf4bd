"""From a file and the column options to `ChoiceData`. What the options leave out comes from a saved fit's `source`."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from jaxchoice.cli.arguments import ROLES
from jaxchoice.cli.settings import pairs
from jaxchoice.errors import InputError
from jaxchoice.frames import wide
from jaxchoice.frames.data import ChoiceData
from jaxchoice.frames.files import preflib
from jaxchoice.frames.files.header import MissingColumnError
from jaxchoice.frames.files.opening import format_suffix
from jaxchoice.frames.files.reading import read_table
from jaxchoice.frames.formula import Formula


def holds_ballots(options: Namespace) -> bool:
    return format_suffix(options.file) in preflib.SUFFIXES


def read_data(
    options: Namespace,
    formula: Formula,
    source: dict[str, Any],
    *,
    outcome: bool,
    cluster: Any = None,
    unneeded: Iterable[str] = (),
) -> ChoiceData:
    """Only the columns that matter are read, or need to be there. `unneeded` are roles of `source` that do not."""
    given = {name: getattr(options, name) for name in (*ROLES, "time_format") if getattr(options, name) is not None}
    if holds_ballots(options):
        if given or options.wide or options.available or options.varying or options.alternatives:
            raise InputError(f"{options.file} is a PrefLib file, which has no columns to name")
        return ChoiceData.from_preflib(
            options.file, options.unranked or source.get("unranked"), encoding=options.encoding
        )

    is_wide = options.wide or (source.get("layout") == "wide" and options.alternative is None)
    dropped = {*unneeded, *(getattr(options, "without", None) or ())}
    shared = ("person", "time", "counts", "weights", "time_format")
    same_layout = source.get("layout") == ("wide" if is_wide else "long")
    saved = {
        name: str(value) if isinstance(value, int) else value
        for name, value in source.items()
        if value is not None and name != "layout" and name not in dropped and (same_layout or name in shared)
    }
    used = [formula.outcome] * outcome + formula.columns + ([] if cluster is None else [str(cluster)])
    arguments = _wide(options, saved | given, formula, outcome) if is_wide else _long(options, saved | given)
    named = [arguments[role] for role in ROLES if role in arguments]
    if is_wide:
        named += wide.named_columns(arguments["choice"], arguments["varying"], arguments["available"])
        used = [name for name in used if name not in arguments["varying"]]
    elif "available" in arguments:
        named.append(arguments["available"])
    spelling = {"sheet": options.sheet, "encoding": options.encoding, "decimal": options.decimal}
    try:
        table = read_table(options.file, named + used, **spelling)
    except MissingColumnError as error:
        raise InputError(f"{error}{_advice(error.column, arguments, given, saved)}") from None
    return (ChoiceData.from_wide if is_wide else ChoiceData.from_long)(table, **arguments)


def _advice(column: str, arguments: dict[str, Any], given: dict[str, Any], saved: dict[str, Any]) -> str:
    """For a column that the user did not name this time."""
    for role in (*ROLES, "available"):
        names = arguments[role].values() if isinstance(arguments.get(role), dict) else [arguments.get(role)]
        if role in given or column not in names:
            continue
        if role in ("case", "alternative") and "alternative" in arguments:
            return f" (name the column with --{role}, or pass --wide for one row a case)"
        if role in saved:
            return f" (the fit's data had it: name another with --{role}, or pass --without {role})"
    return ""


def _long(options: Namespace, roles: dict[str, Any]) -> dict[str, Any]:
    if options.varying or options.alternatives or len(options.available or ()) > 1:
        raise InputError("--varying, --alternatives and more than one --available are for wide tables: add --wide")
    available = {"available": options.available[0]} if options.available else {}
    return {"case": "case", "alternative": "alt"} | roles | available


def _wide(options: Namespace, roles: dict[str, Any], formula: Formula, outcome: bool) -> dict[str, Any]:
    if options.alternative is not None:
        raise InputError("a wide table has no column for --alternative; --alternatives lists their labels")
    codes = _codes(options.alternatives) if options.alternatives else roles.get("alternatives")
    labels = list(codes.values()) if codes else None

    varying: dict[str, dict[str, str]] = {}
    for key, column in pairs("--varying", options.varying, "time=time_{} or wait:bus=wait").items():
        variable, _, alternative = key.partition(":")
        varying.setdefault(variable, {}).update(_columns("--varying", alternative, column, labels))
    available = {} if options.available else roles.get("available", {})
    for item in options.available or []:
        alternative, _, column = item.rpartition("=")
        available |= _columns("--available", alternative, column, labels)

    wanted = [formula.outcome] * outcome + formula.columns
    varying = {name: columns for name, columns in roles.get("varying", {}).items() if name in wanted} | varying
    choice = formula.outcome if outcome and formula.outcome not in varying else None
    return roles | {"choice": choice, "varying": varying, "available": available, "alternatives": codes}


def _codes(items: list[str]) -> dict[str, str]:
    if all(item.find("=") > 0 for item in items):
        return pairs("--alternatives", items, "1=bus")
    return {item: item for item in items}


def _columns(option: str, alternative: str, column: str, labels: list[str] | None) -> dict[str, str]:
    """One alternative's column, or else a pattern for them all."""
    if alternative:
        return {alternative: column}
    if "{}" not in column:
        raise InputError(
            f"{option} has {column!r}: say which alternative it is for, or write {{}} where the label goes"
        )
    if labels is None:
        raise InputError(f"the pattern {column!r} needs the labels, such as --alternatives bus car")
    return {label: column.replace("{}", label) for label in labels}
