"""Merging overlapping boxes, where NMS would drop them."""

from collections.abc import Sequence

from boxops_numpy import _core
from boxops_numpy._types import ArrayLike, Floats, Indices


def merge_boxes(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    idxs: ArrayLike | None = None,
    metric: str = "iou",
    method: str = "enclose",
) -> tuple[Floats, Indices, Indices]:
    """NMS that merges what it drops. Returns the merged boxes, the kept indices and the groups.

    See `boxops.merge_boxes`.
    """
    return _core.merge_boxes(boxes, scores, iou_threshold, idxs, metric, method)


def fuse_boxes(
    boxes: Sequence[ArrayLike],
    scores: Sequence[ArrayLike],
    labels: Sequence[ArrayLike],
    weights: Sequence[float] | None = None,
    iou_threshold: float = 0.55,
) -> tuple[Floats, Floats, Indices]:
    """Weighted boxes fusion of lists with an array for each model. Returns boxes, scores, labels.

    See `boxops.fuse_boxes`.
    """
    return _core.fuse_boxes(boxes, scores, labels, weights, iou_threshold)
