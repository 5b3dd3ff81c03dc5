"""Non-maximum suppression."""

import torch
from torch import Tensor

from boxops import _native  # noqa: F401
from boxops._checks import check_tensor

# Looking these up takes a tenth of a small call, but TorchScript must see them spelled out.
_nms = torch.ops.boxops.nms.default
_batched_nms = torch.ops.boxops.batched_nms.default


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Tensor:
    """The indices of the boxes that no kept box with a better score overlaps too much.

    Args:
        boxes: `[N, 4]`; 5 or 8 numbers a box in the rotated formats.
        scores: `[N]`. Of equal scores the lower index is the better; NaN is the worst.
        iou_threshold: a box is dropped when its overlap with a kept box is above this, in [0, 1].
        max_output: return only this many, and stop as soon as they are found.
        fmt: as in `box_iou`.
        metric: `"iou"` or `"ios"`; also `"diou"` for axis-aligned boxes, `"probiou"` for rotated.

    Returns:
        int64 `[K]`, best first.
    """
    check_tensor("boxes", boxes)
    check_tensor("scores", scores)
    if not torch.jit.is_scripting():
        return _nms(boxes, scores, iou_threshold, max_output, fmt, metric)
    return torch.ops.boxops.nms(boxes, scores, iou_threshold, max_output, fmt, metric)


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
    metric: str = "iou",
) -> Tensor:
    """`nms` in which a box suppresses only boxes with its own label in `idxs`, integers `[N]`."""
    check_tensor("boxes", boxes)
    check_tensor("scores", scores)
    check_tensor("idxs", idxs)
    if not torch.jit.is_scripting():
        return _batched_nms(boxes, scores, idxs, iou_threshold, max_output, fmt, metric)
    return torch.ops.boxops.batched_nms(boxes, scores, idxs, iou_threshold, max_output, fmt, metric)


def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    score_threshold: float = 0.001,
    method: str = "gaussian",
    idxs: Tensor | None = None,
    max_output: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Takes the best remaining box and lowers the scores of those that overlap it, repeatedly.

    Args:
        boxes: xyxy `[N, 4]`.
        scores: `[N]`.
        iou_threshold: `"linear"` multiplies a score by `1 - iou` where the IoU is above this.
        sigma: `"gaussian"` multiplies a score by `exp(-iou² / sigma)`.
        score_threshold: a box stays only while its score is above this.
        method: `"gaussian"` or `"linear"`.
        idxs: integer labels `[N]`; a box lowers only the scores of its own label.
        max_output: stop after this many.

    Returns:
        The int64 indices `[K]` in the order taken, and their lowered scores `[K]`: float64 for
        float64 scores, else float32. The scores have no gradient.
    """
    check_tensor("boxes", boxes)
    check_tensor("scores", scores)
    if idxs is not None:
        check_tensor("idxs", idxs)
    return torch.ops.boxops.soft_nms(
        boxes, scores, iou_threshold, sigma, score_threshold, method, idxs, max_output
    )
