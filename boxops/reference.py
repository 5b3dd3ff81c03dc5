"""The textbook methods in plain PyTorch: slow, written to be read, and the judge of the kernels.

Nothing here is shared with the rest of boxops. Arguments are taken to be valid.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Detections(NamedTuple):
    boxes: Tensor
    scores: Tensor
    labels: Tensor
    indices: Tensor
    counts: Tensor


def _compute_type(*tensors: Tensor) -> torch.dtype:
    """float64 for float64 and integers; float32 for float32 and half precision."""
    wide = any(t.dtype == torch.float64 or not t.is_floating_point() for t in tensors)
    return torch.float64 if wide else torch.float32


def _corners(boxes: Tensor, fmt: str, dtype: torch.dtype) -> Tensor:
    """The boxes widened to `dtype`, and only then converted to xyxy."""
    boxes = boxes.to(dtype)
    position, size = boxes[..., :2], boxes[..., 2:]
    if fmt == "xyxy":
        return boxes
    if fmt == "xywh":
        return torch.cat((position, position + size), -1)
    if fmt == "cxcywh":
        return torch.cat((position - size / 2, position + size / 2), -1)
    raise ValueError(f"fmt must be 'xyxy', 'xywh' or 'cxcywh', got '{fmt}'")


def _iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU of xyxy boxes `[..., 4]` that broadcast against each other."""
    a_left, a_top, a_right, a_bottom = a.unbind(-1)
    b_left, b_top, b_right, b_bottom = b.unbind(-1)
    width = torch.minimum(a_right, b_right) - torch.maximum(a_left, b_left)
    height = torch.minimum(a_bottom, b_bottom) - torch.maximum(a_top, b_top)
    inter = width * height
    a_area = (a_right - a_left) * (a_bottom - a_top)
    b_area = (b_right - b_left) * (b_bottom - b_top)
    union = (a_area + b_area) - inter

    overlap = (width > 0) & (height > 0) & (union != 0)
    # The other pairs are 0 / 1. Masking after the division would leave NaN in the gradient.
    iou = torch.where(overlap, inter, 0.0) / torch.where(overlap, union, 1.0)
    return iou.masked_fill(a.isnan().any(-1) | b.isnan().any(-1), torch.nan)


def _best_first(scores: Tensor) -> Tensor:
    """Indices by falling score: the lower index first on a tie, and NaN last."""
    return torch.argsort(-scores.to(_compute_type(scores)), stable=True)


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The IoU `[..., N, M]` of each of `boxes1` with each of `boxes2`."""
    dtype = _compute_type(boxes1, boxes2)
    rows = _corners(boxes1, fmt, dtype).unsqueeze(-2)
    columns = _corners(boxes2, fmt, dtype).unsqueeze(-3)
    iou = _iou(rows, columns)
    return iou if torch.float64 in (boxes1.dtype, boxes2.dtype) else iou.float()


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """Keep the best box, drop those that overlap it too much, and repeat on what is left."""
    boxes = _corners(boxes, fmt, _compute_type(boxes))
    threshold = boxes.new_tensor(iou_threshold)
    left = _best_first(scores)
    kept: list[int] = []
    while len(left) > 0 and len(kept) != max_output:
        best, rest = int(left[0]), left[1:]
        kept.append(best)
        suppressed = _iou(boxes[best], boxes.index_select(0, rest)) > threshold
        left = rest[~suppressed]
    return torch.tensor(kept, dtype=torch.int64, device=boxes.device)


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """`nms` on the boxes of each label alone, and then all that were kept, best first."""
    boxes = _corners(boxes, fmt, _compute_type(boxes))
    labels = idxs.long()
    is_kept = torch.zeros_like(labels, dtype=torch.bool)
    for label in labels.unique():
        group = torch.nonzero(labels == label)[:, 0]
        is_kept[group[nms(boxes[group], scores[group], iou_threshold, max_output)]] = True
    order = _best_first(scores)
    return order[is_kept[order]][:max_output]


def _candidates(scores: Tensor, threshold: float, multi_label: bool) -> tuple[Tensor, Tensor]:
    """The (box, class) pairs of one image's scores `[N, C]`: by score, then box, then class."""
    passes = scores > scores.new_tensor(threshold)
    if not multi_label and passes.any():
        best_class = scores.masked_fill(~passes, -torch.inf).argmax(1, keepdim=True)
        passes &= torch.arange(scores.shape[1], device=scores.device) == best_class
    box, label = torch.nonzero(passes).unbind(1)
    order = _best_first(scores[box, label])
    return box[order], label[order]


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
    """For each image: pick the candidates, run `batched_nms` on them, and pad the result."""
    boxes = _corners(boxes, fmt, _compute_type(boxes))
    scores = scores.to(_compute_type(scores))
    images, _, classes = scores.shape
    if boxes.dim() == 3:
        boxes = boxes.unsqueeze(2).expand(-1, -1, classes, -1)

    out = Detections(
        boxes=boxes.new_zeros((images, max_output, 4)),
        scores=scores.new_zeros((images, max_output)),
        labels=scores.new_full((images, max_output), -1, dtype=torch.int64),
        indices=scores.new_full((images, max_output), -1, dtype=torch.int64),
        counts=scores.new_zeros(images, dtype=torch.int64),
    )
    for image in range(images):
        box, label = _candidates(scores[image], score_threshold, multi_label)
        box, label = box[:max_candidates], label[:max_candidates]
        own_boxes, own_scores = boxes[image, box, label], scores[image, box, label]
        groups = torch.zeros_like(label) if class_agnostic else label
        kept = batched_nms(own_boxes, own_scores, groups, iou_threshold, max_output)

        count = len(kept)
        out.boxes[image, :count] = own_boxes[kept]
        out.scores[image, :count] = own_scores[kept]
        out.labels[image, :count] = label[kept]
        out.indices[image, :count] = box[kept]
        out.counts[image] = count
    return out
