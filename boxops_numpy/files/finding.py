"""Finds a side's files, and tells their layout."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from boxops_numpy.dataset import FORMATS
from boxops_numpy.terminal import counted

NAMES_FILE = "classes.txt"
_PROSE = re.compile(r"(README|LICEN[CS]E)(\.\w+)?\.txt")  # as in Roboflow's exports
_KINDS = {".txt": "text", ".csv": "text", ".tsv": "text", ".xml": "XML", ".json": "JSON"}
_KIND_OF_LAYOUT = {"voc": "XML", "coco": "JSON"}


class Found(NamedTuple):
    files: list[Path]
    kind: str  # "text", "XML" or "JSON"
    names_files: list[Path]
    notes: list[str]


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files at any depth, without hidden ones. Links are followed, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        listed = sorted((entry.name, entry.is_dir()) for entry in entries)
    for name, is_folder in listed:
        if not name.startswith("."):
            yield from walk(folder / name, above | {real}) if is_folder else (folder / name,)


def find(path: Path, layout: str | None, role: str) -> Found:
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder")
    if path.is_dir():
        return _in_folder(path, layout, role)
    kind = _KINDS.get(path.suffix.lower())
    if layout and not (layout in FORMATS and kind == "JSON"):
        kind = _KIND_OF_LAYOUT.get(layout, "text")
    if kind is None:
        raise ValueError(
            f"{path}: not a .json, .xml, .txt, .csv or .tsv file. Say what it is: --{role}-layout."
        )
    return Found([path], kind, [], [])


def _in_folder(folder: Path, layout: str | None, role: str) -> Found:
    by_kind: dict[str, list[Path]] = {}
    names_files, prose = [], []
    for file in walk(folder):
        if file.name.lower() == NAMES_FILE:
            names_files.append(file)
        elif _PROSE.fullmatch(file.name):
            prose.append(file)
        elif kind := _KINDS.get(file.suffix.lower()):
            by_kind.setdefault(kind, []).append(file)
    kinds = ["text", "JSON"] if layout in FORMATS else ["text", "XML", "JSON"]
    if layout and layout not in FORMATS:
        kinds = [_KIND_OF_LAYOUT.get(layout, "text")]
    kind = next((kind for kind in kinds if kind in by_kind), None)
    if kind is None:
        raise ValueError(
            f"{folder}: no {kinds[0] if layout else '.txt, .xml or .json'} files in it"
        )

    files, notes = by_kind.pop(kind), [f"not read: {file}" for file in prose]
    for other, unread in by_kind.items():
        if layout is None:
            raise ValueError(
                f"{folder}: has both {kind} and {other} files, such as {files[0].name} and "
                f"{unread[0].name}. Choose with --{role}-layout."
            )
        notes.append(f"not read: {counted(len(unread), f'{other} file')}, such as {unread[0]}")
    return Found(files, kind, names_files, notes)
