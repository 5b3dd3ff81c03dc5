"""NMS on the detections of many images at once."""

from dataclasses import dataclass

import numpy as np

from boxops_numpy import batched_nms, soft_nms
from boxops_numpy.dataset import ScoredBoxes


@dataclass(frozen=True)
class Suppression:
    iou_threshold: float = 0.5
    class_agnostic: bool = False
    metric: str = "iou"
    soft: str | None = None  # the method of soft NMS
    sigma: float = 0.5

    def apply(self, detections: ScoredBoxes) -> tuple[np.ndarray, np.ndarray]:
        """The rows that stay, in their own order, and their scores."""
        groups = detections.images.astype(np.int64) << 32
        if not self.class_agnostic:
            groups |= detections.labels
        boxes, scores = detections.xyxy, detections.scores
        if self.soft:
            kept, lowered = soft_nms(
                boxes, scores, self.iou_threshold, self.sigma, method=self.soft, idxs=groups
            )
            scores = scores.copy()
            scores[kept] = lowered
        else:
            kept = batched_nms(boxes, scores, groups, self.iou_threshold, metric=self.metric)
        kept.sort()
        return kept, scores[kept]
