"""How much boxes overlap."""

import torch
from torch import Tensor


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The IoU of each of `boxes1` `[..., N, 4]` with each of `boxes2` `[..., M, 4]`."""
    return torch.ops.boxops.box_iou(boxes1, boxes2, fmt)
