"""PrefLib's ordinal formats: `.soc`, `.soi`, `.toc` and `.toi`."""

import re

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames import limits
from jaxchoice.frames.files.opening import FilePath, opened

SUFFIXES = (".soc", ".soi", ".toc", ".toi")

_NUMBER = r"\s*[0-9]{1,15}\s*"
_TIER = rf"(?:{_NUMBER}|\s*\{{{_NUMBER}(?:,{_NUMBER})*\}}\s*)"
_BALLOT = re.compile(rf"({_NUMBER}):((?:{_TIER}(?:,{_TIER})*)?)")


def read_preflib(path: FilePath, unranked: str | None, encoding: str = "utf-8") -> pd.DataFrame:
    """A long table of `case` (the ballot's line), `alt`, `rank` and `counts`."""
    if unranked not in (None, "below", "absent"):
        raise InputError(f"unranked must be 'below' or 'absent', not {unranked!r}")
    with opened(path, encoding) as stream:
        text = stream.read().decode(encoding).removeprefix("\ufeff")
    lines = {number: line.strip() for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()}
    fields = _fields([line for line in lines.values() if line.startswith("#")], path)
    names = _names(fields, path)
    ballots = {number: line for number, line in lines.items() if not line.startswith("#")}
    if not ballots:
        raise InputError(f"{path} has no ballots")
    limits.require_dense(len(ballots), len(names), sum(line.count(",") + 1 for line in ballots.values()), str(path))

    positions = {number: position for position, number in enumerate(names)}
    counts, ranks = np.zeros(len(ballots), np.int64), np.zeros((len(ballots), len(names)), np.int16)
    for ballot, (number, line) in enumerate(ballots.items()):
        counts[ballot], ranks[ballot] = _ballot(line, positions, f"line {number} of {path}")
    _require_total(fields, "NUMBER UNIQUE ORDERS", len(ballots), path)
    _require_total(fields, "NUMBER VOTERS", sum(counts.tolist()), path)

    cases = np.array(list(ballots))
    ranks = _settle_unranked(ranks, unranked, cases, path)
    ballot_of, alternative_of = np.nonzero(ranks)
    return pd.DataFrame(
        {
            "case": cases[ballot_of],
            "alt": pd.Index(list(names.values())).take(alternative_of),
            "rank": ranks[ballot_of, alternative_of].astype(np.int64),
            "counts": counts[ballot_of],
        }
    )


def _fields(comments: list[str], path: FilePath) -> dict[str, str]:
    """The header's `# KEY: value` lines."""
    fields: dict[str, str] = {}
    for line in comments:
        written, _, value = line.removeprefix("#").partition(":")
        key = " ".join(written.upper().split())
        if key in fields and key.startswith(("NUMBER ", "ALTERNATIVE NAME ")):
            raise InputError(f"the header of {path} gives {key} twice")
        fields[key] = value.strip()
    if f".{fields.get('DATA TYPE', 'toi').lower()}" not in SUFFIXES:
        raise InputError(f"{path} has the data type {fields['DATA TYPE']!r}; only soc, soi, toc and toi hold rankings")
    return fields


def _names(fields: dict[str, str], path: FilePath) -> dict[int, str]:
    """Each alternative's name by its number, which is also the name of one that has none."""
    names = {
        int(found[1]): name or found[1]
        for key, name in fields.items()
        if (found := re.fullmatch(r"ALTERNATIVE NAME ([0-9]{1,15})", key))
    }
    stated = fields.get("NUMBER ALTERNATIVES", "")
    size = len(names) or (int(stated) if re.fullmatch(_NUMBER, stated) else 0)
    if not size:
        raise InputError(f"{path} lacks PrefLib's header, with lines such as '# NUMBER ALTERNATIVES: 4'")
    limits.require_few_alternatives(size, str(path))
    _require_total(fields, "NUMBER ALTERNATIVES", size, path)
    if (repeated := pd.Index(labels := list(names.values())).duplicated()).any():
        raise InputError(f"two alternatives of {path} are called {labels[repeated.argmax()]!r}")
    return names or {number: str(number) for number in range(1, size + 1)}


def _ballot(line: str, positions: dict[int, int], place: str) -> tuple[int, list[int]]:
    """The count, and each alternative's rank, or 0 where it has none."""
    if not (found := _BALLOT.fullmatch(line)):
        raise InputError(f"{place} is {line[:60]!r}, not a count and an order such as '12: 3,{{1,4}},2'")
    ranks = [0] * len(positions)
    for rank, tier in enumerate(re.findall(r"\{[^}]*\}|[0-9]+", found[2]), 1):
        for number in map(int, re.findall(r"[0-9]+", tier)):
            if number not in positions:
                raise InputError(f"{place} ranks alternative {number}, which the header does not list")
            if ranks[positions[number]]:
                raise InputError(f"{place} ranks alternative {number} twice")
            ranks[positions[number]] = rank
    return int(found[1].strip()), ranks


def _require_total(fields: dict[str, str], key: str, found: int, path: FilePath) -> None:
    if fields.get(key, str(found)) != str(found):
        raise InputError(f"the header of {path} gives {key} as {fields[key]}, but there are {found}: is it cut short?")


def _settle_unranked(ranks: np.ndarray, unranked: str | None, lines: np.ndarray, path: FilePath) -> np.ndarray:
    if unranked == "below":
        return np.where(ranks == 0, ranks.max(1, keepdims=True) + 1, ranks)
    if unranked is None and not (complete := ranks.all(1)).all():
        raise InputError(
            f"line {lines[complete.argmin()]} of {path} leaves alternatives out: pass --unranked below if they rank"
            " below the others, or --unranked absent if they were not on offer (unranked= in Python)"
        )
    if not (filled := ranks.any(1)).all():
        raise InputError(f"line {lines[filled.argmin()]} of {path} ranks nothing, so nothing would be on offer")
    return ranks
