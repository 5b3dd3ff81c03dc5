"""The arithmetic of the rotated formats, on floating tensors."""

import math

import torch
from torch import Tensor


def signed_area(corners: Tensor) -> Tensor:
    """Of quadrilaterals `[..., 8]`: positive if they run clockwise in the image."""
    x1, y1, x2, y2, x3, y3, x4, y4 = corners.unbind(-1)
    return 0.5 * ((x3 - x1) * (y4 - y2) - (x4 - x2) * (y3 - y1))


def _corners_to_xywhr(corners: Tensor) -> list[Tensor]:
    x1, y1, _, y2, _, _, x4, y4 = corners.chunk(8, -1)
    first, second, third, _ = corners.chunk(4, -1)
    across, down = second - first, third - second
    backwards = signed_area(corners).unsqueeze(-1) < 0
    return [
        torch.where(backwards, x4, x1),
        torch.where(backwards, y4, y1),
        torch.linalg.vector_norm(across, dim=-1, keepdim=True),
        torch.linalg.vector_norm(down, dim=-1, keepdim=True),
        torch.atan2(y1 - y2, across[..., :1]) * (180 / math.pi),
    ]


def convert_rotated(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    numbers = _corners_to_xywhr(boxes) if in_fmt == "xyxyxyxy" else list(boxes.chunk(5, -1))
    if in_fmt == "xyxyxyxy" and out_fmt == "xywhr":
        return torch.cat(numbers, -1)
    x, y, width, height, degrees = numbers
    radians = degrees * (math.pi / 180)
    cos, sin = radians.cos(), radians.sin()
    across_x, up, down_x, down_y = width * cos, width * sin, height * sin, height * cos
    if in_fmt == "cxcywhr":
        x, y = x - 0.5 * across_x - 0.5 * down_x, y + 0.5 * up - 0.5 * down_y
    if out_fmt == "xyxyxyxy":
        x2, y2 = x + across_x, y - up
        return torch.cat((x, y, x2, y2, x2 + down_x, y2 + down_y, x + down_x, y + down_y), -1)
    if out_fmt == "cxcywhr":
        x, y = x + 0.5 * across_x + 0.5 * down_x, y - 0.5 * up + 0.5 * down_y
    return torch.cat((x, y, width, height, degrees), -1)


def upright_bounds(boxes: Tensor, fmt: str) -> Tensor:
    """The least xyxy box around each rotated one."""
    corners = boxes if fmt == "xyxyxyxy" else convert_rotated(boxes, fmt, "xyxyxyxy")
    first, second, third, fourth = corners.chunk(4, -1)
    low = torch.minimum(torch.minimum(first, second), torch.minimum(third, fourth))
    high = torch.maximum(torch.maximum(first, second), torch.maximum(third, fourth))
    return torch.cat((low, high), -1)
