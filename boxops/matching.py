"""Pairing detections with truths."""

import torch
from torch import Tensor

from boxops._checks import check_tensor


def match_boxes(
    detections: Tensor,
    truths: Tensor,
    method: str = "optimal",
    iou_threshold: float = 0.0,
    scores: Tensor | None = None,
    fmt: str = "xyxy",
) -> tuple[Tensor, Tensor]:
    """Pairs of a detection and a truth that overlap. The work is done on the CPU.

    Args:
        detections: `[N, 4]`, or as wide as `fmt` needs.
        truths: `[M, 4]`, likewise.
        method: `"best_truth"`: each detection takes its best truth, which may repeat.
            `"best_detection"`: each truth takes its best detection, which may repeat.
            `"greedy"`: by falling score, each detection takes the best truth still free.
            `"optimal"`: one to one, with the largest total IoU.
        iou_threshold: a pair needs at least this IoU, and more than 0.
        scores: `[N]`, for `"greedy"`. In `"optimal"` they rank identical detections.
        fmt: any format of `box_iou`. Rotated boxes match by the IoU of their polygons.

    Returns:
        int64 `[K, 2]` of (detection, truth), sorted; and each pair's IoU, `[K]`.
    """
    check_tensor("detections", detections)
    check_tensor("truths", truths)
    if scores is not None:
        check_tensor("scores", scores)
    return torch.ops.boxops.match_boxes(detections, truths, method, iou_threshold, scores, fmt)
