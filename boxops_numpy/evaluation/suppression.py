"""NMS on the detections of many images at once."""

from dataclasses import dataclass

import numpy as np

from boxops_numpy import _core
from boxops_numpy.dataset import ScoredBoxes


@dataclass(frozen=True)
class Suppression:
    iou_threshold: float = 0.5
    class_agnostic: bool = False
    metric: str = "iou"
    soft: str | None = None  # the method of soft NMS
    sigma: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.iou_threshold <= 1:
            raise ValueError(f"iou_threshold must be in [0, 1], got {self.iou_threshold:g}")
        if not self.sigma > 0:
            raise ValueError(f"sigma must be above 0, got {self.sigma:g}")

    def apply(self, detections: ScoredBoxes) -> tuple[np.ndarray, np.ndarray]:
        """The rows that stay, in their own order, and their scores."""
        groups = detections.images.astype(np.int64) << 32
        if not self.class_agnostic:
            groups |= detections.labels
        stays, scores = _core.suppress(
            xyxy=detections.xyxy,
            scores=detections.scores,
            groups=groups,
            iou_threshold=self.iou_threshold,
            metric=self.metric,
            soft=self.soft or "",
            sigma=self.sigma,
        )
        return np.flatnonzero(stays), scores
