"""The replacements for torchvision's functions. Each returns None for a call that it leaves."""

import torch
import torchvision
from torch import Tensor

from boxops import overlap, suppression
from boxops.patch._routing import Route
from boxops.patch._tensors import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    has_kernel,
    is_dense,
    is_exporting_onnx,
    may_be_differentiated,
)
from boxops_numpy._formats import ROTATED_FORMATS, box_widths

_WIDTHS = box_widths()
_MOST_DIMENSIONS = 10  # of box_iou's inputs


def _are_boxes(boxes: Tensor, width: int, rank_at_most: int) -> bool:
    return (
        has_kernel(boxes, NUMBERS) and 2 <= boxes.dim() <= rank_at_most and boxes.shape[-1] == width
    )


def _is_column(values: Tensor, boxes: Tensor, dtypes: frozenset[torch.dtype]) -> bool:
    return (
        is_dense(values, dtypes)
        and values.device == boxes.device
        and values.shape == (boxes.shape[0],)
    )


def _takes_nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> bool:
    return _are_boxes(boxes, 4, 2) and _is_column(scores, boxes, FLOATS) and 0 <= iou_threshold <= 1


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor | None:
    if not _takes_nms(boxes, scores, iou_threshold):
        return None
    return suppression.nms(boxes, scores, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor | None:
    if not (_takes_nms(boxes, scores, iou_threshold) and _is_column(idxs, boxes, INTEGERS)):
        return None
    return suppression.batched_nms(boxes, scores, idxs, iou_threshold)


def _overlap(
    boxes1: Tensor, boxes2: Tensor, fmt: str, metric: str, eps: float = 1e-7
) -> Tensor | None:
    if not (
        fmt in _WIDTHS
        and _are_boxes(boxes1, _WIDTHS[fmt], _MOST_DIMENSIONS)
        and _are_boxes(boxes2, _WIDTHS[fmt], _MOST_DIMENSIONS)
        and not may_be_differentiated(boxes1, boxes2)
        # torchvision divides integers into the default dtype.
        and (boxes1.dtype in FLOATS or torch.get_default_dtype() == torch.float32)
        and isinstance(eps, (int, float))
        and 0 <= eps <= 1
    ):
        return None
    result = overlap.box_iou(boxes1, boxes2, fmt, metric, eps=eps)
    return result.float() if fmt in ROTATED_FORMATS else result  # as torchvision's rotated kernel


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor | None:
    return _overlap(boxes1, boxes2, fmt, "iou")


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor | None:
    return _overlap(boxes1, boxes2, "xyxy", "giou")


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float) -> Tensor | None:
    return _overlap(boxes1, boxes2, "xyxy", "diou", eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float) -> Tensor | None:
    if is_exporting_onnx():  # the translation table refuses CIoU
        return None
    return _overlap(boxes1, boxes2, "xyxy", "ciou", eps)


def make_routes() -> list[Route]:
    ours = nms, batched_nms, box_iou, generalized_box_iou, distance_box_iou, complete_box_iou
    try:
        return [Route(getattr(torchvision.ops.boxes, one.__name__), one) for one in ours]
    except TypeError as error:
        raise RuntimeError(
            f"cannot patch torchvision {torchvision.__version__}: its {error}. "
            "Call boxops' functions directly."
        ) from None
