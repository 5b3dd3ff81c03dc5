"""The peers of `merge_boxes` and `fuse_boxes`."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.case import Peer, Prepared


def _sahi(
    backend: str, boxes: Tensor, scores: Tensor, threshold: float, _: None, metric: str
) -> Prepared:
    """It finds the groups, but leaves the merged boxes to its caller."""
    from sahi.postprocess.backends import set_postprocess_backend
    from sahi.postprocess.combine import greedy_nmm

    rows = torch.column_stack((boxes, scores, torch.zeros_like(scores))).numpy()

    def call() -> Any:
        set_postprocess_backend(backend)
        return greedy_nmm(rows, metric.upper(), threshold)

    return Prepared(call, list)


def _supervision_merge(
    boxes: Tensor, scores: Tensor, threshold: float, _: None, metric: str
) -> Prepared:
    """It too finds only the groups."""
    import supervision

    rows = torch.column_stack((boxes, scores)).numpy()
    return Prepared(
        partial(
            supervision.box_non_max_merge,
            rows,
            threshold,
            supervision.OverlapMetric(metric.upper()),
        ),
        lambda groups: [max(group, key=lambda box: rows[box, 4]) for group in groups],
    )


def _ensemble_boxes(boxes: list[Tensor], scores: list[Tensor], labels: list[Tensor]) -> Prepared:
    """It takes only coordinates in [0, 1]."""
    from ensemble_boxes import weighted_boxes_fusion

    low, high = torch.cat(boxes).aminmax()
    scaled = [(own - low) / (high - low) for own in boxes]
    lists = ([own.numpy() for own in column] for column in (scaled, scores, labels))
    return Prepared(partial(weighted_boxes_fusion, *lists), lambda fused: fused[1])


def _supervision_fuse(boxes: list[Tensor], scores: list[Tensor], labels: list[Tensor]) -> Prepared:
    import supervision

    xyxy, confidence, class_id = map(np.concatenate, (boxes, scores, labels))
    class_id = class_id.astype(np.int16)  # with a wider type it warns on every call
    found = supervision.Detections(xyxy, confidence=confidence, class_id=class_id)
    return Prepared(
        partial(found.with_fusion, 0.55, num_models=len(boxes)), lambda fused: fused.confidence
    )


MERGE_BOXES = [
    Peer("sahi numba", "sahi", partial(_sahi, "numba")),
    Peer("sahi numpy", "sahi", partial(_sahi, "numpy")),
    Peer("supervision", "supervision", _supervision_merge),
]
FUSE_BOXES = [
    Peer("ensemble-boxes", "ensemble-boxes", _ensemble_boxes),
    Peer("supervision", "supervision", _supervision_fuse),
]
