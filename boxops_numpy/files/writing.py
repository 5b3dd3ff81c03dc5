"""Copies detection files without some of their boxes."""

import shutil
from itertools import islice
from pathlib import Path

import numpy as np

from boxops_numpy.files import coco, tables, text, voc
from boxops_numpy.files.outputs import staged
from boxops_numpy.files.side import Side, read_text
from boxops_numpy.terminal import progress


def write_kept(side: Side, kept: np.ndarray, scores: np.ndarray, output: Path) -> None:
    """Copies the side's files and folders, with only the rows `kept` and their `scores`."""
    root = Path(side.source.path)
    with staged(output) as draft:

        def copy_of(file: Path) -> Path:
            copy = draft / file.relative_to(root) if root.is_dir() else draft
            copy.parent.mkdir(parents=True, exist_ok=True)
            return copy

        if side.layout == "coco":
            changed = scores != side.boxes.scores[kept]
            draft.write_bytes(coco.rewrite(side.files[0], kept, scores, changed))
            return
        column = np.full(len(side.boxes), None)
        column[kept] = scores
        remaining = iter(column.tolist())
        for file in side.names_files:
            shutil.copyfile(file, copy_of(file))
        for file, count in zip(progress(side.files, "writing"), side.rows_in_files, strict=True):
            copy_of(file).write_bytes(_rewrite(file, side.layout, list(islice(remaining, count))))


def _rewrite(file: Path, layout: str, scores: list[float | None]) -> bytes:
    if layout == "voc":
        return voc.rewrite(file, scores)
    if header := tables.find_header(contents := read_text(file)):
        return tables.rewrite(file, contents, header, scores).encode()
    return text.rewrite(contents, layout, scores).encode()
