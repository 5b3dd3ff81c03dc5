"""The shapes and types of the ops' results, for torch.compile, torch.export and meta tensors.

These check only what a result depends on; the kernels check the rest when they run. One meta tensor
among real ones also leads here, and must not give a real tensor that nothing has filled.
"""

import torch
from torch import Tensor
from torch.library import register_fake

from boxops import _native
from boxops._checks import as_rows, check_same_device
from boxops._dtypes import compute_type, result_type
from boxops._torch_private import allow_any_strides
from boxops_numpy._formats import box_width

# The kernels take any strides. Made to reproduce the zero strides of an expanded gradient, Inductor
# can overwrite a number that it still reads.
for _name in _native.OPS:
    allow_any_strides(getattr(torch.ops.boxops, _name).default)


@register_fake("boxops::box_iou")
def _box_iou(
    boxes1: Tensor,
    boxes2: Tensor,
    fmt: str = "xyxy",
    metric: str = "iou",
    aligned: bool = False,
    eps: float = 1e-7,
) -> Tensor:
    boxes1, boxes2 = as_rows(boxes1, 4), as_rows(boxes2, 4)
    for name, boxes in (("boxes1", boxes1), ("boxes2", boxes2)):
        if boxes.dim() < 2:
            raise ValueError(f"{name} must have at least 2 dimensions, got {list(boxes.shape)}")
    check_same_device("boxes1", boxes1, "boxes2", boxes2)
    if aligned:
        shape = tuple(torch.broadcast_shapes(boxes1.shape[:-1], boxes2.shape[:-1]))
    else:
        batch = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
        shape = (*batch, boxes1.shape[-2], boxes2.shape[-2])
    return boxes1.new_empty(shape, dtype=result_type([boxes1, boxes2]))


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
    width = box_width("fmt", fmt)
    return boxes1.new_empty(
        (*gradient.shape[: -1 if aligned else -2], count, width),
        dtype=compute_type([boxes1, boxes2]) if width == 4 else torch.float64,
    )


@register_fake("boxops::linear_assignment")
def _linear_assignment(cost: Tensor, *options: object) -> Tensor:
    if cost.dim() < 2:
        raise ValueError(f"cost must have shape [..., N, M], got {list(cost.shape)}")
    return cost.new_empty(cost.shape[:-1], dtype=torch.int64)


@register_fake("boxops::match_anchors")
def _match_anchors(truths: Tensor, anchors: Tensor, *options: object) -> tuple[Tensor, Tensor]:
    check_same_device("truths", truths, "anchors", anchors)
    count = anchors.shape[0]
    return (
        anchors.new_empty(count, dtype=torch.int64),
        anchors.new_empty(count, dtype=result_type([truths, anchors])),
    )


@register_fake("boxops::match_boxes")
def _match_boxes(detections: Tensor, truths: Tensor, *options: object) -> tuple[Tensor, Tensor]:
    count = torch.library.get_ctx().new_dynamic_size()
    return (
        detections.new_empty(count, 2, dtype=torch.int64),
        detections.new_empty(count, dtype=result_type([detections, truths])),
    )


@register_fake("boxops::match_queries")
def _match_queries(
    logits: Tensor, boxes: Tensor, truths: Tensor, labels: Tensor, *options: object
) -> Tensor:
    if logits.dim() < 3 or truths.dim() != 3:
        raise ValueError(
            "logits must have shape [..., B, Q, C] and truths [B, G, 4], "
            f"got {list(logits.shape)} and {list(truths.shape)}"
        )
    for name, other in {"boxes": boxes, "truths": truths, "labels": labels}.items():
        check_same_device("logits", logits, name, other)
    return logits.new_empty((*logits.shape[:-2], truths.shape[1]), dtype=torch.int64)


@register_fake("boxops::match_task_aligned")
def _match_task_aligned(
    scores: Tensor, boxes: Tensor, points: Tensor, truths: Tensor, labels: Tensor, *options: object
) -> tuple[Tensor, Tensor]:
    if scores.dim() != 3:
        raise ValueError(f"scores must have shape [B, A, C], got {list(scores.shape)}")
    others = {"boxes": boxes, "points": points, "truths": truths, "labels": labels}
    for name, other in others.items():
        check_same_device("scores", scores, name, other)
    return (
        scores.new_empty(scores.shape[:2], dtype=torch.int64),
        scores.new_empty(scores.shape[:2], dtype=torch.float32),
    )


def _kept_indices(boxes: Tensor, *others: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


register_fake("boxops::nms", _kept_indices)
register_fake("boxops::batched_nms", _kept_indices)


@register_fake("boxops::merge_boxes")
def _merge_boxes(boxes: Tensor, *options: object) -> tuple[Tensor, Tensor, Tensor]:
    kept = _kept_indices(boxes)
    merged = boxes.new_empty(kept.shape[0], 4, dtype=compute_type([boxes]))
    return merged, kept, kept.new_empty(boxes.shape[0])


@register_fake("boxops::fuse_boxes")
def _fuse_boxes(
    boxes: list[Tensor], scores: list[Tensor], *options: object
) -> tuple[Tensor, Tensor, Tensor]:
    labels = _kept_indices(boxes[0])
    return (
        labels.new_empty(labels.shape[0], 4, dtype=compute_type(boxes)),
        labels.new_empty(labels.shape, dtype=result_type(scores)),
        labels,
    )


@register_fake("boxops::soft_nms")
def _soft_nms(boxes: Tensor, scores: Tensor, *options: object) -> tuple[Tensor, Tensor]:
    kept = _kept_indices(boxes)
    return kept, scores.new_empty(kept.shape, dtype=result_type([scores]))


@register_fake("boxops::multiclass_nms")
def _multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    iou_threshold: float,
    max_output: int = 300,
    *options: object,
) -> tuple[Tensor, ...]:
    if boxes.dim() not in (3, 4) or scores.dim() != 3:
        raise ValueError(
            "boxes must have shape [B, N, 4] or [B, N, C, 4] and scores [B, N, C], "
            f"got {list(boxes.shape)} and {list(scores.shape)}"
        )
    if max_output < 0:
        raise ValueError(f"max_output must be 0 or more, got {max_output}")
    check_same_device("boxes", boxes, "scores", scores)
    slots = (scores.shape[0], max_output)
    return (
        boxes.new_empty((*slots, boxes.shape[-1]), dtype=compute_type([boxes])),
        boxes.new_empty(slots, dtype=result_type([scores])),
        boxes.new_empty(slots, dtype=torch.int64),
        boxes.new_empty(slots, dtype=torch.int64),
        boxes.new_empty(slots[0], dtype=torch.int64),
    )
