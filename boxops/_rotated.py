"""The arithmetic of the rotated formats, on floating tensors."""

import math

import torch
from torch import Tensor


def signed_area(corners: Tensor) -> Tensor:
    """Of quadrilaterals `[..., 8]`: positive if they run clockwise in the image."""
    x1, y1, x2, y2, x3, y3, x4, y4 = corners.unbind(-1)
    return 0.5 * ((x3 - x1) * (y4 - y2) - (x4 - x2) * (y3 - y1))


def _corners_to_xywhr(corners: Tensor) -> Tensor:
    first, second, third, fourth = corners.split(2, -1)
    across, down = second - first, third - second
    return torch.cat(
        (
            torch.where(signed_area(corners).unsqueeze(-1) < 0, fourth, first),
            torch.linalg.vector_norm(across, dim=-1, keepdim=True),
            torch.linalg.vector_norm(down, dim=-1, keepdim=True),
            torch.atan2(first[..., 1:] - second[..., 1:], across[..., :1]) * (180 / math.pi),
        ),
        -1,
    )


def convert_rotated(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    if in_fmt == "xyxyxyxy":
        boxes = _corners_to_xywhr(boxes)
    point, width, height, degrees = boxes.split([2, 1, 1, 1], -1)
    radians = degrees * (math.pi / 180)
    cos, sin = radians.cos(), radians.sin()
    across, down = width * torch.cat((cos, -sin), -1), height * torch.cat((sin, cos), -1)
    if in_fmt == "cxcywhr":
        point = point - 0.5 * across - 0.5 * down
    if out_fmt == "xyxyxyxy":
        return torch.cat((point, point + across, point + across + down, point + down), -1)
    if out_fmt == "cxcywhr":
        point = point + 0.5 * across + 0.5 * down
    return torch.cat((point, width, height, degrees), -1)
