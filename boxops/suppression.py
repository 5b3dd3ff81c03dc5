"""Non-maximum suppression."""

import torch
from torch import Tensor


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """The indices of the boxes that no kept box with a better score overlaps too much.

    Args:
        boxes: `[N, 4]`, in the format `fmt`.
        scores: `[N]`. Of equal scores the lower index is the better; NaN is the worst.
        iou_threshold: a box is dropped when its IoU with a kept box is above this, in [0, 1].
        max_output: return only this many, and stop as soon as they are found.
        fmt: `"xyxy"`, `"xywh"` or `"cxcywh"`.

    Returns:
        int64 `[K]`, best first.
    """
    return torch.ops.boxops.nms(boxes, scores, iou_threshold, max_output, fmt)


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """`nms` in which a box suppresses only boxes with its own label in `idxs`, integers `[N]`."""
    return torch.ops.boxops.batched_nms(boxes, scores, idxs, iou_threshold, max_output, fmt)
