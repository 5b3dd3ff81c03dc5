"""In place of ultralytics' `non_max_suppression`.

ultralytics keeps classes apart by shifting their boxes, by up to 600,000 pixels for 80 classes.
That rounds the corners, and so decides some IoUs near the threshold the other way. To give its
results, one `multiclass_nms` only ranks the candidates, and a second suppresses them, shifted.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from boxops.detections import multiclass_nms
from boxops.patch._tensors import UP_TO_FLOAT32, has_kernel, may_be_differentiated

_FINISHED_ROW = 6  # a last dimension of this size marks the output of a head that needs no NMS
_FIRST_SHORTLIST = 1024  # candidates an image; nearly always enough for a prediction
_SHORTLIST_GROWTH = 8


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


def _rounded_down(threshold: float) -> float:
    """The float32 that an IoU is above just when it is above `threshold` taken as a double."""
    nearest = np.float32(threshold)
    return float(np.nextafter(nearest, np.float32(0)) if float(nearest) > threshold else nearest)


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
        or not has_kernel(head, UP_TO_FLOAT32)
        or may_be_differentiated(head, head)
        or head.dim() != 3
        or head.shape[2] == _FINISHED_ROW
        or not (0 <= conf_thres <= 1 and 0 <= iou_thres <= 1)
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
    wanted = None
    if classes is not None:
        every = torch.arange(nc, device=head.device)
        wanted = every[torch.isin(every, torch.as_tensor(classes, device=head.device))]
        if len(wanted) == 0:
            return None
        scores = _of_classes(scores, wanted, conf_thres, multi_label)

    if head.is_cpu:  # where torchvision's kernel, which ultralytics calls, compares with a double
        iou_thres = _rounded_down(float(iou_thres))

    room = min(_FIRST_SHORTLIST, max_nms)
    while True:
        # No IoU is above 1, so this suppresses nothing.
        best = multiclass_nms(
            boxes.mT, scores.mT, conf_thres, 1.0, room, bool(multi_label), False, room, fmt
        )
        listed = best.counts.tolist()
        most = max(listed, default=0)
        corners, confidences = best.boxes[:, :most], best.scores[:, :most, None]
        labels = best.labels[:, :most, None]
        if wanted is not None:
            labels = wanted[labels]
        shifted = corners if agnostic else corners.add(labels, alpha=max_wh)
        kept = multiclass_nms(shifted, confidences, 0.0, iou_thres, min(max_det, most))
        counts = kept.counts.tolist()
        if room == max_nms or all(
            had < room or got == max_det for had, got in zip(listed, counts, strict=True)
        ):
            break
        room = min(room * _SHORTLIST_GROWTH, max_nms)

    table = torch.cat((corners, confidences, labels), 2)
    places = [kept.indices[image, :count] for image, count in enumerate(counts)]
    rows = [table[image].index_select(0, some) for image, some in enumerate(places)]
    if not (extra.shape[1] or return_idxs):
        return rows
    anchors = [best.indices[image, some] for image, some in enumerate(places)]
    rows = [
        torch.cat((rows[image], extra[image, :, some].T), 1) for image, some in enumerate(anchors)
    ]
    return (rows, anchors) if return_idxs else rows
