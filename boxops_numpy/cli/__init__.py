"""The `boxops` command. Each subcommand is a module, imported only when it is run."""

import atexit
import errno
import gc
import importlib
import json
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from boxops_numpy.cli.arguments import build_parser
from boxops_numpy.terminal import printable

_CLOSED_PIPE, _INTERRUPTED = 141, 130  # as a shell reports these signals
_PIPE_ERRORS = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)


def script() -> int:
    """The entry point of the `boxops` script, whose process is ours alone to tune."""
    # Collecting what the imports made, early and again at exit, costs a tenth of a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand. Returns the exit status: 0, or 2 after a one-line error."""
    try:
        try:
            return _run(argv)
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in _PIPE_ERRORS:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit
        return _CLOSED_PIPE
    except KeyboardInterrupt:
        return _INTERRUPTED


def _run(argv: Sequence[str] | None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        command = importlib.import_module(f"boxops_numpy.cli.{arguments.command}")
        data, text = command.run(arguments)
    except ModuleNotFoundError as error:
        missing = str(error.name).partition(".")[0]
        message = f'needs {missing}: run `pip install "boxops[eval]"`'
    except MemoryError:
        message = "out of memory"
    except (OSError, ValueError) as error:
        message = printable(" ".join(str(error).splitlines()))
    else:
        _print(json.dumps(data, indent=2) if arguments.json else text, sys.stdout)
        for note in data.get("notes", ()) if arguments.json else ():  # the text has them already
            _print(f"note: {printable(note)}", sys.stderr)
        return 0
    _print(f"boxops {arguments.command}: {message}", sys.stderr)
    return 2


def _print(text: str, stream: TextIO) -> None:
    """Spells out the characters that the terminal's encoding lacks."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
