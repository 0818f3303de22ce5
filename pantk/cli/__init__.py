"""The `pantk` command: a thin layer over the API, with lazy imports to keep `--help` fast."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence

from pantk.errors import DataWarning, escape_control_characters

from .options import READ_FLAGS, make_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = make_parser().parse_args(arguments)
    try:
        from . import commands

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # the printed notes repeat them
            return commands.run_command(options)
    except BrokenPipeError:
        return 1
    except (ValueError, OSError, ImportError, MemoryError) as error:
        message = escape_control_characters(str(error) or "out of memory")
        flags = [name.replace("_", "-") for name in getattr(error, "options", ())]
        if flags:
            has_sides = options.command == "eval" and any(flag in READ_FLAGS for flag in flags)
            hint = " Put gt- or pred- first for one side." if has_sides else ""
            message += f"\n(As options: {', '.join(f'--{flag}' for flag in flags)}.{hint})"
        print(f"pantk: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def run() -> None:
    """The entry point of the console script."""
    # Imports create many long-lived objects, and little else creates reference cycles. Repeated
    # garbage collection, including on exit, would take a fifth of a typical run.
    gc.set_threshold(1_000_000)
    for stream in (sys.stdout, sys.stderr):  # a console may lack characters such as † and ≥
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = main()
    gc.freeze()
    sys.exit(status)
