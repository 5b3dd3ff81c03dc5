"""Finds a side's files, reads them in their format, and checks the numbers."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from boxops_numpy.dataset import Id, are_fractions
from boxops_numpy.files import coco
from boxops_numpy.files.names import read_names
from boxops_numpy.files.side import RENUMBER, Catalog, Side, Source, some

NAMES_FILE = "classes.txt"
_LAYOUTS = {".txt": "xyxy", ".csv": "xyxy", ".xml": "voc", ".json": "coco"}
_LARGEST_FRACTION = 2  # a box may stick out of its image
_LARGEST_PIXEL = 1e100  # no area overflows


def read(source: str | Path | Source, role: str) -> Side:
    """`role` is "truth" or "detection", as in the names of the command line's options."""
    source = source if isinstance(source, Source) else Source(source)
    path, scored = Path(source.path), role == "detection"
    files, layout = _find(path, source.layout, role)
    names_file = Path(source.names) if source.names else names_beside(path)
    names = read_names(names_file) if names_file else {}
    if layout == "coco":
        side = coco.read(files[0], scored)
    else:
        from boxops_numpy.files import folders  # its XML libraries are slow to import

        side = folders.read(files, layout, scored, list(names.values()))
    ids = [key - source.first_class if isinstance(key, int) else key for key in side.classes.ids]
    side = replace(
        side,
        classes=replace(side.classes, ids=ids),
        relative=source.relative or layout == "yolo",
        is_one_image=layout != "coco" and not path.is_dir(),
    )
    _check_numbers(side, role)
    return _named(side, names, names_file) if names and not side.classes.names else side


def names_beside(path: Path) -> Path | None:
    """The names file among a folder's labels."""
    entries = path.glob("[cC]*") if path.is_dir() else ()
    return next((file for file in entries if file.name.lower() == NAMES_FILE), None)


def _find(path: Path, layout: str | None, role: str) -> tuple[list[Path], str]:
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder")
    if not path.is_dir():
        if layout := layout or _LAYOUTS.get(path.suffix.lower()):
            return [path], layout
        raise ValueError(
            f"{path}: not a .json, .xml or .txt file. Say what it is: --{role}-layout."
        )

    found: dict[str, list[Path]] = {}
    for file in sorted(path.iterdir(), key=lambda file: file.stem):
        kind = _LAYOUTS.get(file.suffix.lower())
        if kind and not file.name.startswith(".") and file.name.lower() != NAMES_FILE:
            found.setdefault(kind, []).append(file)
    if layout is None and {"xyxy", "voc"} <= found.keys():
        raise ValueError(f"{path}: has both text and XML files. Choose with --{role}-layout.")
    layout = layout or next((kind for kind in ("xyxy", "voc", "coco") if kind in found), None)
    files = found.get(layout if layout in ("voc", "coco") else "xyxy")
    if not layout or not files:
        inner = [entry.name for entry in sorted(path.glob("[!.]*")) if entry.is_dir()]
        advice = f". Name one of its folders: {some(inner)}." if inner else ""
        raise ValueError(f"{path}: no {layout or '.txt, .xml or .json'} files in it{advice}")
    if layout == "coco" and len(files) > 1:
        raise ValueError(f"{path}: has {len(files)} JSON files. Name one of them.")
    return files, layout


def _check_numbers(side: Side, role: str) -> None:
    def refuse(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            raise ValueError(f"{side.locate(np.argwhere(wrong)[0, 0])}: {cause}")

    xywh = side.boxes.xywh
    if not np.maximum(xywh.max(initial=0), -xywh.min(initial=0)) < _LARGEST_PIXEL:
        refuse(~(abs(xywh) < _LARGEST_PIXEL), "a coordinate is not finite, or is absurdly large")
    if role == "detection":
        refuse(~np.isfinite(side.boxes.scores), "the score is not finite")
    if side.relative:
        refuse(
            abs(xywh) > _LARGEST_FRACTION,
            f"expected fractions of the image's size, got what look like pixels. "
            f"Check --{role}-layout and --{role}-relative.",
        )
    elif are_fractions(xywh):
        refuse(
            xywh % 1 != 0,
            f"all coordinates look like fractions of the image's size, not pixels. Pass "
            f"--{role}-layout yolo (class, centre, size, then any score), or --{role}-relative "
            "with the layout that they have.",
        )
    if side.layout != "coco":  # where the layout is certain, such a box just overlaps nothing
        refuse(
            xywh[:, 2:] < 0,
            "the box has a negative width or height. Check the order of its numbers, and "
            f"--{role}-layout (now {side.layout}).",
        )


def _named(side: Side, names: dict[Id, str], file: Path | None) -> Side:
    for index, key in enumerate(side.classes.ids):
        if key not in names:
            row = int(np.argmax(side.boxes.labels == index))
            raise ValueError(f"{side.locate(row)}: the class {key!r} is not in {file}. {RENUMBER}")
    ids = list(dict.fromkeys([*side.classes.ids, *names]))
    return replace(side, classes=Catalog(ids, [names[key] for key in ids]))
