"""What runs in place of ultralytics' functions. Each returns None for a call that it leaves."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

import boxops
from boxops.patch._tensors import FLOATS, NUMBERS, has_kernel, is_dense, may_be_differentiated

_UP_TO_FLOAT32 = FLOATS - {torch.float64}
_FLOAT32 = frozenset((torch.float32,))
_FULL_PRECISION = frozenset((torch.float32, torch.float64))
_MASKS = NUMBERS | {torch.bool}
_CLASS_SPACING = 7680  # ultralytics' default shift between classes; less may let them overlap
_WITH_EDGES = 1 + 2**-19  # for ultralytics an anchor on a rotated truth's edge is inside it
_FINISHED_ROW = 6  # a last dimension of this size marks the output of a head that needs no NMS

# The exact classes of assigner that were found to agree, and the format of their boxes.
assigner_formats: dict[type, str] = {}


def _in_degrees(boxes: Tensor, growth: float = 1.0) -> Tensor:
    """`cxcywhr` from ultralytics' rotated boxes, whose angles are clockwise radians."""
    return torch.cat((boxes[..., :2], boxes[..., 2:4] * growth, -boxes[..., 4:].rad2deg()), -1)


def _of_classes(scores: Tensor, wanted: Tensor, floor: float, multi_label: bool) -> Tensor:
    """The rows `wanted` of `scores` `[B, C, N]`.

    Without `multi_label`, a box whose best class is not wanted does not fall back on its next.
    """
    chosen = scores.index_select(1, wanted)
    if not multi_label:
        image, box = torch.where(chosen.amax(1) > floor)
        lost = ~torch.isin(scores[image, :, box].argmax(1), wanted)
        chosen[image[lost], :, box[lost]] = -1
    return chosen


def non_max_suppression(
    prediction: Any,
    conf_thres: float,
    iou_thres: float,
    classes: Any,
    agnostic: bool,
    multi_label: bool,
    max_det: int,
    nc: int,
    max_time_img: float,
    max_nms: int,
    max_wh: int,
    rotated: bool,
    end2end: bool = False,
    return_idxs: bool = False,
) -> list[Tensor] | tuple[list[Tensor], list[Tensor]] | None:
    """`prediction` is `[B, 4 + nc + extra columns, N]`. There is no time limit."""
    head = prediction[0] if isinstance(prediction, (list, tuple)) else prediction
    if (
        rotated  # there a suppressed box still suppresses others, unlike in greedy NMS
        or end2end
        or torch.compiler.is_compiling()
        or not has_kernel(head, _UP_TO_FLOAT32)
        or may_be_differentiated(head, head)
        or head.dim() != 3
        or head.shape[2] == _FINISHED_ROW
        or not (0 <= conf_thres <= 1 and 0 <= iou_thres <= 1 and max_wh >= _CLASS_SPACING)
        or not all(isinstance(limit, int) and limit > 0 for limit in (max_det, max_nms))
        or not 0 < (nc := nc or head.shape[1] - 4) <= head.shape[1] - 4
    ):
        return None
    boxes, scores, extra = head.split_with_sizes((4, nc, head.shape[1] - 4 - nc), 1)
    fmt = "cxcywh"
    if head.dtype != torch.float32:  # ultralytics rounds the corners and the threshold to this type
        centres, halves = boxes[:, :2], boxes[:, 2:] / 2
        boxes, fmt = torch.cat((centres - halves, centres + halves), 1), "xyxy"
        conf_thres = torch.tensor(conf_thres, dtype=head.dtype, device="cpu").item()
    if classes is not None:
        every = torch.arange(nc, device=head.device)
        wanted = every[torch.isin(every, torch.as_tensor(classes, device=head.device))]
        if len(wanted) == 0:
            return None
        scores = _of_classes(scores, wanted, conf_thres, multi_label)

    found = boxops.multiclass_nms(
        boxes.mT,
        scores.mT,
        conf_thres,
        iou_thres,
        min(max_det, max_nms),
        bool(multi_label),
        bool(agnostic),
        max_nms,
        fmt,
    )
    counts = found.counts.tolist()
    labels = found.labels if classes is None else wanted[found.labels]
    columns = [found.boxes, found.scores.unsqueeze(2), labels.unsqueeze(2)]
    if extra.shape[1]:
        most = max(counts, default=0)
        places = found.indices[:, :most, None].clamp(min=0).expand(-1, -1, extra.shape[1])
        columns = [*(column[:, :most] for column in columns), extra.mT.gather(1, places)]
    table = torch.cat(columns, 2)
    rows = [table[image, :count] for image, count in enumerate(counts)]
    if not return_idxs:
        return rows
    return rows, [found.indices[image, :count] for image, count in enumerate(counts)]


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
        or not has_kernel(pd_scores, _UP_TO_FLOAT32)
        or not (is_dense(pd_bboxes, _FLOAT32) and is_dense(gt_bboxes, _FLOAT32))
        or not (is_dense(anc_points, _UP_TO_FLOAT32) and is_dense(gt_labels, NUMBERS))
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
