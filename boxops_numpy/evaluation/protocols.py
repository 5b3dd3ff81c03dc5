"""The rules of COCO and VOC, and the call to the native core that applies them."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from boxops_numpy import _core
from boxops_numpy.dataset import ScoredBoxes, Truths

Thresholds = float | Sequence[float] | None

_RECALL_POINTS = {"coco": 101, "voc": 0, "voc07": 11}
_COCO_AREAS = [(0, 1e10), (0, 32**2), (32**2, 96**2), (96**2, 1e10)]  # all, small, medium, large
_ANY_AREA = [(-math.inf, math.inf)]
_NO_CAP = 2**31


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

        default = 0.5 if self.voc else np.linspace(0.5, 0.95, 10)
        chosen = np.asarray(default if iou_thresholds is None else iou_thresholds, np.float64)
        self.thresholds: list[float] = sorted(set(chosen.ravel().tolist()))
        most = _core.MAX_THRESHOLDS
        if not (0 < chosen.size <= most and all(0 < t <= 1 for t in self.thresholds)):
            raise ValueError(
                f"iou_thresholds must be 1 to {most} numbers above 0 and at most 1, "
                f"got {iou_thresholds}"
            )
        self.counted = self.index_of(0.5) or 0  # the threshold of tp, fp and fn

        if max_detections is None:
            max_detections = _NO_CAP if self.voc else 100
        if not isinstance(max_detections, Integral) or max_detections < 1:
            raise ValueError(f"max_detections must be a positive integer, got {max_detections!r}")
        self.cap: int = min(int(max_detections), _NO_CAP)
        self.recall_caps: list[int] = sorted({1, 10, 100, self.cap})

    def index_of(self, threshold: float) -> int | None:
        return next((i for i, t in enumerate(self.thresholds) if math.isclose(t, threshold)), None)

    def ignores(self, truths: Truths) -> np.ndarray:
        """The truths that may be found any number of times, or never, at no cost."""
        return truths.crowd | truths.difficult if self.voc else truths.crowd

    def apply(
        self, truths: Truths, detections: ScoredBoxes, classes: int, by_area: bool = False
    ) -> Outcome:
        own_areas = truths.xywh[:, 2] * truths.xywh[:, 3]
        arrays = _core.evaluate(
            classes=classes,
            truths=truths,
            areas=np.where(np.isnan(truths.areas), own_areas, truths.areas),
            ignored=self.ignores(truths),
            detections=detections,
            scores=detections.scores,
            voc=self.voc,
            thresholds=np.minimum(self.thresholds, 1 - 1e-10),  # equal boxes may round below 1
            counted=self.counted,
            area_ranges=_ANY_AREA if self.voc else _COCO_AREAS if by_area else _COCO_AREAS[:1],
            caps=np.minimum(self.recall_caps, self.cap),
            recall_points=np.linspace(0, 1, _RECALL_POINTS[self.name]),
        )
        return Outcome(*arrays)

    def for_single_matches(self) -> "Protocol":
        """These rules at the counted threshold alone, with no cap."""
        return Protocol(self.name, self.thresholds[self.counted], _NO_CAP)

    def missed(self, truths: Truths, matches: np.ndarray) -> np.ndarray:
        """The mask of the truths that count and are not among `matches`."""
        missed = ~self.ignores(truths)
        missed[matches[matches >= 0]] = False
        return missed
