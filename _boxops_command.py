"""The `boxops` script. Being loaded first, it tells the package that torch can wait."""

from boxops.cli import main

__all__ = ["main"]
