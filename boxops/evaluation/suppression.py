"""NMS on the detections of many images at once."""

from dataclasses import dataclass

import numpy as np
import torch

import boxops
from boxops.evaluation.dataset import Detections


@dataclass(frozen=True)
class Suppression:
    iou_threshold: float = 0.5
    class_agnostic: bool = False
    metric: str = "iou"
    soft: str | None = None  # the method of soft NMS
    sigma: float = 0.5

    def apply(self, detections: Detections) -> tuple[np.ndarray, np.ndarray]:
        """The rows that stay, in their own order, and their scores."""
        groups = detections.images.astype(np.int64) << 32
        if not self.class_agnostic:
            groups |= detections.labels
        boxes, scores, idxs = map(torch.from_numpy, (detections.xyxy, detections.scores, groups))
        if self.soft:
            kept, scores = boxops.soft_nms(
                boxes, scores, self.iou_threshold, self.sigma, method=self.soft, idxs=idxs
            )
        else:
            kept = boxops.batched_nms(boxes, scores, idxs, self.iou_threshold, metric=self.metric)
            scores = scores[kept]
        kept, order = kept.sort()
        return kept.numpy(), scores[order].numpy()
