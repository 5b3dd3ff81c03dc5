"""A detector's whole post-processing as one op with results of a fixed shape."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree

from boxops._autograd import is_plain_call, register_gradient


class Detections(NamedTuple):
    """K slots an image, best first. Unused slots hold 0 in boxes and scores, -1 in the rest."""

    boxes: Tensor  # [B, K, 4], xyxy
    scores: Tensor  # [B, K]
    labels: Tensor  # [B, K]
    indices: Tensor  # [B, K], into the N input boxes
    counts: Tensor  # [B], the slots in use


# Without a name, torch.export cannot save a model that returns one.
_pytree._register_namedtuple(Detections, serialized_type_name="boxops.Detections")


def multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    iou_threshold: float,
    max_output: int = 300,
    multi_label: bool = False,
    class_agnostic: bool = False,
    max_candidates: int | None = None,
    fmt: str = "xyxy",
) -> Detections:
    """Filters by score and runs NMS, for a whole batch of raw head output.

    Args:
        boxes: `[B, N, 4]`, or `[B, N, C, 4]` for a box per class, in the format `fmt`.
        scores: `[B, N, C]`, with any strides.
        score_threshold: a (box, class) pair is a candidate when its score is above this.
        iou_threshold: a candidate is dropped when its IoU with a kept one is above this.
        max_output: K, the number of slots an image.
        multi_label: let every class of a box be a candidate, not only its best.
        class_agnostic: let candidates suppress those of other classes too.
        max_candidates: suppress among only this many of an image's best candidates.
        fmt: `"xyxy"`, `"xywh"` or `"cxcywh"`.

    Returns:
        `Detections`, ordered by score, then box, then class. Boxes are float64 for float64 or
        integer boxes, scores for float64 scores; otherwise float32. Both carry gradients.
    """
    arguments = (
        boxes,
        scores,
        score_threshold,
        iou_threshold,
        max_output,
        multi_label,
        class_agnostic,
        max_candidates,
        fmt,
    )
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only this exact test)
        if is_plain_call(boxes, scores):
            with torch._C._AutoDispatchBelowAutograd():  # spares the Python autograd wrapper
                return Detections(*torch.ops.boxops.multiclass_nms.default(*arguments))
    return Detections(*torch.ops.boxops.multiclass_nms(*arguments))


def unpad(detections: Detections) -> list[dict[str, Tensor]]:
    """Each image's `boxes`, `scores`, `labels` and `indices`, as views without the padding.

    On CUDA this waits for the counts to arrive.
    """
    return [
        {
            "boxes": detections.boxes[image, :count],
            "scores": detections.scores[image, :count],
            "labels": detections.labels[image, :count],
            "indices": detections.indices[image, :count],
        }
        for image, count in enumerate(detections.counts.cpu().unbind())
    ]


class MulticlassNMS(torch.nn.Module):
    """`multiclass_nms` as a module that holds its options."""

    max_candidates: int | None

    def __init__(
        self,
        score_threshold: float,
        iou_threshold: float,
        max_output: int = 300,
        multi_label: bool = False,
        class_agnostic: bool = False,
        max_candidates: int | None = None,
        fmt: str = "xyxy",
    ) -> None:
        super().__init__()
        self.score_threshold = float(score_threshold)  # TorchScript takes no int for a float
        self.iou_threshold = float(iou_threshold)
        self.max_output = max_output
        self.multi_label = multi_label
        self.class_agnostic = class_agnostic
        self.max_candidates = max_candidates
        self.fmt = fmt

    def forward(self, boxes: Tensor, scores: Tensor) -> Detections:
        return multiclass_nms(
            boxes,
            scores,
            self.score_threshold,
            self.iou_threshold,
            self.max_output,
            self.multi_label,
            self.class_agnostic,
            self.max_candidates,
            self.fmt,
        )


@torch.library.register_fake("boxops::multiclass_nms")
def _fake(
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
    slots = (scores.shape[0], max_output)
    box_type = boxes.dtype if boxes.is_floating_point() else torch.float64
    return (
        boxes.new_empty((*slots, 4), dtype=torch.promote_types(box_type, torch.float32)),
        boxes.new_empty(slots, dtype=torch.promote_types(scores.dtype, torch.float32)),
        boxes.new_empty(slots, dtype=torch.int64),
        boxes.new_empty(slots, dtype=torch.int64),
        boxes.new_empty(slots[0], dtype=torch.int64),
    )


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    boxes, scores, *_, ctx.fmt = inputs
    ctx.box_shape, ctx.score_shape = boxes.shape, scores.shape
    detections = Detections(*output)
    ctx.save_for_backward(detections.labels, detections.indices)


def _scattered(slots: Tensor, places: Tensor, size: int) -> Tensor:
    """Sums `slots` `[B, K, D]` into `[B, size, D]`. Padding, with a negative place, is left out."""
    total = slots.new_zeros(slots.shape[0], size + 1, slots.shape[2])
    places = torch.where(places < 0, size, places)
    return total.scatter_add(1, places[..., None].expand_as(slots), slots)[:, :size]


def _backward(ctx: Any, of_boxes: Tensor, of_scores: Tensor, *_: Tensor) -> tuple[Any, ...]:
    labels, indices = ctx.saved_tensors
    count, classes = ctx.score_shape[1:]
    pairs = (indices * classes + labels, count * classes)
    gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    if ctx.needs_input_grad[0]:
        if ctx.fmt != "xyxy":
            low, high = of_boxes.chunk(2, -1)
            of_size = high if ctx.fmt == "xywh" else 0.5 * (high - low)
            of_boxes = torch.cat((low + high, of_size), -1)
        places = pairs if len(ctx.box_shape) == 4 else (indices, count)
        gradients[0] = _scattered(of_boxes, *places).reshape(ctx.box_shape)
    if ctx.needs_input_grad[1]:
        gradients[1] = _scattered(of_scores[..., None], *pairs).reshape(ctx.score_shape)
    return tuple(gradients)


register_gradient("multiclass_nms", _backward, _remember)
