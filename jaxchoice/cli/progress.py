"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar() -> Iterator[Callable[[int, float], None]]:
    """It appears with the first report, so that a message about bad input stands alone."""
    bars: list[Any] = []

    def report(evaluations: int, log_likelihood: float) -> None:
        if not bars:
            from tqdm import tqdm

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
