"""Separates finding an object from naming it."""

from typing import Any

import numpy as np

from boxops_numpy import match_boxes
from boxops_numpy.dataset import Dataset
from boxops_numpy.terminal import progress


def diagnosis(dataset: Dataset, iou_threshold: float) -> dict[str, Any]:
    """Matches each image optimally, whatever the labels, and sums over the images."""
    truths = dataset.truths[~(dataset.truths.crowd | dataset.truths.difficult)]
    detections = dataset.detections
    truth_boxes, boxes, count = truths.shapes, detections.shapes, len(dataset.images)
    images = list(zip(detections.rows_by_image(count), truths.rows_by_image(count), strict=True))

    ious: list[float] = []
    agreements: list[bool] = []
    for rows, truth_rows in progress(images, "diagnosing"):
        scores = detections.scores[rows]
        pairs, their_ious = match_boxes(
            boxes[rows], truth_boxes[truth_rows], scores=scores, fmt=truths.fmt
        )
        i, j = pairs.T
        ious += their_ious.tolist()
        agreements += (detections.labels[rows[i]] == truths.labels[truth_rows[j]]).tolist()

    def table(right: np.ndarray) -> dict[str, int]:
        tp = int(right.sum())
        return {"tp": tp, "fp": len(detections) - tp, "fn": len(truths) - tp}

    located, named = np.array(ious) >= iou_threshold, np.array(agreements, bool)
    places = sum(max(len(rows), len(truth_rows)) for rows, truth_rows in images)
    return {
        "pairs": len(ious),
        "mean_iou": sum(ious) / places if places else None,
        "class_accuracy": float(named.mean()) if ious else None,
        "localization": table(located),
        "recognition": table(named),
        "joint": table(located & named),
    }
