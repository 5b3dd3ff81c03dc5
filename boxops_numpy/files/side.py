"""One side of an evaluation, truth or detections: where it is, and what was read from it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

import numpy as np

from boxops_numpy.dataset import Id, SomeBoxes

LAYOUTS = ("xyxy", "xywh", "cxcywh", "yolo", "voc", "coco")
MAX_JSON_BYTES = 4 << 30
MAX_FILE_BYTES = 64 << 20  # of every other file
SWAPPED = "Are the truth and the detections swapped?"
RENUMBER = (
    "If the sides number their classes differently, pass --truth-names and --detection-names, "
    "or --detection-first-class 1 for numbers that start at 1."
)

_INTEGER = re.compile(r"[+-]?\d{1,100}")
_DECIMAL = re.compile(r"[+-]?\d+\.\d*([eE][+-]\d\d)?")


@dataclass(frozen=True)
class Source:
    """A file or folder, and how to read it.

    Attributes:
        layout: `"xyxy"`, `"xywh"` or `"cxcywh"` for plain text; `"yolo"`, `"voc"` or `"coco"`.
            By default the extension tells, and text is `"xyxy"`.
        relative: coordinates are fractions of the image's size, as they always are in YOLO text.
        names: a file that names the class numbers: a name a line, or a YOLO `data.yaml`.
        first_class: is subtracted from the class numbers, before they are named or joined.
    """

    path: str | Path
    layout: str | None = None
    relative: bool = False
    names: str | Path | None = None
    first_class: int = 0

    def __post_init__(self) -> None:
        if self.layout not in (None, *LAYOUTS):
            raise ValueError(f"layout must be one of {LAYOUTS}, got {self.layout!r}")


@dataclass(frozen=True)
class Catalog:
    """A side's images or classes."""

    ids: Sequence[Id]
    names: Sequence[str] | None  # of an image, its file's stem

    @property
    def titles(self) -> Sequence[str]:
        return self.names or [str(key) for key in self.ids]


@dataclass(frozen=True)
class Side(Generic[SomeBoxes]):
    layout: str
    files: list[Path]
    boxes: SomeBoxes
    images: Catalog
    classes: Catalog
    sizes: np.ndarray  # width and height by image; 0 if unknown
    locate: Callable[[int], str]  # a box's file, and its place there
    relative: bool = False
    is_one_image: bool = False  # one image's file was given, not a folder


def as_id(value: int | float | str) -> Id:
    """One id for 1, 1.0, "1", "001" and "1.0"."""
    if isinstance(value, str):
        value = as_name(value)
        if _INTEGER.fullmatch(value):
            return int(value)
        return (
            int(float(value)) if _DECIMAL.fullmatch(value) and float(value).is_integer() else value
        )
    return value if isinstance(value, int) else int(value) if value.is_integer() else str(value)


def as_name(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def some(keys: Sequence[Id]) -> str:
    """The first few, for a message."""
    listed = ", ".join(f"{key!r:.60}" for key in keys[:5])
    return listed + f" and {len(keys) - 5:,} more" * (len(keys) > 5)


class Numbering:
    """Numbers ids by their first appearance."""

    def __init__(self, ids: Iterable[Id] = ()) -> None:
        self.ids = {key: i for i, key in enumerate(ids)}
        self._spellings: defaultdict[int | float | str, int] = defaultdict()
        self._spellings.default_factory = self._spellings.__len__

    def collect(self, spellings: Iterable[int | float | str]) -> np.ndarray:
        """Provisional numbers, for `resolve`."""
        return np.fromiter(map(self._spellings.__getitem__, spellings), np.int32)

    def resolve(self, provisional: np.ndarray) -> np.ndarray:
        numbers = [self.ids.setdefault(as_id(key), len(self.ids)) for key in self._spellings]
        return np.array(numbers, np.int32)[provisional]


def read_bytes(file: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    if not file.is_file():
        raise ValueError(f"{file}: {'not a regular file' if file.exists() else 'no such file'}")
    if (size := file.stat().st_size) > limit:
        raise ValueError(f"{file}: {size:,} bytes is over the limit of {limit >> 20:,} MiB")
    return file.read_bytes()


def read_text(file: Path) -> str:
    try:
        return read_bytes(file).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{file}:{line}: not UTF-8 text. Save the file as UTF-8.") from None
