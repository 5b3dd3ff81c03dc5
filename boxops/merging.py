"""Merging overlapping boxes, where NMS would drop them."""

import torch
from torch import Tensor

from boxops import _native  # noqa: F401
from boxops._checks import check_tensor

# Looking it up takes a tenth of a small call, but TorchScript must see it spelled out.
_merge_boxes = torch.ops.boxops.merge_boxes.default


def merge_boxes(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    idxs: Tensor | None = None,
    metric: str = "iou",
    method: str = "enclose",
) -> tuple[Tensor, Tensor, Tensor]:
    """NMS in which each dropped box joins the best kept box that suppresses it.

    Args:
        boxes: xyxy `[N, 4]`.
        scores: `[N]`.
        iou_threshold: a box joins a kept box when their overlap is above this, in [0, 1].
        idxs: integer labels `[N]`; a box joins only boxes of its own label.
        metric: `"iou"`, `"ios"` or `"diou"`. `"ios"` joins a part of an object to the whole.
        method: a group becomes its bounds, `"enclose"`, or its `"mean"` weighted by score.

    Returns:
        The merged boxes `[K, 4]`, best first: float64 for float64 and integers, else float32. They
        have no gradient. Then `keep`, int64 `[K]`, which is what `nms` or `batched_nms` returns;
        and `groups`, int64 `[N]`, each box's row in both.
    """
    check_tensor("boxes", boxes)
    check_tensor("scores", scores)
    if idxs is not None:
        check_tensor("idxs", idxs)
    if not torch.jit.is_scripting():
        return _merge_boxes(boxes, scores, iou_threshold, idxs, metric, method)
    return torch.ops.boxops.merge_boxes(boxes, scores, iou_threshold, idxs, metric, method)


def _check_models(name: str, tensors: list[Tensor]) -> None:
    if not isinstance(tensors, list | tuple):
        raise TypeError(
            f"{name} must be a list with a tensor for each model, got {type(tensors).__name__}"
        )
    for model, tensor in enumerate(tensors):
        check_tensor(f"{name}[{model}]", tensor)


def fuse_boxes(
    boxes: list[Tensor],
    scores: list[Tensor],
    labels: list[Tensor],
    weights: list[float] | None = None,
    iou_threshold: float = 0.55,
) -> tuple[Tensor, Tensor, Tensor]:
    """Weighted boxes fusion of what several models found in one image.

    Args:
        boxes: for each model, xyxy `[N, 4]` in any unit.
        scores: for each model, `[N]`.
        labels: for each model, integers `[N]`.
        weights: what each model's scores are multiplied by; 1 by default.
        iou_threshold: a box joins the cluster of its label whose fused box it overlaps most, if
            that IoU is above this.

    Returns:
        The fused boxes `[K, 4]`, their scores `[K]` and their int64 labels `[K]`, best first. They
        have no gradient.
    """
    if not torch.jit.is_scripting():
        _check_models("boxes", boxes)
        _check_models("scores", scores)
        _check_models("labels", labels)
        if weights is not None:
            weights = [float(weight) for weight in weights]
    if len(boxes) == 0:  # without a tensor, torch finds no kernel to say so
        raise ValueError("boxes must hold the boxes of at least one model, got an empty list")
    return torch.ops.boxops.fuse_boxes(boxes, scores, labels, weights, iou_threshold)
