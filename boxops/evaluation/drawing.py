"""Draws one image's boxes, given as tensors."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from boxops.evaluation.tensors import Names, merge, read_batch
from boxops_numpy.evaluation.protocols import Protocol
from boxops_numpy.plots.groups import Groups, match_groups, nms_groups

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_nms(boxes: Tensor, keep: Tensor, photo: Any = None) -> "Figure":
    """A Matplotlib figure of xyxy `boxes` `[N, 4]`: those in `keep` against the rest.

    `keep` is indices or a mask. `photo` is a path, a PIL image, an `[H, W, 3]` array or a
    `[3, H, W]` tensor.
    """
    boxes, keep = torch.as_tensor(boxes), torch.as_tensor(keep)
    if boxes.dim() != 2 or boxes.size(1) != 4:
        raise ValueError(f"boxes must have shape [N, 4], got {list(boxes.shape)}")
    indices = (keep if keep.dtype == torch.bool else keep.long()).numpy(force=True)
    return _figure(nms_groups(boxes.double().numpy(force=True), indices, ()), photo)


def draw_matches(
    prediction: Mapping[str, Any],
    target: Mapping[str, Any],
    photo: Any = None,
    *,
    protocol: str = "coco",
    iou_threshold: float = 0.5,
    names: Names = None,
) -> "Figure":
    """A Matplotlib figure of one image's true positives, false positives and misses.

    `prediction` and `target` are dicts as in `Evaluator.update`, and `photo` is as in `draw_nms`.
    """
    dataset = merge([read_batch([prediction], [target])], "xyxy", names)
    return _figure(match_groups(dataset, Protocol(protocol, iou_threshold)), photo)


def _figure(groups: Groups, photo: Any) -> "Figure":
    from boxops_numpy.plots.boxes import picture  # Matplotlib is slow to import

    if isinstance(photo, Tensor):
        photo = photo.movedim(0, -1) if photo.dim() == 3 and len(photo) <= 4 else photo
        photo = (photo.float() if photo.is_floating_point() else photo).numpy(force=True)
    return picture(groups, photo)
