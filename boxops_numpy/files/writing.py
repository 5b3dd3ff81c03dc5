"""Copies detection files without some of their boxes, and with changes to the others."""

import shutil
from pathlib import Path

import numpy as np

from boxops_numpy.dataset import ScoredBoxes, from_xywh
from boxops_numpy.files import coco, tables, text, voc, yolo
from boxops_numpy.files.outputs import staged
from boxops_numpy.files.rows import FORMAT_OF_LAYOUT
from boxops_numpy.files.side import ROTATED_LAYOUTS, YOLO_LAYOUTS, Edit, Side, read_text
from boxops_numpy.terminal import progress


def write_kept(side: Side, kept: np.ndarray, results: ScoredBoxes, output: Path) -> None:
    """Copies the side's files and folders with only the rows `kept`, which rise, as `results`."""
    root = Path(side.source.path)
    moved = (results.xywh != side.boxes.xywh[kept]).any(1)

    def edits(rows: np.ndarray, fmt: str) -> list[Edit]:
        boxes = iter(from_xywh(results.xywh[rows[moved[rows]]], fmt).tolist())
        pairs = zip(results.scores[rows].tolist(), moved[rows].tolist(), strict=True)
        return [Edit(score, _tidied(next(boxes)) if is_new else None) for score, is_new in pairs]

    with staged(output) as draft:

        def copy_of(file: Path) -> Path:
            copy = draft / file.relative_to(root) if root.is_dir() else draft
            copy.parent.mkdir(parents=True, exist_ok=True)
            return copy

        if side.layout == "coco":
            rows = np.flatnonzero(moved | (results.scores != side.boxes.scores[kept]))
            changes = dict(zip(rows.tolist(), edits(rows, side.fmt or "xywh"), strict=True))
            areas = results.xywh[:, 2] * results.xywh[:, 3]
            draft.write_bytes(coco.rewrite(side.files[0], kept, changes, areas))
            return
        for file in side.names_files:
            shutil.copyfile(file, copy_of(file))
        layout, start = side.layout, 0
        score_last = layout in YOLO_LAYOUTS or side.source.score_last
        has_keypoints = layout == "yolo" and yolo.has_keypoints(side.names_file)
        for file, count in zip(progress(side.files, "writing"), side.rows_in_files, strict=True):
            contents = "" if layout == "voc" else read_text(file)
            header = None if layout in ROTATED_LAYOUTS else tables.find_header(contents)
            fmt = side.fmt or FORMAT_OF_LAYOUT.get(layout, header.fmt if header else "xyxy")
            rows = np.arange(*np.searchsorted(kept, (start, start + count)))
            by_row = dict(zip((kept[rows] - start).tolist(), edits(rows, fmt), strict=True))
            own = [by_row.get(row) for row in range(count)]
            start += count
            if layout == "voc":
                data = voc.rewrite(file, own)
            elif header:
                data = tables.rewrite(file, contents, header, own).encode()
            else:
                data = text.rewrite(file, contents, layout, own, score_last, has_keypoints).encode()
            copy_of(file).write_bytes(data)


def _tidied(box: list[float]) -> list[float]:
    """Without the noise that converting between formats leaves in the last digits."""
    rounded = (float(f"{number:.12g}") for number in box)
    return [int(number) if number.is_integer() else number for number in rounded]
