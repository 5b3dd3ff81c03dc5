"""The assigner of YOLOv8 and its successors."""

import torch
from torch import Tensor

from boxops._checks import check_tensor


def match_task_aligned(
    scores: Tensor,
    boxes: Tensor,
    points: Tensor,
    truths: Tensor,
    labels: Tensor,
    topk: int = 10,
    alpha: float = 0.5,
    beta: float = 6.0,
    min_size: float = 0.0,
    final_topk: int | None = None,
    fmt: str = "xyxy",
) -> tuple[Tensor, Tensor]:
    """Gives each truth the anchors inside it whose predictions fit it best.

    The fit is `score ** alpha * overlap ** beta`, of the score for the truth's class and the CIoU.
    An anchor that several truths claim goes to the truth around it that it overlaps most.

    Args:
        scores: `[B, A, C]`, probabilities.
        boxes: `[B, A, 4]`, the predicted boxes.
        points: `[A, 2]`, the anchors' centres as x and y, in the unit of the boxes.
        truths: `[B, G, 4]`.
        labels: `[B, G]`, integers. A truth whose label is not one of the C classes is padding.
        topk: the anchors that each truth claims.
        alpha: the exponent of the score.
        beta: the exponent of the overlap.
        min_size: a truth's shorter sides grow to this, to decide which anchors are inside it.
        final_topk: the most anchors that a truth keeps in the end.
        fmt: of `boxes` and `truths`: `"xyxy"`, `"xywh"` or `"cxcywh"`; or `"cxcywhr"`, for rotated
            boxes of five numbers, whose overlap is ProbIoU.

    Returns:
        Each anchor's truth, int64 `[B, A]`, with -1 for background; and its weight, the target for
        its score, float32 `[B, A]`, with 0 for background. Neither has a gradient.
    """
    check_tensor("scores", scores)
    check_tensor("boxes", boxes)
    check_tensor("points", points)
    check_tensor("truths", truths)
    check_tensor("labels", labels)
    return torch.ops.boxops.match_task_aligned(
        scores, boxes, points, truths, labels, topk, alpha, beta, min_size, final_topk, fmt
    )
