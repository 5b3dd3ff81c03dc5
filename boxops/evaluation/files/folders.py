"""Gathers the formats that have a file for each image into one side."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from boxops.evaluation.dataset import Detections, Id, Truths, to_xywh
from boxops.evaluation.display import progress
from boxops.evaluation.files import text, voc
from boxops.evaluation.files.side import Catalog, Side, Spellings, as_id, as_name, renumbered

_FILES_AT_ONCE = 64


def read(files: list[Path], layout: str, scored: bool, names: Sequence[Id]) -> Side:
    """`names` are the labels that a names file vouches for."""
    stems = [as_name(file.stem) for file in files]
    if len(set(stems)) < len(stems):
        stem = Counter(stems).most_common(1)[0][0]
        raise ValueError(f"{files[0].parent}: more than one file is for the image {stem!r}")

    sizes = np.zeros((len(files), 2))
    classes = Spellings()
    parts = []
    for first in progress(range(0, len(files), _FILES_AT_ONCE), "reading"):
        some = slice(first, first + _FILES_AT_ONCE)
        if layout == "voc":
            rows, sizes[some] = zip(*(voc.parse(file, scored) for file in files[some]), strict=True)
            counts, labels, indices, numbers = text.as_table(rows)
        else:
            counts, labels, indices, numbers = text.parse(files[some], layout, scored)
        parts.append((counts, classes.number(labels)[indices], numbers[:, :4], numbers[:, 4]))

    repeats, spellings, corners, extra = map(np.concatenate, zip(*parts, strict=True))
    images = np.repeat(np.arange(len(files), dtype=np.int32), repeats)
    ids, indices = renumbered(spellings, classes)

    def locate(row: int) -> str:
        file = files[images[row]]
        lines = (voc if layout == "voc" else text).line_numbers(file)
        return f"{file}:{lines[row - np.searchsorted(images, images[row])]}"

    for index, label in enumerate(ids):
        shorter, _, last = str(label).rpartition(" ")
        if layout != "voc" and last.isdigit() and shorter in ids and label not in names:
            raise ValueError(
                f"{locate(int(np.argmax(indices == index)))}: this is either the class {label!r}, "
                f"or {shorter!r} with a number too many. If it is a class, list it in a names file."
            )

    fmt = {"voc": "xyxy", "yolo": "cxcywh"}.get(layout, layout)
    with np.errstate(all="ignore"):  # what is not finite is reported later, with its line
        common = images, indices, to_xywh(corners, fmt)
    boxes = (
        Detections(*common, extra)
        if scored
        else Truths(*common, np.full(len(extra), np.nan), np.zeros(len(extra), bool), extra != 0)
    )
    titles = [str(key) for key in ids]
    named = any(isinstance(key, str) for key in ids)
    if layout == "voc":  # <name>7</name> is a name, unless a names file has no such class
        named |= not names or set(titles) <= set(names)
    return Side(
        layout,
        files,
        boxes,
        Catalog([as_id(stem) for stem in stems], stems),
        Catalog(ids, titles if named else None),
        sizes,
        locate,
    )
