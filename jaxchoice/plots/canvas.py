"""What all figures share."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from jaxchoice.errors import printable

# Okabe and Ito's colours. Dashes and markers repeat what they say, in cycles of other lengths.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)))
_MARKERS = "osD^vP"
ACCENT = _COLOURS[0]
_LONGEST_LABEL = 32
_INCHES_A_LETTER = 0.075


def new_figure(width: float, height: float) -> FigureBase:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    return open_frame(new_figure(width, height).subplots() if ax is None else ax)


def open_frame(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def labelled_rows(ax: Axes | None, labels: Iterable[object], width: float, row_height: float = 0.3) -> Axes:
    """Axes with a row for each label, from the top down. A new figure has room for the labels beside `width`."""
    texts = literals(labels)
    ax = axes_or_new(ax, width + room_for(texts), 1.2 + row_height * len(texts))
    ax.set_yticks(range(len(texts)), texts)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    return ax


def room_for(texts: Iterable[str]) -> float:
    """Roughly the inches that the longest takes."""
    return _INCHES_A_LETTER * max(map(len, texts), default=0)


def series_style(position: int, **changes: Any) -> dict[str, Any]:
    """Tells one result from the others, also without colour."""
    cycles: dict[str, Any] = {"color": _COLOURS, "linestyle": _DASHES, "marker": _MARKERS}
    return {name: cycle[position % len(cycle)] for name, cycle in cycles.items()} | changes


def add_legend(host: Axes | FigureBase, handles: Sequence[Artist], labels: Iterable[object], **place: Any) -> None:
    """By default to the right of the axes, where it hides nothing."""
    place = place or {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    legend = host.legend(handles, [" "] * len(handles), frameon=False, fontsize="small", handlelength=3, **place)
    # Set afterwards, because some versions of matplotlib drop a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), literals(labels), strict=True):
        text.set_text(label)


def add_footer_legend(figure: Any, handles: Sequence[Artist], labels: Collection[object]) -> None:
    """Below a figure's panels, in as many columns as fit."""
    columns = max(int(figure.bbox.width / figure.dpi // (0.8 + room_for(literals(labels)))), 1)
    place = "outside lower center" if figure.get_constrained_layout() else "lower center"
    add_legend(figure, handles, labels, loc=place, ncols=columns)


def literals(labels: Iterable[object]) -> list[str]:
    """A user's labels as plain text, never as formulas. Long ones are shortened, but stay different from each other."""
    texts = [printable(", ".join(map(str, label)) if isinstance(label, tuple) else label) for label in labels]
    alike = defaultdict(list)
    for text in texts:
        alike[_shortened(text, _LONGEST_LABEL)].append(text)
    shown: dict[str, str] = {}
    for short, group in alike.items():
        shown |= dict(zip(group, [short] if len(group) == 1 else _differences(group), strict=True))
    return [shown[text].replace("$", r"\$") for text in texts]


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"


def _differences(texts: list[str]) -> list[str]:
    """Each one's opening and the place where they part, or all of it if that is not enough."""
    opening = _LONGEST_LABEL // 3
    parting = next((place for place, letters in enumerate(zip_longest(*texts)) if len(set(letters)) > 1), 0)
    start = max(parting - 3, opening)
    short = [f"{text[:opening]}…{_shortened(text[start:], _LONGEST_LABEL - opening - 1)}" for text in texts]
    return short if len(set(short)) == len(texts) else texts
