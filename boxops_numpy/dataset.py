"""What is evaluated, whether it came from files or from arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

Id = int | str
SomeBoxes = TypeVar("SomeBoxes", bound="Boxes")


@dataclass(frozen=True)
class Boxes:
    """Columns with a row for each box. Images and labels are indices, in int32."""

    images: np.ndarray
    labels: np.ndarray
    xywh: np.ndarray  # float64

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self: SomeBoxes, rows: np.ndarray) -> SomeBoxes:
        """The rows with these indices, or under this mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(**{name: column.take(rows, 0) for name, column in vars(self).items()})

    @property
    def xyxy(self) -> np.ndarray:
        return np.hstack((self.xywh[:, :2], self.xywh[:, :2] + self.xywh[:, 2:]))

    def rows_by_image(self, count: int) -> list[np.ndarray]:
        ends = np.cumsum(np.bincount(self.images, minlength=count))
        return np.split(np.argsort(self.images, kind="stable"), ends)[:-1]


@dataclass(frozen=True)
class Truths(Boxes):
    areas: np.ndarray  # NaN stands for the box's own
    crowd: np.ndarray
    difficult: np.ndarray


@dataclass(frozen=True)
class ScoredBoxes(Boxes):
    scores: np.ndarray


@dataclass(frozen=True)
class Dataset:
    truths: Truths
    detections: ScoredBoxes
    images: Sequence[Id]  # in the order that breaks ties of score
    classes: list[str]
    stems: Sequence[str] = ()  # of the images' files
    in_pixels: bool = True  # else in fractions of images whose sizes are unknown
    notes: list[str] = field(default_factory=list)


def to_xywh(boxes: np.ndarray, fmt: str) -> np.ndarray:
    """Converts in place, and leaves a given width and height exactly as they are."""
    for start, size in ((boxes[:, 0], boxes[:, 2]), (boxes[:, 1], boxes[:, 3])):
        if fmt == "xyxy":
            size -= start
        elif fmt == "cxcywh":
            start -= size / 2
    return boxes


def are_fractions(xywh: np.ndarray) -> bool:
    """Whether boxes that should be in pixels look relative to their images."""
    return xywh.max(initial=0) < 1.5 and xywh.min(initial=0) > -1.5 and bool((xywh % 1).any())


def id_order(key: Id) -> tuple[bool, Id]:
    """A sort key that puts numbers before text."""
    return isinstance(key, str), key


def distinct_names(ids: Sequence[Id], names: Sequence[str]) -> list[str]:
    """The names, each followed by its id where it repeats."""
    uses = Counter(names)
    return [f"{name} ({i})" if uses[name] > 1 else name for i, name in zip(ids, names, strict=True)]
