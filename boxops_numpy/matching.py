"""Pairing the boxes of two sides."""

from boxops_numpy import _core
from boxops_numpy._types import ArrayLike, Floats, Indices


def match_anchors(
    truths: ArrayLike,
    anchors: ArrayLike,
    high_threshold: float,
    low_threshold: float,
    allow_low_quality_matches: bool = False,
) -> tuple[Indices, Floats]:
    """Each xyxy anchor's best truth, and their IoU.

    The truth is -2 below `high_threshold`, and -1 below `low_threshold`. See
    `boxops.match_anchors`.
    """
    return _core.match_anchors(
        truths, anchors, high_threshold, low_threshold, allow_low_quality_matches
    )


def match_boxes(
    detections: ArrayLike,
    truths: ArrayLike,
    method: str = "optimal",
    iou_threshold: float = 0.0,
    scores: ArrayLike | None = None,
    fmt: str = "xyxy",
) -> tuple[Indices, Floats]:
    """The pairs `[K, 2]` of a detection and a truth that overlap, and their IoUs `[K]`.

    `method` is `"best_truth"`, `"best_detection"`, `"greedy"` or `"optimal"`. See
    `boxops.match_boxes`.
    """
    return _core.match_boxes(detections, truths, method, iou_threshold, scores, fmt)
