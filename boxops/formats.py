"""Areas and format conversion, in plain PyTorch: differentiable, on every device."""

import torch
from torch import Tensor


def _check(boxes: Tensor, name: str, fmt: str) -> None:
    if fmt not in ("xyxy", "xywh", "cxcywh"):
        raise ValueError(f"{name} must be 'xyxy', 'xywh' or 'cxcywh', got '{fmt}'")
    if not torch.jit.is_tracing() and (boxes.dim() == 0 or boxes.size(-1) != 4):
        raise ValueError(f"boxes must have shape [..., 4], got {list(boxes.shape)}")
    if boxes.is_complex() or boxes.dtype == torch.bool:
        raise ValueError(f"boxes must have an integer or floating dtype, got {boxes.dtype}")


def _widened(boxes: Tensor) -> Tensor:
    if not boxes.is_floating_point():
        return boxes.long()
    return boxes if boxes.dtype == torch.float64 else boxes.float()


def _narrowed(values: Tensor, dtype: torch.dtype) -> Tensor:
    """int64 `values` as `dtype` if they all fit. A traced graph cannot tell, so it stays wide."""
    if not torch.jit.is_scripting() and (torch.jit.is_tracing() or torch.compiler.is_compiling()):
        return values
    narrow = values.to(dtype)
    return narrow if values.is_meta or torch.equal(narrow.long(), values) else values


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The areas `[...]` of `boxes` `[..., 4]`.

    Half precision gives float32. Integers give int32, or int64 if the boxes are int64 or an area
    needs it.
    """
    _check(boxes, "fmt", fmt)
    a, b, c, d = _widened(boxes).unbind(-1)
    area = (c - a) * (d - b) if fmt == "xyxy" else c * d
    if boxes.is_floating_point() or boxes.dtype == torch.int64:
        return area
    return _narrowed(area, torch.int32)


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """`boxes` `[..., 4]` in another format.

    The result has the boxes' dtype, except that integers give float32 when either format is
    `"cxcywh"`, and int64 when a result needs it.
    """
    _check(boxes, "in_fmt", in_fmt)
    _check(boxes, "out_fmt", out_fmt)
    if in_fmt == out_fmt:
        return boxes.clone()
    halved = not boxes.is_floating_point() and "cxcywh" in (in_fmt, out_fmt)
    a, b, c, d = (boxes.double() if halved else _widened(boxes)).unbind(-1)
    if in_fmt == "xywh":
        c, d = a + c, b + d
    elif in_fmt == "cxcywh":
        a, b, c, d = a - 0.5 * c, b - 0.5 * d, a + 0.5 * c, b + 0.5 * d
    if out_fmt == "xywh":
        c, d = c - a, d - b
    elif out_fmt == "cxcywh":
        a, b, c, d = 0.5 * a + 0.5 * c, 0.5 * b + 0.5 * d, c - a, d - b
    converted = torch.stack((a, b, c, d), -1)
    if halved:
        return converted.float()
    if boxes.is_floating_point() or boxes.dtype == torch.int64:
        return converted.to(boxes.dtype)
    return _narrowed(converted, boxes.dtype)
