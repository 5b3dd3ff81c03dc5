"""The gradients of the ops on pairs of boxes."""

from typing import Any, NoReturn

from torch import Tensor

from boxops._autograd import register_gradient
from boxops.formats import ROTATED_FORMATS

_Gradients = tuple[Tensor | None, ...]


def _keep_box_iou(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    boxes1, boxes2, fmt, metric, aligned, eps = inputs
    if fmt in ROTATED_FORMATS:
        raise NotImplementedError(
            f"box_iou has no gradient for rotated boxes (fmt={fmt!r}). "
            "Detach the boxes, or call it under torch.no_grad()."
        )
    ctx.save_for_backward(boxes1, boxes2)
    ctx.options = (fmt, metric, aligned, eps, False)


def _keep_loss(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    boxes1, boxes2, metric, eps = inputs
    ctx.save_for_backward(boxes1, boxes2)
    ctx.options = ("xyxy", metric, True, eps, True)


def _backward(ctx: Any, gradient: Tensor) -> _Gradients:
    """Autograd itself sums each result over broadcast dimensions and casts it."""
    boxes1, boxes2 = ctx.saved_tensors
    gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    for side in (0, 1):
        if ctx.needs_input_grad[side]:
            gradients[side] = _backward_op(gradient, boxes1, boxes2, *ctx.options, side == 1)
    return tuple(gradients)


def _refuse_second_derivative(ctx: Any, gradient: Tensor) -> NoReturn:
    raise NotImplementedError("boxops' overlaps and losses have no second derivative")


register_gradient("box_iou", _backward, _keep_box_iou)
box_iou_loss = register_gradient("box_iou_loss", _backward, _keep_loss)
_backward_op = register_gradient("box_iou_backward", _refuse_second_derivative)
