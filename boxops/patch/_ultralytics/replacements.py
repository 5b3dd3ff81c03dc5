"""In place of ultralytics' ProbIoU and assigners. Each returns None for a call that it leaves."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

import boxops
from boxops.patch._tensors import (
    NUMBERS,
    UP_TO_FLOAT32,
    has_kernel,
    is_dense,
    may_be_differentiated,
)

_FLOAT32 = frozenset((torch.float32,))
_FULL_PRECISION = frozenset((torch.float32, torch.float64))
_MASKS = NUMBERS | {torch.bool}
_WITH_EDGES = 1 + 2**-19  # for ultralytics an anchor on a rotated truth's edge is inside it

# The exact classes of assigner that were found to agree, and the format of their boxes.
assigner_formats: dict[type, str] = {}


def _in_degrees(boxes: Tensor, growth: float = 1.0) -> Tensor:
    """`cxcywhr` from ultralytics' rotated boxes, whose angles are clockwise radians."""
    return torch.cat((boxes[..., :2], boxes[..., 2:4] * growth, -boxes[..., 4:].rad2deg()), -1)


def batch_probiou(obb1: Any, obb2: Any) -> Tensor | None:
    sides = [torch.from_numpy(one) if isinstance(one, np.ndarray) else one for one in (obb1, obb2)]
    if torch.compiler.is_compiling() or not all(
        has_kernel(boxes, _FULL_PRECISION)
        and boxes.shape[1:] == (5,)
        # Below an area of 1, as in relative coordinates, ultralytics' padded divisors show.
        and bool((boxes[:, 2].clamp(min=0) * boxes[:, 3] >= 1).all())
        for boxes in sides
    ):
        return None
    if may_be_differentiated(*sides):
        return None
    return boxops.box_iou(_in_degrees(sides[0]), _in_degrees(sides[1]), "cxcywhr", "probiou")


def forward(
    self: Any,
    pd_scores: Tensor,
    pd_bboxes: Tensor,
    anc_points: Tensor,
    gt_labels: Tensor,
    gt_bboxes: Tensor,
    mask_gt: Tensor,
) -> tuple[Tensor, ...] | None:
    """An assigner's labels, boxes, class targets, foreground mask and truth for each anchor."""
    fmt = assigner_formats.get(type(self))
    if (
        fmt is None
        or self.eps != 1e-9  # what match_task_aligned adds to the divisor of its weights
        or not has_kernel(pd_scores, UP_TO_FLOAT32)
        or not (is_dense(pd_bboxes, _FLOAT32) and is_dense(gt_bboxes, _FLOAT32))
        or not (is_dense(anc_points, UP_TO_FLOAT32) and is_dense(gt_labels, NUMBERS))
        or not is_dense(mask_gt, _MASKS)
        or gt_bboxes.shape[1] == 0
        or pd_scores.shape[2] != self.num_classes
    ):
        return None
    labels = gt_labels[..., 0].long()
    final_topk = getattr(self, "topk2", self.topk)  # releases before 8.4 lack this, and stride_val
    min_size, predicted, true = getattr(self, "stride_val", 0.0), pd_bboxes, gt_bboxes
    if fmt == "cxcywhr":
        min_size *= _WITH_EDGES
        predicted, true = _in_degrees(pd_bboxes), _in_degrees(gt_bboxes, _WITH_EDGES)
    matches, weights = boxops.match_task_aligned(
        pd_scores,
        predicted,
        anc_points,
        true,
        labels.where(mask_gt[..., 0].bool(), -1),
        topk=self.topk,
        alpha=self.alpha,
        beta=self.beta,
        min_size=min_size,
        final_topk=None if final_topk == self.topk else final_topk,
        fmt=fmt,
    )
    truths = matches.clamp(min=0)  # ultralytics gives the background its first truth
    labels = labels.clamp(min=0).gather(1, truths)
    boxes = gt_bboxes.gather(1, truths.unsqueeze(2).expand(-1, -1, gt_bboxes.shape[2]))
    targets = weights.new_zeros(pd_scores.shape).scatter_(2, labels[..., None], weights[..., None])
    return labels, boxes, targets, matches >= 0, truths
