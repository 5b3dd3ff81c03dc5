"""Separates finding an object from naming it."""

from typing import Any

import numpy as np

from boxops import _evaluation
from boxops.evaluation.dataset import Dataset


def diagnosis(dataset: Dataset, iou_threshold: float) -> dict[str, Any]:
    """Matches each image optimally, whatever the labels, and sums over the images."""
    truths = dataset.truths[~(dataset.truths.crowd | dataset.truths.difficult)]
    truths = truths[np.argsort(truths.images, kind="stable")]
    detections = dataset.detections[np.argsort(dataset.detections.images, kind="stable")]
    counts = np.column_stack(
        [np.bincount(side.images, minlength=len(dataset.images)) for side in (detections, truths)]
    )
    partners, ious = _evaluation.match_images(
        detections.xyxy, detections.scores, truths.xyxy, counts
    )
    paired = partners >= 0
    ious, named = ious[paired], detections.labels[paired] == truths.labels[partners[paired]]

    def table(right: np.ndarray) -> dict[str, int]:
        tp = int(right.sum())
        return {"tp": tp, "fp": len(detections) - tp, "fn": len(truths) - tp}

    located, places = ious >= iou_threshold, int(counts.max(1).sum())
    return {
        "pairs": len(ious),
        "mean_iou": sum(ious.tolist()) / places if places else None,
        "class_accuracy": float(named.mean()) if len(ious) else None,
        "localization": table(located),
        "recognition": table(named),
        "joint": table(located & named),
    }
