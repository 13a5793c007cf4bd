"""A command's results as JSON and as files."""

import json
import math
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError

# All that a command may write under `--out`.
_OF_A_FIT = ("summary.txt", "fit.json", "params.csv", "paths.csv", "error_cov.csv", "ranks.csv", "scores.csv")
FILES = {
    **dict.fromkeys(("demo", "fit", "update"), (*_OF_A_FIT, "overview.png", "model.fit")),
    "predict": ("predictions.csv",),
    "ranks": ("case_ranks.csv", "mean_ranks.csv"),
    "vote": ("votes.csv",),
}

Writer = Callable[[Path], Any]


@dataclass(frozen=True, eq=False)
class Report:
    text: str
    facts: dict[str, Any]  # for JSON; they may hold tables
    files: dict[str, pd.DataFrame | Writer] = field(default_factory=dict)

    def json(self) -> str:
        return json.dumps(_plain(self.facts), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """Tables become objects by their labels, a row of ranks a list, and what is not finite null."""
    if isinstance(value, pd.DataFrame):
        nested: dict[str, Any] = {}
        for labels, row in zip(value.index, value.to_numpy().tolist(), strict=True):
            *outer, inner = map(str, labels if isinstance(labels, tuple) else [labels])
            place = nested.setdefault(outer[0], {}) if outer else nested
            place[inner] = _plain(row if value.columns.name == "rank" else dict(zip(value.columns, row, strict=True)))
        return nested
    if isinstance(value, dict | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def require_writable(option: str, folder: Path, names: Iterable[str], keep: Iterable[Path | None]) -> None:
    """Fail now, rather than after a long fit. `keep` are files that must not be overwritten."""
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"{option} would write {target}, which is a folder")
        if target.exists() and any(path is not None and path.exists() and path.samefile(target) for path in keep):
            raise InputError(f"{option} would overwrite the input {target}")
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"{option} cannot write into {folder}: {error.strerror}") from None


def write_files(folder: Path, files: dict[str, pd.DataFrame | Writer]) -> None:
    """Every file is complete before the first one replaces an older one."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        for name, content in files.items():
            if isinstance(content, pd.DataFrame):
                safe = content.set_axis(_as_text(content.index)).set_axis(_as_text(content.columns), axis=1)
                safe.to_csv(Path(staging, name), lineterminator="\n")
            else:
                content(Path(staging, name))
        for name in files:
            Path(staging, name).replace(folder / name)


def _as_text(labels: pd.Index) -> pd.Index:
    """A spreadsheet would run a label that starts like a formula."""

    def guarded(label: Any) -> Any:
        starts_formula = isinstance(label, str) and label.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{label}" if starts_formula and pd.isna(pd.to_numeric(label, errors="coerce")) else label

    if isinstance(labels, pd.MultiIndex):
        levels = [_as_text(level) for level in labels.levels]
        return pd.MultiIndex(levels, labels.codes, names=[level.name for level in levels], verify_integrity=False)
    return labels.map(guarded).rename(guarded(labels.name))
