"""Writes results whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from boxops.evaluation.display import progress
from boxops.evaluation.files import coco, text, voc
from boxops.evaluation.files.reading import names_beside
from boxops.evaluation.files.side import Side


def check_output(output: Path, *inputs: str | Path | None) -> None:
    """Refuses to replace an input, or a folder that has files."""
    if not output.exists():
        return
    for path in map(Path, filter(None, inputs)):
        if path.exists() and (output.samefile(path) or output.resolve().parent.samefile(path)):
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
        os.replace(draft, output)


def write_kept(side: Side, path: Path, kept: np.ndarray, scores: np.ndarray, output: Path) -> None:
    """Copies the side that was read from `path`, with only the rows `kept` and their `scores`."""
    column = np.full(len(side.boxes), None)
    column[kept] = scores
    with staged(output) as draft:
        if side.layout == "coco":
            draft.write_bytes(coco.rewrite(side.files[0], column.tolist()))
            return
        if path.is_dir():
            draft.mkdir()
        if names := names_beside(path):
            shutil.copyfile(names, draft / names.name)
        groups = side.boxes.rows_by_image(len(side.files))
        for file, rows in zip(progress(side.files, "writing"), groups, strict=True):
            own = column[rows].tolist()
            xml = side.layout == "voc"
            data = voc.rewrite(file, own) if xml else text.rewrite(file, side.layout, own)
            (draft / file.name if draft.is_dir() else draft).write_bytes(data)
