"""The `boxops` command. Each subcommand is a module, imported only when it is run."""

import importlib
import json
import sys
from collections.abc import Sequence

from boxops_numpy.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand. Returns the exit status: 0, or 2 after a one-line error."""
    arguments = build_parser().parse_args(argv)
    try:
        command = importlib.import_module(f"boxops_numpy.cli.{arguments.command}")
        data, text = command.run(arguments)
        print(json.dumps(data, indent=2) if arguments.json else text)
        for note in data.get("notes", ()) if arguments.json else ():  # the text has them already
            print(f"note: {note!r}", file=sys.stderr)
        return 0
    except ModuleNotFoundError as error:
        message = f"needs {str(error.name).partition('.')[0]}: run `pip install 'boxops[eval]'`"
    except (OSError, ValueError) as error:
        message = " ".join(str(error).splitlines())
    print(f"boxops {arguments.command}: {message}", file=sys.stderr)
    return 2
