"""How much boxes overlap, and the losses built on that."""

import torch
from torch import Tensor

from boxops import _gradients
from boxops._checks import as_rows, check_tensor, record_call
from boxops._torch_private import is_recorded


def box_iou(
    boxes1: Tensor,
    boxes2: Tensor,
    fmt: str = "xyxy",
    metric: str = "iou",
    aligned: bool = False,
    eps: float = 1e-7,
) -> Tensor:
    """The overlap of each of `boxes1` with each of `boxes2`.

    Args:
        boxes1: `[..., N, 4]`; 5 or 8 numbers a box in the rotated formats.
        boxes2: `[..., M, 4]`. The leading dimensions broadcast.
        fmt: `"xyxy"`, `"xywh"`, `"cxcywh"`, or the rotated `"cxcywhr"`, `"xywhr"`, `"xyxyxyxy"`.
        metric: the intersection over the union (`"iou"`), over the smaller box (`"ios"`) or over
            the first box (`"iof"`); for axis-aligned boxes also `"giou"`, `"diou"` or `"ciou"`;
            for rotated ones `"probiou"`, which compares them as Gaussians.
        aligned: pair each box only with the one in the same row.
        eps: added to the divisors of DIoU's and CIoU's penalties.

    Returns:
        `[..., N, M]`, or `[..., N]` if `aligned`: float64 if an input is, else float32.
        Differentiable, once.
    """
    check_tensor("boxes1", boxes1)
    check_tensor("boxes2", boxes2)
    if not torch.jit.is_scripting():
        return _gradients.box_iou(boxes1, boxes2, fmt, metric, aligned, eps)
    return torch.ops.boxops.box_iou(boxes1, boxes2, fmt, metric, aligned, eps)


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou` with `metric="giou"`."""
    return box_iou(boxes1, boxes2, metric="giou")


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`box_iou` with `metric="diou"`."""
    return box_iou(boxes1, boxes2, metric="diou", eps=eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`box_iou` with `metric="ciou"`."""
    return box_iou(boxes1, boxes2, metric="ciou", eps=eps)


def _losses(boxes1: Tensor, boxes2: Tensor, metric: str, eps: float) -> Tensor:
    if not torch.jit.is_scripting():
        return _gradients.box_iou_loss(boxes1, boxes2, metric, eps)
    return torch.ops.boxops.box_iou_loss(boxes1, boxes2, metric, eps)


def _loss(boxes1: Tensor, boxes2: Tensor, metric: str, reduction: str, eps: float) -> Tensor:
    if not (isinstance(boxes1, Tensor) and isinstance(boxes2, Tensor)):
        return record_call(_loss, boxes1, boxes2, metric, reduction, eps)
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', got '{reduction}'")
    boxes1, boxes2 = as_rows(boxes1, 4), as_rows(boxes2, 4)
    losses = _losses(
        boxes1[None] if boxes1.dim() == 1 else boxes1,
        boxes2[None] if boxes2.dim() == 1 else boxes2,
        metric,
        eps,
    )
    if reduction == "none":
        return losses[0] if boxes1.dim() == 1 and boxes2.dim() == 1 else losses
    if reduction == "sum":
        return losses.sum()
    # In a graph the count may depend on the data, or be 0 in a later run.
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():
            return losses.sum() / max(losses.numel(), 1)
        if is_recorded():
            return losses.sum() / torch.ones_like(losses).sum().clamp(min=1)
    return losses.mean() if losses.numel() > 0 else losses.sum()


def generalized_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """1 - GIoU of aligned xyxy boxes `[..., 4]`.

    `reduction` is `"none"`, `"sum"` or `"mean"` (0 for no boxes). `eps` is added to each divisor.
    """
    return _loss(boxes1, boxes2, "giou", reduction, eps)


def distance_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """1 - DIoU, with the arguments of `generalized_box_iou_loss`."""
    return _loss(boxes1, boxes2, "diou", reduction, eps)


def complete_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """1 - CIoU, with the arguments of `generalized_box_iou_loss`.

    As in torchvision, the weight of the last term has no gradient, and `eps` reaches only that
    weight; the other divisors get 1e-7.
    """
    return _loss(boxes1, boxes2, "ciou", reduction, eps)
