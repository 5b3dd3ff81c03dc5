"""The rules of COCO and VOC, and the call to the native core that applies them."""

import copy
import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from boxops_numpy import _core
from boxops_numpy.dataset import Dataset, ScoredBoxes, Truths

Thresholds = float | Sequence[float] | None

# COCO's points are pycocotools' own, some of which lie just above their hundredth.
_RECALL_POINTS = {"coco": np.linspace(0, 1, 101), "voc": np.empty(0), "voc07": np.arange(11) / 10}
# All, small, medium and large. The area of a box that is inside out may be negative.
_COCO_AREAS = np.array(
    [(-math.inf, math.inf), (-math.inf, 32**2), (32**2, 96**2), (96**2, math.inf)]
)
_COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_COCO_CAP = 100
NO_CAP = 2**31


class Outcome(NamedTuple):
    """The arrays of `Results` in csrc/evaluation/evaluate.h."""

    average_precision: np.ndarray
    recall: np.ndarray
    counts: np.ndarray
    matches: np.ndarray
    curves: np.ndarray


class Protocol:
    def __init__(
        self, name: str, iou_thresholds: Thresholds = None, max_detections: int | None = None
    ) -> None:
        if name not in _RECALL_POINTS:
            raise ValueError(f"protocol must be one of {list(_RECALL_POINTS)}, got {name!r}")
        self.name = name
        self.voc = name != "coco"

        default = 0.5 if self.voc else _COCO_THRESHOLDS
        chosen = np.asarray(default if iou_thresholds is None else iou_thresholds, np.float64)
        self.thresholds: list[float] = sorted(set(chosen.ravel().tolist()))
        most = _core.MAX_THRESHOLDS
        if not (0 < chosen.size <= most and all(0 < t <= 1 for t in self.thresholds)):
            raise ValueError(
                f"iou_thresholds must be 1 to {most} numbers above 0 and at most 1, "
                f"got {iou_thresholds}"
            )
        self.counted = self.index_of(0.5) or 0  # the threshold of tp, fp and fn

        self._cap_is_given = max_detections is not None
        if max_detections is None:
            max_detections = NO_CAP if self.voc else _COCO_CAP
        if not isinstance(max_detections, Integral) or max_detections < 1:
            raise ValueError(f"max_detections must be a positive integer, got {max_detections!r}")
        self.cap: int = min(int(max_detections), NO_CAP)

    @property
    def recall_caps(self) -> list[int]:
        return sorted({1, 10, _COCO_CAP, self.cap})

    def suited_to(self, dataset: Dataset) -> "Protocol":
        """These rules, without a default cap that would put some of the truths out of reach."""
        if self.voc and dataset.truths.corners is None:
            _check_pixels(dataset, self.name)
        if self._cap_is_given or self.voc or _most_of_one_class(dataset, self.cap) <= self.cap:
            return self
        uncapped = copy.copy(self)
        uncapped.cap = NO_CAP
        return uncapped

    def index_of(self, threshold: float) -> int | None:
        return next((i for i, t in enumerate(self.thresholds) if math.isclose(t, threshold)), None)

    def ignores(self, truths: Truths) -> np.ndarray:
        """The truths that may be found any number of times, or never, at no cost."""
        return truths.crowd | truths.difficult if self.voc else truths.crowd

    def apply(
        self, truths: Truths, detections: ScoredBoxes, classes: int, by_area: bool = False
    ) -> Outcome:
        arrays = _core.evaluate(
            classes=classes,
            truths=truths,
            areas=truths.areas,
            ignored=self.ignores(truths),
            detections=detections,
            scores=detections.scores,
            voc=self.voc,
            thresholds=np.minimum(self.thresholds, 1 - 1e-10),  # equal boxes may round below 1
            counted=self.counted,
            area_ranges=_COCO_AREAS if by_area and not self.voc else _COCO_AREAS[:1],
            caps=np.minimum(self.recall_caps, self.cap),
            recall_points=_RECALL_POINTS[self.name],
        )
        return Outcome(*arrays)

    def for_single_matches(self) -> "Protocol":
        """These rules at the counted threshold alone, with no cap."""
        return Protocol(self.name, self.thresholds[self.counted], NO_CAP)

    def missed(self, truths: Truths, matches: np.ndarray) -> np.ndarray:
        """The mask of the truths that count and are not among `matches`."""
        missed = ~self.ignores(truths)
        missed[matches[matches >= 0]] = False
        return missed


def _most_of_one_class(dataset: Dataset, enough: int) -> int:
    """The most truths that an image has of one class, or a bound on it if that is `enough`."""
    truths = dataset.truths
    if (bound := np.bincount(truths.images).max(initial=0)) <= enough:
        return int(bound)
    groups = truths.images.astype(np.int64) * len(dataset.classes) + truths.labels
    return int(np.unique(groups[~truths.crowd], return_counts=True)[1].max(initial=0))


def _check_pixels(dataset: Dataset, name: str) -> None:
    """VOC's added pixel would make disjoint boxes match if a unit is much more than a pixel."""
    xywh = dataset.truths.xywh
    if not dataset.in_pixels:  # images without detections may lack sizes, which changes nothing
        xywh = xywh[np.isin(dataset.truths.images, dataset.detections.images)]
    tiny = (abs(xywh[:, 2]) <= 1) & (abs(xywh[:, 3]) <= 1)
    if 2 * np.count_nonzero(tiny) > len(xywh) and (xywh % 1).any():
        raise ValueError(
            f"the protocol {name} adds a pixel to each width and height, but most truths are under "
            "1 wide and high: are they fractions or degrees? Scale the boxes to pixels, or use "
            "--protocol coco --iou 0.5, which works in any unit."
        )
