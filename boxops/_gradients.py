"""The gradients of the ops."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from boxops._autograd import register_gradient, register_no_gradient
from boxops._native import OPS

_Gradients = tuple[Tensor | None, ...]


def _keep_box_iou(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    boxes1, boxes2, fmt, metric, aligned, eps = inputs
    ctx.save_for_backward(boxes1, boxes2)
    ctx.options = (fmt, metric, aligned, eps, False)


def _keep_loss(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    boxes1, boxes2, metric, eps = inputs
    ctx.save_for_backward(boxes1, boxes2)
    ctx.options = ("xyxy", metric, True, eps, True)


def _backward_pairs(ctx: Any, gradient: Tensor) -> _Gradients:
    """Autograd itself sums each result over broadcast dimensions and casts it."""
    boxes1, boxes2 = ctx.saved_tensors
    gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    for side in (0, 1):
        if ctx.needs_input_grad[side]:
            summed = _backward_op(gradient, boxes1, boxes2, *ctx.options, side == 1)
            # A flat `tensor([])` stood for no boxes.
            gradients[side] = summed.flatten() if (boxes1, boxes2)[side].dim() == 1 else summed
    return tuple(gradients)


def _refuse_second_derivative(ctx: Any, gradient: Tensor) -> NoReturn:
    raise NotImplementedError("boxops' overlaps and losses have no second derivative")


def _keep_detections(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    boxes, scores, *_, ctx.fmt, _ = inputs
    ctx.box_shape, ctx.score_shape = boxes.shape, scores.shape
    _, _, labels, indices, _ = output
    ctx.save_for_backward(labels, indices)


def _scattered(slots: Tensor, places: Tensor, size: int) -> Tensor:
    """Sums `slots` `[B, K, D]` into `[B, size, D]`. Padding, with a negative place, is left out."""
    total = slots.new_zeros(slots.shape[0], size + 1, slots.shape[2])
    places = torch.where(places < 0, size, places)
    return total.scatter_add(1, places[..., None].expand_as(slots), slots)[:, :size]


def _backward_detections(ctx: Any, of_boxes: Tensor, of_scores: Tensor, *_: Tensor) -> _Gradients:
    labels, indices = ctx.saved_tensors
    count, classes = ctx.score_shape[1:]
    pairs = (indices * classes + labels, count * classes)
    gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    if ctx.needs_input_grad[0]:
        if ctx.fmt in ("xywh", "cxcywh"):
            low, high = of_boxes.chunk(2, -1)
            of_size = high if ctx.fmt == "xywh" else 0.5 * (high - low)
            of_boxes = torch.cat((low + high, of_size), -1)
        places = pairs if len(ctx.box_shape) == 4 else (indices, count)
        gradients[0] = _scattered(of_boxes, *places).reshape(ctx.box_shape)
    if ctx.needs_input_grad[1]:
        gradients[1] = _scattered(of_scores[..., None], *pairs).reshape(ctx.score_shape)
    return tuple(gradients)


box_iou = register_gradient("box_iou", _backward_pairs, _keep_box_iou)
box_iou_loss = register_gradient("box_iou_loss", _backward_pairs, _keep_loss)
_backward_op = register_gradient("box_iou_backward", _refuse_second_derivative)
multiclass_nms = register_gradient("multiclass_nms", _backward_detections, _keep_detections)
for _name in set(OPS) - {"box_iou", "box_iou_loss", "box_iou_backward", "multiclass_nms"}:
    register_no_gradient(_name)
