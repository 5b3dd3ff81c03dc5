"""Copies detection files without some of their boxes."""

import shutil
from pathlib import Path

import numpy as np

from boxops_numpy.files import coco, text, voc
from boxops_numpy.files.outputs import staged
from boxops_numpy.files.reading import names_beside
from boxops_numpy.files.side import Side
from boxops_numpy.terminal import progress


def write_kept(side: Side, path: Path, kept: np.ndarray, scores: np.ndarray, output: Path) -> None:
    """Copies the side that was read from `path`, with only the rows `kept` and their `scores`."""
    with staged(output) as draft:
        if side.layout == "coco":
            changed = scores != side.boxes.scores[kept]
            draft.write_bytes(coco.rewrite(side.files[0], kept, scores, changed))
            return
        column = np.full(len(side.boxes), None)
        column[kept] = scores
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
