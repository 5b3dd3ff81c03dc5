"""Non-maximum suppression."""

from typing import NamedTuple

from boxops_numpy import _core
from boxops_numpy._types import ArrayLike, Floats, Indices


class Detections(NamedTuple):
    """`boxops.Detections` in arrays: K slots an image, best first, and padding after them."""

    boxes: Floats  # [B, K, 4], xyxy; rotated boxes keep their format
    scores: Floats  # [B, K]
    labels: Indices  # [B, K]
    indices: Indices  # [B, K], into the N input boxes
    counts: Indices  # [B], the slots in use


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Indices:
    """The indices, best first, of the `boxes` `[N, 4]` that no better kept box overlaps too much.

    See `boxops.nms`.
    """
    return _core.nms(boxes, scores, iou_threshold, max_output, fmt, metric)


def batched_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    idxs: ArrayLike,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Indices:
    """`nms` within each label of `idxs`, integers `[N]`."""
    return _core.batched_nms(boxes, scores, idxs, iou_threshold, max_output, fmt, metric)


def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    score_threshold: float = 0.001,
    method: str = "gaussian",
    idxs: ArrayLike | None = None,
    max_output: int | None = None,
) -> tuple[Indices, Floats]:
    """Lowers the scores of overlapping boxes. Returns the indices that stay, and their scores.

    See `boxops.soft_nms`.
    """
    return _core.soft_nms(
        boxes, scores, iou_threshold, sigma, score_threshold, method, idxs, max_output
    )


def multiclass_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: float,
    iou_threshold: float,
    max_output: int = 300,
    multi_label: bool = False,
    class_agnostic: bool = False,
    max_candidates: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Detections:
    """Filters by score and runs NMS, for a head's `boxes` `[B, N, 4]` and `scores` `[B, N, C]`.

    See `boxops.multiclass_nms`.
    """
    options = max_output, multi_label, class_agnostic, max_candidates, fmt, metric
    return Detections(
        *_core.multiclass_nms(boxes, scores, score_threshold, iou_threshold, *options)
    )
