"""NMS on the detections of many images at once."""

from dataclasses import dataclass

import numpy as np
import torch

import boxops
from boxops.evaluation.dataset import Detections


@dataclass(frozen=True)
class Suppression:
    iou_threshold: float
    class_agnostic: bool = False

    def apply(self, detections: Detections) -> tuple[np.ndarray, np.ndarray]:
        """The rows that stay, in their own order, and their scores."""
        groups = detections.images.astype(np.int64) << 32
        if not self.class_agnostic:
            groups |= detections.labels
        boxes, scores, idxs = map(torch.from_numpy, (detections.xyxy, detections.scores, groups))
        kept = boxops.batched_nms(boxes, scores, idxs, self.iou_threshold)
        scores = scores[kept]
        kept, order = kept.sort()
        return kept.numpy(), scores[order].numpy()
