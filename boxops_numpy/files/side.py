"""One side of an evaluation, truth or detections: where it is, and what was read from it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Generic, NamedTuple

import numpy as np

from boxops_numpy.dataset import Id, SomeBoxes
from boxops_numpy.readings.choices import NUMBERINGS, RowOrder

LAYOUTS = ("xyxy", "xywh", "cxcywh", "yolo", "voc", "coco", "voc-results", "dota", "yolo-obb")
YOLO_LAYOUTS, ROTATED_LAYOUTS = ("yolo", "yolo-obb"), ("dota", "yolo-obb")
MAX_JSON_BYTES = 4 << 30
MAX_TABLE_BYTES = 1 << 30  # of a .csv or .tsv file
MAX_FILE_BYTES = 64 << 20  # of every other file
SWAPPED = "Are the truth and the detections swapped?"
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")

_FLAGS = {"": 0.0, "false": 0.0, "no": 0.0, "unspecified": 0.0, "true": 1.0, "yes": 1.0}
_INTEGER = re.compile(r"[+-]?\d{1,100}")
_DECIMAL = re.compile(r"[+-]?\d+\.\d*([eE][+-]\d\d)?")


@dataclass(frozen=True)
class Source:
    """A file or folder, and how to read it.

    Attributes:
        layout: `"xyxy"`, `"xywh"` or `"cxcywh"` for plain text, or for a JSON `bbox`; `"yolo"`,
            `"voc"`, `"coco"` or `"voc-results"`; for rotated boxes, `"dota"` or `"yolo-obb"`. By
            default the extension or a header tells, and plain text is `"xyxy"`.
        relative: coordinates are fractions of the image's size, as they always are in YOLO text.
        names: a file that names the class numbers: a name a line, or a YOLO `data.yaml`.
        first_class: is subtracted from the class numbers, before they are named or joined.
        numbering: how the detections' class numbers then become the truth's: `"contiguous"`,
            `"gapped"`, `"coco80"` or `"coco91"`.
        score_last: in plain text the score follows the box, as it always does in YOLO text.
    """

    path: str | Path
    layout: str | None = None
    relative: bool = False
    names: str | Path | None = None
    first_class: int = 0
    numbering: str | None = None
    score_last: bool = False

    def __post_init__(self) -> None:
        if self.layout not in (None, *LAYOUTS):
            raise ValueError(f"layout must be one of {LAYOUTS}, got {self.layout!r}")
        if self.numbering not in (None, *NUMBERINGS):
            raise ValueError(f"numbering must be one of {(*NUMBERINGS,)}, got {self.numbering!r}")


class Row(NamedTuple):
    """A box in any format but JSON. Without a label, it only tells of its image."""

    line: int
    label: str | None
    box: Sequence[float]  # four numbers, or the four corners of a rotated box
    extra: float = 0.0  # the score, or whether the truth is difficult
    image: str | None = None  # if the row names its own
    crowd: bool = False
    area: float = 0.0
    size: tuple[float, float] | None = None  # of the image


class Edit(NamedTuple):
    """What a detection that stays is written back with."""

    score: float
    box: Sequence[float] | None  # in the file's own format; `None` leaves it as it is


@dataclass(frozen=True)
class Catalog:
    """A side's images or classes."""

    ids: Sequence[Id]
    names: Sequence[str] | None  # of an image, its file's path without the extension

    @cached_property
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
    fmt: str | None = None  # how a box's four numbers were read, if the layout leaves that open
    is_headerless: bool = False  # text in which only the layout tells the order of the numbers
    rows_in_files: Sequence[int] = ()  # how many boxes each file holds
    is_one_image: bool = False  # one image's file was given, not a folder
    omits_backgrounds: bool = False  # an image without boxes need not be mentioned
    unread_rotation: str | None = None  # what suggests that boxes read as upright are rotated
    source: Source = field(default=Source(""))
    relative: bool = False
    names: dict[Id, str] = field(default_factory=dict)  # of the class numbers, from `names_file`
    names_file: Path | None = None
    names_files: Sequence[Path] = ()  # that lie among the files
    photos: Sequence[Path] = ()  # by image, if a data.yaml lists them
    notes: list[str] = field(default_factory=list)

    @property
    def row_order(self) -> RowOrder | None:
        """How the five numbers of a detection were read, if the files leave that open."""
        if not (self.is_headerless and (self.fmt or self.layout == "yolo")):
            return None
        if self.layout == "yolo":
            return RowOrder("cxcywh", True, True, is_yolo=True)
        return RowOrder(str(self.fmt), self.source.score_last, self.relative)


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


def as_flag(text: str) -> bool:
    """From a number or a word. Open Images writes -1 where it does not know."""
    text = text.strip().lower()
    if text not in _FLAGS and not NUMBER.fullmatch(text):
        raise ValueError(f"expected a flag such as 0 or 1, got {text[:100]!r}")
    return (_FLAGS[text] if text in _FLAGS else float(text)) > 0


def some(keys: Sequence[Id], quoted: bool = True) -> str:
    """The first few, for a message."""
    listed = ", ".join((repr if quoted else str)(key)[:60] for key in keys[:5])
    return listed + f" and {len(keys) - 5:,} more" * (len(keys) > 5)


class Numbering:
    """Numbers ids by their first appearance."""

    def __init__(self, ids: Iterable[Id] = ()) -> None:
        self.ids = {key: i for i, key in enumerate(ids)}
        # Numbers each spelling as it is looked up, for `resolve`.
        self.provisional: defaultdict[int | float | str, int] = defaultdict()
        self.provisional.default_factory = self.provisional.__len__

    def collect(self, spellings: Iterable[int | float | str]) -> np.ndarray:
        """Provisional numbers, for `resolve`."""
        return np.fromiter(map(self.provisional.__getitem__, spellings), np.int32)

    def resolve(self, provisional: np.ndarray) -> np.ndarray:
        numbers = [self.ids.setdefault(as_id(key), len(self.ids)) for key in self.provisional]
        return np.array(numbers, np.int32)[provisional]


def read_bytes(file: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    if not file.is_file():
        raise ValueError(f"{file}: {'not a regular file' if file.exists() else 'no such file'}")
    if (size := file.stat().st_size) > limit:
        raise ValueError(f"{file}: {size:,} bytes is over the limit of {limit >> 20:,} MiB")
    return file.read_bytes()


def refuse_wide_text(file: Path, data: bytes) -> None:
    """No text has a zero byte, but UTF-16 has one in each ASCII character."""
    if b"\0" in data[:64]:
        raise ValueError(f"{file}:1: not UTF-8 text, but UTF-16 or binary. Save the file as UTF-8.")


def read_text(file: Path) -> str:
    is_table = file.suffix.lower() in (".csv", ".tsv")
    data = read_bytes(file, MAX_TABLE_BYTES if is_table else MAX_FILE_BYTES)
    refuse_wide_text(file, data)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{file}:{line}: not UTF-8 text. Save the file as UTF-8.") from None
