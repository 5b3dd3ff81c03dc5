"""The options of every subcommand."""

import argparse

import boxops


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="boxops", description=boxops.__doc__)
    parser.add_argument("--version", action="version", version=boxops.build_info()["boxops"])
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        return command

    add_command("demo", "run NMS on a built-in scene, beside the plain PyTorch reference")
    return parser
