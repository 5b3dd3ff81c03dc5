"""NMS on the detections of many images at once."""

from dataclasses import dataclass, replace

import numpy as np

from boxops_numpy import batched_nms, merge_boxes, soft_nms
from boxops_numpy.dataset import ScoredBoxes, to_xywh


@dataclass(frozen=True)
class Suppression:
    iou_threshold: float = 0.5
    class_agnostic: bool = False
    metric: str = "iou"
    soft: str | None = None  # the method of soft NMS
    sigma: float = 0.5
    merge: str | None = None  # the method of `merge_boxes`

    def apply(self, detections: ScoredBoxes) -> tuple[np.ndarray, ScoredBoxes]:
        """The rows that stay, in their own order, and what has become of them."""
        if detections.corners is not None and (self.soft or self.merge):
            raise ValueError(f"--{'soft' if self.soft else 'merge'} is not for rotated boxes")
        groups = detections.images.astype(np.int64) << 32
        if not self.class_agnostic:
            groups |= detections.labels
        boxes, scores, threshold = detections.shapes, detections.scores, self.iou_threshold
        if self.soft:
            kept, lowered = soft_nms(
                boxes, scores, threshold, self.sigma, method=self.soft, idxs=groups
            )
            detections = replace(detections, scores=scores.copy())
            detections.scores[kept] = lowered
        elif self.merge:
            merged, kept, _ = merge_boxes(boxes, scores, threshold, groups, self.metric, self.merge)
            moved = (merged != boxes[kept]).any(1)  # the others are spared the rounding
            detections = replace(detections, xywh=detections.xywh.copy())
            detections.xywh[kept[moved]] = to_xywh(merged[moved], "xyxy")
        else:
            kept = batched_nms(boxes, scores, groups, threshold, None, detections.fmt, self.metric)
        kept.sort()
        return kept, detections[kept]
