"""Clipping boxes, dropping small ones and bounding masks, in plain PyTorch: on every device."""

import torch
from torch import Tensor

from boxops._checks import checked_boxes, record_call


def clip_boxes_to_image(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """The xyxy `boxes` `[..., 4]`, cut off at the edges of an image of `size`, (height, width)."""
    if not isinstance(boxes, Tensor):
        return record_call(clip_boxes_to_image, boxes, size)
    height, width = size
    points = checked_boxes("boxes", boxes, 4)
    across, down = points[..., 0::2].clamp(max=width), points[..., 1::2].clamp(max=height)
    return torch.stack((across, down), -1).view_as(boxes).clamp_(min=0)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The rising indices of the xyxy `boxes` `[N, 4]` with both sides at least `min_size` long."""
    if not isinstance(boxes, Tensor):
        return record_call(remove_small_boxes, boxes, min_size)
    x1, y1, x2, y2 = checked_boxes("boxes", boxes, 4).unbind(-1)
    return torch.where(torch.minimum(x2 - x1, y2 - y1) >= min_size)[0]


def _first_and_last(filled: Tensor) -> tuple[Tensor, Tensor]:
    """The places of each row's first and last 1. Both are 0 in a row without any."""
    places = torch.arange(filled.shape[1], device=filled.device)
    return filled.argmax(1), (filled * places).amax(1)


def masks_to_boxes(masks: Tensor) -> Tensor:
    """The bounds of the nonzero pixels of `masks` `[N, H, W]`, as float32 xyxy `[N, 4]`.

    As in torchvision, x2 and y2 are those of the last pixel, so a single pixel has no area. An
    empty mask gives zeros.
    """
    if not isinstance(masks, Tensor):
        return record_call(masks_to_boxes, masks)
    if not torch.jit.is_tracing() and masks.numel() == 0:
        return masks.new_zeros((0, 4), dtype=torch.float32)
    if masks.dim() != 3:
        raise ValueError(f"masks must have shape [N, H, W], got {list(masks.shape)}")
    if masks.dtype != torch.uint8:
        masks = masks.to(torch.bool).to(torch.uint8)  # torch reduces bytes faster than booleans
    x1, x2 = _first_and_last(masks.amax(1).clamp(max=1))
    y1, y2 = _first_and_last(masks.amax(2).clamp(max=1))
    return torch.stack((x1, y1, x2, y2), 1).float()
