"""The best detections of a few images, and the truths that they lie on under any reading."""

from typing import NamedTuple

import numpy as np

import boxops_numpy
from boxops_numpy.dataset import Dataset, from_xywh, to_xywh

_FEWEST_IMAGES, _MOST_IMAGES = 2, 128
_DETECTIONS = 8000  # between those bounds, the sample's images hold about this many
_BEST = 64  # detections of an image are looked at
_ON_A_TRUTH = 0.5  # IoU
_LOSS_WEIGHT = 3  # what a reading stops explaining counts this many times against it


class Placement(NamedTuple):
    """Where a reading puts each detection of the sample."""

    credit: np.ndarray  # 0 off every truth, rising to 1 exactly on one
    truth_labels: np.ndarray  # of the truth that it lies on, or -1
    tried: int  # detections. An image tries no more than it has truths.
    wanted: int  # what `tried` would be if no image ran out of detections

    @property
    def placed(self) -> int:
        """How many lie on a truth."""
        return int(np.count_nonzero(self.truth_labels >= 0))


class Sample:
    def __init__(self, dataset: Dataset, suspects: np.ndarray) -> None:
        """The images of the detections `suspects` are included."""
        found, count = dataset.detections, len(dataset.images)
        wanted = min(max(_DETECTIONS * count // len(found), _FEWEST_IMAGES), _MOST_IMAGES)
        chosen = np.zeros(count, bool)
        chosen[found.images[:: -(-len(found) // wanted)]] = True
        chosen[found.images[suspects]] = True
        rows = (
            np.flatnonzero(chosen.take(found.images)) if count > wanted else np.arange(len(found))
        )
        rows = rows[np.argsort(-found.scores[rows])]
        # Numbered within the sample, images fit a type that NumPy sorts in linear time.
        places = (np.cumsum(chosen | (count <= wanted)) - 1)[found.images[rows]].astype(np.uint8)
        order = np.argsort(places, kind="stable")
        ranks = np.arange(len(rows)) - np.searchsorted(places[order], places[order])
        self.detections, self._ranks = found[rows[order[ranks < _BEST]]], ranks[ranks < _BEST]
        self._truths = dataset.truths
        self._truth_counts = np.append(np.bincount(self._truths.images, minlength=count), 0)

    def joined(self, image_table: np.ndarray | None) -> "Pairing":
        images = self.detections.images
        images = images if image_table is None else image_table[images]
        rows = np.flatnonzero(self._ranks < self._truth_counts[images])
        chosen = np.zeros(len(self._truth_counts), bool)
        chosen[images[rows]] = True
        wanted = int(np.minimum(self._truth_counts[chosen], _BEST).sum())
        return Pairing(self, rows, images[rows], chosen, wanted)


class Pairing:
    """The sample's detections beside the truths of the images that they are taken to be on."""

    def __init__(
        self, sample: Sample, rows: np.ndarray, images: np.ndarray, chosen: np.ndarray, wanted: int
    ) -> None:
        self._rows, self._size, self._wanted = rows, len(sample.detections), wanted
        self.truths = sample._truths[chosen.take(sample._truths.images)]
        self.found = sample.detections[rows]
        # The images are laid side by side, so that one search serves them all.
        self._reach = 8 * abs(self.truths.xywh).max(initial=0)
        starts = np.cumsum(chosen) * 3 * self._reach
        self._starts = starts[images, None], starts[self.truths.images, None]

    def place(self, truth_xywh: np.ndarray, found_xywh: np.ndarray) -> Placement:
        return self.place_shapes(from_xywh(truth_xywh, "xyxy"), from_xywh(found_xywh, "xyxy"))

    def place_shapes(self, truths: np.ndarray, found: np.ndarray, fmt: str = "xyxy") -> Placement:
        """`fmt` is `"xyxy"` or `"xyxyxyxy"`."""
        found, truths = (shapes.clip(-self._reach, self._reach) for shapes in (found, truths))
        found[:, ::2] += self._starts[0]
        truths[:, ::2] += self._starts[1]
        pairs, ious = boxops_numpy.match_boxes(
            found, truths, method="best_truth", iou_threshold=_ON_A_TRUTH, fmt=fmt
        )
        credit, labels = np.zeros(self._size), np.full(self._size, -1)
        rows = self._rows[pairs[:, 0]]
        # Squared, because a box that lies on a truth by chance seldom fits it well.
        credit[rows] = ((ious - _ON_A_TRUTH) / (1 - _ON_A_TRUTH)) ** 2
        labels[rows] = self.truths.labels[pairs[:, 1]]
        return Placement(credit, labels, len(self._rows), self._wanted)


def reread(xywh: np.ndarray, given: str, other: str) -> np.ndarray:
    """The boxes that the same four numbers stand for in the `other` format."""
    return to_xywh(from_xywh(xywh, given), other)


def lead(other: np.ndarray, given: np.ndarray) -> float:
    """By how much one reading explains the detections better than the given one."""
    gains = np.subtract(other, given, dtype=float)
    return float(np.where(gains > 0, gains, _LOSS_WEIGHT * gains).sum())
