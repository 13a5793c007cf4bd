"""The files under `--out`."""

import io
import math
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from jaxchoice.cli.report import Report
from jaxchoice.errors import InputError

FILES = ("summary.txt", "fit.json", "paths.csv", "error_cov.csv", "ranks.csv", "scores.csv", "overview.png")
_MOST_PANELS = 48


def prepare_folder(folder: Path | None, keep: Path | None = None) -> None:
    """Fail now, rather than after a long fit. `keep` is a file that must not be overwritten."""
    if folder is None:
        return
    if keep is not None and keep.resolve() in [folder.resolve() / name for name in FILES]:
        raise InputError(f"--out {folder} would overwrite the input {keep}")
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"--out {folder} cannot be written to: {error.strerror}") from None


def write_files(folder: Path, report: Report) -> None:
    """Every file is complete before the first one replaces an older one."""
    fit = report.fit
    paths = fit.paths().join(fit.paths("filtered").add_prefix("filtered_")) if report.filter else fit.paths()
    tables = paths, fit.error_cov_from_base, report.ranks, report.scores
    texts = report.text() + "\n", report.json() + "\n", *map(_csv, tables)
    contents = *(text.encode() for text in texts), _overview(report)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        for name, content in zip(FILES, contents, strict=True):
            Path(staging, name).write_bytes(content)
        for name in FILES:
            Path(staging, name).replace(folder / name)


def _as_text(label: Any) -> Any:
    """A spreadsheet would run a label that starts like a formula."""
    starts_formula = isinstance(label, str) and label.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{label}" if starts_formula and pd.isna(pd.to_numeric(label, errors="coerce")) else label


def _csv(table: pd.DataFrame) -> str:
    safe = table.rename(index=_as_text, columns=_as_text).rename_axis(index=list(map(_as_text, table.index.names)))
    return str(safe.to_csv(lineterminator="\n"))


def _overview(report: Report) -> bytes:
    from matplotlib.figure import Figure

    from jaxchoice import plots
    from jaxchoice.plots.paths import PANEL_COLUMNS

    fit = report.fit
    constants_only = fit.coding.formula.has_constants and len(fit.coding.formula.terms) == 1
    table, title = (fit.strengths(), "Strength against the field") if constants_only else (fit.paths(), "Coefficients")
    names = table.index.levels[1]
    if len(names) > _MOST_PANELS:
        table, title = table[table.index.isin(names[:_MOST_PANELS], 1)], f"{title} (the first {_MOST_PANELS})"
    heights = 0.4 + 1.7 * math.ceil(min(len(names), _MOST_PANELS) / PANEL_COLUMNS), 1.4 + 0.25 * len(report.ranks)
    figure = Figure((11, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    plots.path_panels(table, top, constants_only, report.time_format).suptitle(f"{title}, with 95% bands")
    left, *right = bottom.subplots(
        1, 1 + report.scores.shape[1], sharey=True, width_ratios=[2.4] + [1] * report.scores.shape[1]
    )
    plots.rank_heatmap(report.ranks, left).set_title(f"Chance of each rank (%), for {report.subject}")
    for ax, name, title in zip(right, report.scores, ("Expected Borda score", "Expected points"), strict=False):
        plots.scores(report.scores[name], ax).set_title(title)
        ax.tick_params(labelleft=False)
    if report.scale:
        right[-1].set_xlabel(f"points ({', '.join(map(str, report.scale[:3]))}, …, {report.scale[-1]})")
    if report.credit:
        bottom.supxlabel(report.credit, fontsize="x-small", color="dimgrey")
    figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    return image.getvalue()
