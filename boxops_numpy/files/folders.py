"""Gathers the formats that have a file for each image into one side."""

from array import array
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from boxops_numpy.dataset import Id, ScoredBoxes, Truths, to_xywh
from boxops_numpy.files import text, voc
from boxops_numpy.files.side import Catalog, Numbering, Side, as_id, as_name
from boxops_numpy.terminal import progress


def read(files: list[Path], layout: str, scored: bool, names: Sequence[Id]) -> Side:
    """`names` are the labels that a names file vouches for."""
    stems = [as_name(file.stem) for file in files]
    if len(set(stems)) < len(stems):
        stem = Counter(stems).most_common(1)[0][0]
        raise ValueError(f"{files[0].parent}: more than one file is for the image {stem!r}")

    sizes = np.zeros((len(files), 2))
    numbers, labels, counts = array("d"), [], []
    classes = Numbering()
    for image, file in enumerate(progress(files, "reading")):
        if layout == "voc":
            rows, sizes[image] = voc.parse(file, scored)
        else:
            rows = list(text.parse(file, layout, scored))
        labels.append(classes.collect([row[1] for row in rows]))
        counts.append(len(rows))
        for row in rows:
            numbers.append(row[0])
            numbers.extend(row[2:])

    columns = np.array(numbers).reshape(-1, 6)
    lines, extra = columns[:, 0].astype(int), columns[:, 5].copy()
    images = np.repeat(np.arange(len(files), dtype=np.int32), counts)
    indices = classes.resolve(np.concatenate(labels))

    def locate(row: int) -> str:
        return f"{files[images[row]]}:{lines[row]}"

    for index, label in enumerate(classes.ids):
        shorter, _, last = str(label).rpartition(" ")
        if layout != "voc" and last.isdigit() and shorter in classes.ids and label not in names:
            raise ValueError(
                f"{locate(int(np.argmax(indices == index)))}: this is either the class {label!r}, "
                f"or {shorter!r} with a number too many. If it is a class, list it in a names file."
            )

    fmt = {"voc": "xyxy", "yolo": "cxcywh"}.get(layout, layout)
    with np.errstate(all="ignore"):  # what is not finite is reported later, with its line
        common = images, indices, to_xywh(columns[:, 1:5].copy(), fmt)
    boxes = (
        ScoredBoxes(*common, extra)
        if scored
        else Truths(*common, np.full(len(extra), np.nan), np.zeros(len(extra), bool), extra != 0)
    )
    titles = [str(key) for key in classes.ids]
    named = any(isinstance(key, str) for key in classes.ids)
    if layout == "voc":  # <name>7</name> is a name, unless a names file has no such class
        named |= not names or set(titles) <= set(names)
    return Side(
        layout,
        files,
        boxes,
        Catalog([as_id(stem) for stem in stems], stems),
        Catalog(list(classes.ids), titles if named else None),
        sizes,
        locate,
    )
