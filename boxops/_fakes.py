"""The shapes and types of the ops' results, for torch.compile, torch.export and meta tensors."""

import torch
from torch import Tensor
from torch.library import register_fake

from boxops import _native  # noqa: F401


def _result_type(*inputs: Tensor) -> torch.dtype:
    return torch.float64 if any(x.dtype == torch.float64 for x in inputs) else torch.float32


def _box_iou(
    boxes1: Tensor,
    boxes2: Tensor,
    fmt: str = "xyxy",
    metric: str = "iou",
    aligned: bool = False,
    eps: float = 1e-7,
) -> Tensor:
    if aligned:
        shape = tuple(torch.broadcast_shapes(boxes1.shape[:-1], boxes2.shape[:-1]))
    else:
        batch = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
        shape = (*batch, boxes1.shape[-2], boxes2.shape[-2])
    return boxes1.new_empty(shape, dtype=_result_type(boxes1, boxes2))


register_fake("boxops::box_iou", _box_iou)
register_fake("boxops::box_iou_no_grad", _box_iou)


@register_fake("boxops::box_iou_loss")
def _box_iou_loss(boxes1: Tensor, boxes2: Tensor, metric: str, eps: float = 1e-7) -> Tensor:
    return _box_iou(boxes1, boxes2, aligned=True)


@register_fake("boxops::box_iou_backward")
def _box_iou_backward(
    gradient: Tensor,
    boxes1: Tensor,
    boxes2: Tensor,
    fmt: str,
    metric: str,
    aligned: bool,
    eps: float,
    loss: bool,
    by_second: bool,
) -> Tensor:
    count = gradient.shape[-1 if aligned or by_second else -2]
    floating = boxes1.is_floating_point() and boxes2.is_floating_point()
    return boxes1.new_empty(
        (*gradient.shape[: -1 if aligned else -2], count, 4),
        dtype=_result_type(boxes1, boxes2) if floating else torch.float64,
    )


@register_fake("boxops::match_anchors")
def _match_anchors(truths: Tensor, anchors: Tensor, *options: object) -> tuple[Tensor, Tensor]:
    count = anchors.shape[0]
    return (
        anchors.new_empty(count, dtype=torch.int64),
        anchors.new_empty(count, dtype=_result_type(truths, anchors)),
    )


def _kept_indices(boxes: Tensor, *others: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


register_fake("boxops::nms", _kept_indices)
register_fake("boxops::batched_nms", _kept_indices)


@register_fake("boxops::soft_nms")
def _soft_nms(boxes: Tensor, scores: Tensor, *options: object) -> tuple[Tensor, Tensor]:
    kept = _kept_indices(boxes)
    return kept, scores.new_empty(kept.shape, dtype=_result_type(scores))
