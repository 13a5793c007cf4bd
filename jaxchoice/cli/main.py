"""The entry point and its exit codes. Nothing heavy is imported until a command runs."""

import io
import os
import sys
from collections.abc import Sequence

from jaxchoice.cli.arguments import parser
from jaxchoice.errors import ConvergenceError, InputError, printable


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 when a computation fails, 2 for bad input, and 130 when interrupted."""
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from jaxchoice.cli.commands import run

        print(run(options), flush=True)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, ConvergenceError, OSError) as error:
        print(f"jaxchoice: {printable(error)}", file=sys.stderr)
        return 1 if isinstance(error, ConvergenceError) else 2
    except MemoryError:
        print("jaxchoice: there is not enough memory for these data and this model", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
