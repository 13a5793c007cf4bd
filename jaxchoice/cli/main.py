"""The entry point and its exit codes. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from jaxchoice.cli.arguments import parser
from jaxchoice.errors import ConvergenceError, InputError, printable


def _leave(*_: object) -> None:
    """JAX's callbacks can swallow a `KeyboardInterrupt`, and its compiler's threads can crash an orderly exit."""
    os._exit(130)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 when a computation fails, 2 for bad input, and 130 when interrupted."""
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    is_program = arguments is None
    if is_program:
        # Imports and tracing make a million lasting objects. Searching them for garbage took a second of each run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    interruptible = is_program and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if interruptible:
            signal.signal(signal.SIGINT, _leave)
        from jaxchoice.cli import commands

        report = commands.compute(options)
        if interruptible:
            # From here on there are unfinished files to clear away.
            signal.signal(signal.SIGINT, signal.default_int_handler)
        print(commands.deliver(report, options), flush=True)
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
        if is_program:
            _leave()
        return 130
    return 0
