"""The ways in which a data set could have been read instead."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxops_numpy.dataset import FORMATS, Id, from_xywh, many_are_inverted, to_xywh

NUMBERINGS = {
    "contiguous": "count the truth's classes without gaps, from {first}",
    "coco80": "count COCO's 80 classes from {first}, while the truth has COCO's ids up to 90",
    "coco91": "are COCO's ids up to 90, while the truth counts its 80 classes",
    "gapped": "have gaps, while the truth's have none",
}
BOXES = {
    "xyxy": "corners (x1 y1 x2 y2)",
    "xywh": "a corner and a size (x y w h)",
    "cxcywh": "a centre and a size (cx cy w h)",
}
_COCO_IDS = [i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


class Change(NamedTuple):
    """One difference from the reading as given."""

    claim: str  # "the detections' boxes are corners"
    option: str | None  # that selects it, if the files need not change


class Renumbering(NamedTuple):
    """Another way to join the detections' images, or their classes, to the truth's."""

    change: Change
    table: np.ndarray  # from a detection's index as given to the truth's index, or to -1


class RowOrder(NamedTuple):
    """How the five numbers of a detection in text were read."""

    fmt: str
    score_last: bool
    relative: bool
    is_yolo: bool = False  # whether the layout `yolo` chose all that

    def others(self, xywh: np.ndarray, scores: np.ndarray) -> Iterator[tuple[Change, np.ndarray]]:
        """The boxes under each other order that the numbers allow. All are in the files' unit."""
        box = from_xywh(xywh, self.fmt)
        numbers = np.column_stack((box, scores) if self.score_last else (scores, box))
        for score_last in (self.score_last, not self.score_last):
            score, box = (
                (numbers[:, 4], numbers[:, :4]) if score_last else (numbers[:, 0], numbers[:, 1:])
            )
            if score_last != self.score_last and not (abs(score - 0.5) < 0.501).all():
                continue
            for fmt in FORMATS:
                other = to_xywh(box.copy(), fmt)
                if (fmt, score_last) != self[:2] and not many_are_inverted(other):
                    yield self._change_to(fmt, score_last), other

    def _change_to(self, fmt: str, score_last: bool) -> Change:
        claim = f"the detections' boxes are {BOXES[fmt]}"
        if score_last != self.score_last:
            claim += f", {'before' if score_last else 'after'} the score"
        if self.relative and score_last and fmt == "cxcywh":
            return Change(claim, "--detection-layout yolo")
        options = [f"--detection-layout {fmt}", *["--detection-relative"] * self.is_yolo]
        if score_last != (self.score_last and not self.is_yolo):
            options.append("--detection-score-last" if score_last else "no --detection-score-last")
        return Change(claim, " ".join(options))


@dataclass(frozen=True)
class Readings:
    """What is open about a data set.

    Attributes:
        formats: how the truth's and the detections' four numbers were read; `None` where the
            file format leaves no doubt.
        images, classes: the other ways to join them, the simplest first.
        numbered: whether a side gives its classes by number, which may be in any order.
        declared: the mask of the truth's classes, if it lists them and does not just use them.
        sizes: each image's width and height, or 0.
        were_run: the mask of the images that have results, unless the user chose the images.
        unlabelled: likewise, the mask of those that the truth does not mention.
        fault: why the reading as given cannot stand. It is the error if no other reading is better.
        row_order: of detections in text without a header. It takes the place of their format.
        from_files: whether the remedy is an option, or a change to the caller's arrays.
    """

    formats: tuple[str | None, str | None]
    images: Sequence[Renumbering] = ()
    classes: Iterable[Renumbering] = ()
    numbered: bool = True
    declared: np.ndarray | None = None
    sizes: np.ndarray | None = None
    were_run: np.ndarray | None = None
    unlabelled: np.ndarray | None = None
    fault: str | None = None
    row_order: RowOrder | None = None
    from_files: bool = True


class ClassNumbers(NamedTuple):
    """How the detections' class numbers become the truth's."""

    first: int = 0  # is subtracted from the detections' numbers
    numbering: str | None = None  # then applies to them
    truth_first: int = 0  # is subtracted from the truth's numbers

    def of_truth(self, ids: Sequence[Id]) -> Sequence[Id]:
        return _lowered(ids, self.truth_first)

    def of_detections(self, ids: Sequence[Id], truth_ids: Sequence[Id]) -> Sequence[Id]:
        """A number that the numbering has no place for becomes text, which joins nothing."""
        numbers = _lowered(ids, self.first)
        if self.numbering is None:
            return numbers
        if self.numbering == "contiguous":
            table = dict(enumerate(_sorted_numbers(self.of_truth(truth_ids))))
        elif self.numbering == "coco80":
            table = dict(enumerate(_COCO_IDS))
        else:
            gapped = _COCO_IDS if self.numbering == "coco91" else _sorted_numbers(numbers)
            table = {number: rank for rank, number in enumerate(gapped)}
        return [table.get(key, f"#{key}") if isinstance(key, int) else key for key in numbers]

    def others(self, ids: Sequence[Id], truth_ids: Sequence[Id]) -> Iterator["ClassNumbers"]:
        """The usual ways to number that these ids allow, the simplest first."""
        numbers, truth_numbers = _sorted_numbers(ids), _sorted_numbers(truth_ids)
        usual = [ClassNumbers()]
        if numbers:
            usual += [ClassNumbers(1), ClassNumbers(-1)]
        if truth_numbers:
            usual += [ClassNumbers(0, None, 1), ClassNumbers(1, None, 1)]
        if numbers and _has_gaps(truth_numbers):
            usual += [ClassNumbers(first, "contiguous") for first in (0, 1)]
        if numbers and numbers[-1] <= len(_COCO_IDS):
            usual += [ClassNumbers(first, "coco80") for first in (0, 1)]
        if numbers and numbers[-1] <= _COCO_IDS[-1]:
            usual += [ClassNumbers(0, "coco91", first) for first in (0, 1)]
        if _has_gaps(numbers) and len(numbers) == len(truth_ids):
            usual += [ClassNumbers(0, "gapped", first) for first in (0, 1)]
        return (other for other in usual if other != self)

    def change_from(self, given: "ClassNumbers") -> Change:
        if self.numbering:
            claim = "the detections' class numbers " + NUMBERINGS[self.numbering]
        elif self.first != self.truth_first:
            way = "higher" if self.first > self.truth_first else "lower"
            claim = f"the detections' class numbers are one {way} than the truth's"
        else:
            claim = "both sides count their classes from {first}"
        flags = ("--detection-first-class", "--detection-numbering", "--truth-first-class")
        options = [
            f"no {flag}" if value is None else f"{flag} {value}"
            for flag, value, old in zip(flags, self, given, strict=True)
            if value != old
        ]
        return Change(claim.format(first=self.first), " ".join(options))


def _lowered(ids: Sequence[Id], by: int) -> Sequence[Id]:
    return [key - by if isinstance(key, int) else key for key in ids] if by else ids


def _sorted_numbers(ids: Sequence[Id]) -> list[int]:
    return sorted(key for key in ids if isinstance(key, int))


def _has_gaps(numbers: list[int]) -> bool:
    return bool(numbers) and numbers[-1] - numbers[0] >= len(numbers)
