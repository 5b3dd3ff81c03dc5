"""What is evaluated, whether it came from files or from arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from boxops_numpy import _core
from boxops_numpy._formats import ROTATED_FORMATS, UPRIGHT_FORMATS

FORMATS = tuple(sorted(UPRIGHT_FORMATS, key=lambda fmt: fmt != "xywh"))  # COCO's first

Id = int | str
SomeBoxes = TypeVar("SomeBoxes", bound="Boxes")


@dataclass(frozen=True)
class Boxes:
    """Columns with a row for each box. Images and labels are indices, in int32."""

    images: np.ndarray
    labels: np.ndarray
    xywh: np.ndarray  # float64; of a rotated box, its bounds
    corners: np.ndarray | None = field(default=None, kw_only=True)  # [N, 8] if they are rotated

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self: SomeBoxes, rows: np.ndarray) -> SomeBoxes:
        """The rows with these indices, or under this mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        columns = ((name, column) for name, column in vars(self).items() if column is not None)
        return type(self)(**{name: column.take(rows, 0) for name, column in columns})

    @property
    def xyxy(self) -> np.ndarray:
        return from_xywh(self.xywh, "xyxy")

    @property
    def shapes(self) -> np.ndarray:
        """The boxes as the kernels take them, in the format `fmt`."""
        return self.xyxy if self.corners is None else self.corners

    @property
    def fmt(self) -> str:
        return "xyxy" if self.corners is None else "xyxyxyxy"

    def as_rotated(self: SomeBoxes) -> SomeBoxes:
        """Upright boxes become polygons. One that is inside out becomes a point."""
        if self.corners is not None:
            return self
        corners = as_corners(self.xyxy) * ~are_inverted(self.xywh)[:, None]
        return replace(self, corners=corners)

    def scaled(self: SomeBoxes, sizes: np.ndarray) -> SomeBoxes:
        """With each box's x and y multiplied by its row of `sizes`."""
        corners = None if self.corners is None else self.corners * np.tile(sizes, 4)
        return replace(self, xywh=self.xywh * np.tile(sizes, 2), corners=corners)

    def rows_by_image(self, count: int) -> list[np.ndarray]:
        ends = np.cumsum(np.bincount(self.images, minlength=count))
        return np.split(np.argsort(self.images, kind="stable"), ends)[:-1]


@dataclass(frozen=True)
class Truths(Boxes):
    areas: np.ndarray  # one that is not positive, or NaN, stands for the box's own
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
    image_names: Sequence[str] = ()  # their files' paths, without the extension
    in_pixels: bool = True  # else in fractions of images whose sizes are unknown
    notes: list[str] = field(default_factory=list)
    min_score: float | None = None  # detections below it were left out


def geometry(boxes: np.ndarray, fmt: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The `xywh` and `corners` of `Boxes`, from float64 boxes, which it may overwrite."""
    if fmt not in ROTATED_FORMATS:
        return to_xywh(boxes, fmt), None
    corners, xywh = _core.polygons(boxes, fmt)
    return xywh, corners


def as_corners(shapes: np.ndarray) -> np.ndarray:
    """Corners `[N, 8]`, from those or from xyxy boxes."""
    return shapes[:, [0, 1, 2, 1, 2, 3, 0, 3]] if shapes.shape[1] == 4 else shapes


def are_tilted(corners: np.ndarray) -> np.ndarray:
    """The mask of the polygons `[N, 8]` with an edge that runs along neither axis."""
    edges = np.roll(corners, 2, 1) - corners
    return ((edges[:, ::2] != 0) & (edges[:, 1::2] != 0)).any(1)


def to_xywh(boxes: np.ndarray, fmt: str) -> np.ndarray:
    """Converts in place, and leaves a given width and height exactly as they are."""
    for start, size in ((boxes[:, 0], boxes[:, 2]), (boxes[:, 1], boxes[:, 3])):
        if fmt == "xyxy":
            size -= start
        elif fmt == "cxcywh":
            start -= size / 2
    return boxes


def from_xywh(xywh: np.ndarray, fmt: str) -> np.ndarray:
    boxes = xywh.copy()
    for start, size in ((boxes[:, 0], boxes[:, 2]), (boxes[:, 1], boxes[:, 3])):
        if fmt == "xyxy":
            size += start
        elif fmt == "cxcywh":
            start += size / 2
    return boxes


def are_inverted(xywh: np.ndarray) -> np.ndarray:
    """The mask of the boxes with a negative width or height."""
    return (xywh[:, 2] < 0) | (xywh[:, 3] < 0)


def many_are_inverted(xywh: np.ndarray) -> bool:
    """Whether there are too many to be slips, so that the format must be another."""
    count = np.count_nonzero(are_inverted(xywh))
    return bool(count > max(1, len(xywh) / 3) or 0 < count == len(xywh))


def are_fractions(xywh: np.ndarray) -> bool:
    """Whether boxes that should be in pixels look relative to their images."""
    # The first box settles it for nearly all pixels, which saves a pass over them.
    is_small = all(abs(part).max(initial=0) < 1.5 for part in (xywh[:1], xywh))
    return is_small and bool((xywh % 1).any())


def id_order(key: Id) -> tuple[bool, Id]:
    """A sort key that puts numbers before text."""
    return isinstance(key, str), key


def distinct_names(ids: Sequence[Id], names: Sequence[str]) -> list[str]:
    """The names, each followed by its id where it repeats."""
    uses = Counter(names)
    return [f"{name} ({i})" if uses[name] > 1 else name for i, name in zip(ids, names, strict=True)]
