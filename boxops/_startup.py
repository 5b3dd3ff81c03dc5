"""What comes before torch: where the compiled code is, and whether torch is wanted yet."""

import atexit
import gc
import importlib
import os
import sys
from pathlib import Path

OPS_LIBRARY = "libboxops.so"
REBUILD = "reinstall from the source folder with `pip install --force-reinstall --no-deps .`"


def _is_command() -> bool:
    """Whether this process is `boxops ...` or `python -m boxops ...`."""
    # The first argument is "-m" while Python imports the packages above the module that it runs.
    as_module = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv) :][:1] == ["boxops"]
    return as_module or "_boxops_command" in sys.modules


def _suit_a_short_run() -> None:
    """Idle threads that spin, and collections of what imports made, cost a tenth of a command."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _library_folder() -> Path:
    """This folder; or, when Python found a source checkout first, the installed package's."""
    here = Path(__file__).parent
    if (here / OPS_LIBRARY).exists():
        return here
    from importlib import metadata  # slow to import

    for found in metadata.distributions(name="boxops"):
        if (library := Path(str(found.locate_file(f"boxops/{OPS_LIBRARY}")))).exists():
            return library.parent
    raise ImportError(
        f"boxops is not built: {here} has no {OPS_LIBRARY}. "
        "Run `pip install .` in the source folder."
    )


def load_module(name: str) -> None:
    """Imports one of the pybind11 modules, or says why it cannot."""
    try:
        importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{name} did not load from {folder}: {error}. To build it for this Python, {REBUILD}."
        ) from error


folder = _library_folder()
if folder != Path(__file__).parent:
    sys.modules["boxops"].__path__.append(str(folder))  # type: ignore[attr-defined]
IS_COMMAND = _is_command()
if IS_COMMAND:
    _suit_a_short_run()
    load_module("boxops._evaluation")
