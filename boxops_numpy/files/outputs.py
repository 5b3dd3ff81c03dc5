"""Writes results whole or not at all, and never over an input."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_output(output: Path, *inputs: str | Path | None) -> None:
    """Refuses to replace an input, or a folder that has files."""
    if not output.exists():
        return
    for path in map(Path, filter(None, inputs)):
        if path.exists() and (output.samefile(path) or path.resolve() in output.resolve().parents):
            raise ValueError(f"{output}: this is an input. Choose another output.")
    if not output.is_file() and (not output.is_dir() or any(output.iterdir())):
        raise ValueError(f"{output}: exists, and is neither a file nor an empty folder")


@contextmanager
def staged(output: Path) -> Iterator[Path]:
    """A path to write a file or a folder to, which becomes `output` if all goes well."""
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".boxops-") as folder:
        draft = Path(folder, output.name)
        yield draft
        if output.exists() and output.is_dir() != draft.is_dir():
            wanted = "folder" if draft.is_dir() else "file"
            raise ValueError(f"{output}: exists, and is not a {wanted}")
        if output.is_dir():
            output.rmdir()  # it is empty, but Windows replaces no folder
        os.replace(draft, output)
