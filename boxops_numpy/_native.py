"""Loads the compiled core, and says what went wrong if it cannot."""

import importlib
import sys
from pathlib import Path

REBUILD = "reinstall from the source folder with `pip install --force-reinstall --no-deps .`"


def _is_built(folder: Path) -> bool:
    return any(file.suffix in (".so", ".pyd") for file in folder.glob("_core.*"))


def _built_package() -> Path:
    """This folder; or, when Python found a source checkout first, the installed package's."""
    here = Path(__file__).parent
    if _is_built(here):
        return here
    from importlib import metadata  # slow to import

    for found in metadata.distributions(name="boxops"):
        if _is_built(installed := Path(str(found.locate_file("boxops_numpy")))):
            return installed
    raise ImportError(
        f"boxops is not built: {here} has no compiled module. "
        "Run `pip install .` in the source folder."
    )


def _load_core(folder: Path) -> None:
    if folder != Path(__file__).parent:
        sys.modules["boxops_numpy"].__path__.append(str(folder))  # type: ignore[attr-defined]
    try:
        importlib.import_module("boxops_numpy._core")
    except ImportError as error:
        raise ImportError(
            f"boxops_numpy._core did not load from {folder}: {error}. "
            f"To build it for this Python, {REBUILD}."
        ) from error


folder = _built_package()
_load_core(folder)
