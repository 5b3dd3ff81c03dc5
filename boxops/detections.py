"""A detector's whole post-processing as one op with results of a fixed shape."""

from typing import NamedTuple

import torch
from torch import Tensor

from boxops import _gradients
from boxops._checks import record_call
from boxops._torch_private import name_for_export


class Detections(NamedTuple):
    """K slots an image, best first. Unused slots hold 0 in boxes and scores, -1 in the rest."""

    boxes: Tensor  # [B, K, 4], xyxy; rotated boxes keep their format
    scores: Tensor  # [B, K]
    labels: Tensor  # [B, K]
    indices: Tensor  # [B, K], into the N input boxes
    counts: Tensor  # [B], the slots in use


name_for_export(Detections, "boxops.Detections")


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
    metric: str = "iou",
) -> Detections:
    """Filters by score and runs NMS, for a whole batch of raw head output.

    Args:
        boxes: `[B, N, 4]`, or `[B, N, C, 4]` for a box per class; 5 or 8 numbers a box in the
            rotated formats.
        scores: `[B, N, C]`, with any strides.
        score_threshold: a (box, class) pair is a candidate when its score is above this.
        iou_threshold: a candidate is dropped when its overlap with a kept one is above this.
        max_output: K, the number of slots an image.
        multi_label: let every class of a box be a candidate, not only its best.
        class_agnostic: let candidates suppress those of other classes too.
        max_candidates: suppress among only this many of an image's best candidates.
        fmt: as in `box_iou`. Axis-aligned boxes come back as xyxy, and rotated ones in `fmt`.
        metric: as in `nms`.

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
        metric,
    )
    if not (isinstance(boxes, Tensor) and isinstance(scores, Tensor)):
        return record_call(multiclass_nms, *arguments)
    if not torch.jit.is_scripting():
        return Detections._make(_gradients.multiclass_nms(*arguments))
    return Detections(*torch.ops.boxops.multiclass_nms(*arguments))


def unpad(detections: Detections) -> list[dict[str, Tensor]]:
    """Each image's `boxes`, `scores`, `labels` and `indices`, as views without the padding.

    On CUDA this waits for the counts to arrive.
    """
    if not isinstance(detections.counts, Tensor):
        return record_call(unpad, detections)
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
        metric: str = "iou",
    ) -> None:
        super().__init__()
        self.score_threshold = float(score_threshold)  # TorchScript takes no int for a float
        self.iou_threshold = float(iou_threshold)
        self.max_output = max_output
        self.multi_label = multi_label
        self.class_agnostic = class_agnostic
        self.max_candidates = max_candidates
        self.fmt = fmt
        self.metric = metric

    def __setstate__(self, state: dict[str, object]) -> None:
        """A model that version 0.1.0 pickled has no `metric`."""
        super().__setstate__({"metric": "iou"} | state)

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
            self.metric,
        )
