"""The gradients of the ops on pairs of boxes."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from boxops import _native  # noqa: F401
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
    backward = torch.ops.boxops.box_iou_backward.default
    return tuple(
        backward(gradient, *ctx.saved_tensors, *ctx.options, bool(side)) if wanted else None
        for side, wanted in enumerate(ctx.needs_input_grad)
    )


def _refuse_second_derivative(ctx: Any, gradient: Tensor) -> NoReturn:
    raise NotImplementedError("boxops' overlaps and losses have no second derivative")


torch.library.register_autograd("boxops::box_iou", _backward, setup_context=_keep_box_iou)
torch.library.register_autograd("boxops::box_iou_loss", _backward, setup_context=_keep_loss)
torch.library.register_autograd("boxops::box_iou_backward", _refuse_second_derivative)
