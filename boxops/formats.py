"""Areas and format conversion, in plain PyTorch: differentiable, on every device."""

import torch
from torch import Tensor

from boxops._checks import checked_boxes, record_call
from boxops._dtypes import result_type
from boxops._rotated import convert_rotated, signed_area, upright_bounds
from boxops._torch_private import is_recorded
from boxops_numpy._formats import box_width


def _widened(boxes: Tensor) -> Tensor:
    return boxes.to(result_type([boxes]))


def _can_read_values() -> bool:
    if torch.jit.is_scripting():
        return True
    else:  # which TorchScript leaves out
        return not is_recorded()


def _cannot_overflow(boxes: Tensor) -> bool:
    """Whether these are int32 or int64, and so small that their areas fit in int32."""
    if not _can_read_values() or boxes.dtype not in (torch.int32, torch.int64):
        return False
    if not boxes.is_cpu or boxes.numel() == 0:
        return False
    least, most = torch.aminmax(boxes)
    return int(least) > -16384 and int(most) < 16384


def _narrowed(wrapped: Tensor, rounded: Tensor, dtype: torch.dtype) -> Tensor:
    """One integer result, given in int64 and in float64, as `dtype` or else as either of those.

    A traced graph cannot look at the values, so it takes int64.
    """
    if not _can_read_values():
        return wrapped
    if wrapped.is_meta:
        return wrapped.to(dtype)
    for values in (wrapped.to(dtype), wrapped):
        # 64 bits that wrapped around are off by a multiple of 2 ** 64.
        far_off = (values.double() - rounded).abs() >= 2.0**63
        if torch.equal(values.long(), wrapped) and not far_off.any():
            return values
    return rounded


def _area(boxes: Tensor, fmt: str) -> Tensor:
    a, b, c, d = boxes.unbind(-1)[:4]
    return (c - a) * (d - b) if fmt == "xyxy" else c * d


def _converted(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    if box_width("in_fmt", in_fmt) > 4:
        if box_width("out_fmt", out_fmt) > 4:
            return convert_rotated(boxes, in_fmt, out_fmt)
        boxes, in_fmt = upright_bounds(boxes, in_fmt), "xyxy"
    a, b, c, d = boxes.unbind(-1)
    if in_fmt == "xyxy" and out_fmt == "cxcywh":  # with one multiplication in place of four
        x1, y1, x2, y2 = (0.5 * boxes).unbind(-1)
        return torch.stack((x1 + x2, y1 + y2, c - a, d - b), -1)
    if in_fmt == "xywh":
        c, d = a + c, b + d
    elif in_fmt == "cxcywh":
        across, down = 0.5 * c, 0.5 * d
        a, b, c, d = a - across, b - down, a + across, b + down
    if out_fmt == "xywh":
        c, d = c - a, d - b
    elif out_fmt == "cxcywh":
        a, b, c, d = 0.5 * a + 0.5 * c, 0.5 * b + 0.5 * d, c - a, d - b
    return torch.stack((a, b, c, d), -1)


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The areas `[...]` of `boxes` `[..., 4]`; 5 or 8 numbers a box in the rotated formats.

    Half precision gives float32. int64 gives int64, and other integers int32. If an area does not
    fit, the result is int64, or failing that float64. Integers in `"xyxyxyxy"` give float32.
    """
    if not isinstance(boxes, Tensor):
        return record_call(box_area, boxes, fmt)
    boxes = checked_boxes("boxes", boxes, box_width("fmt", fmt))
    if fmt == "xyxyxyxy":
        if boxes.is_floating_point():
            return signed_area(_widened(boxes)).abs()
        return signed_area(boxes.double()).abs().float()
    if boxes.is_floating_point():
        return _area(_widened(boxes), fmt)
    if _cannot_overflow(boxes):
        return _area(boxes, fmt)
    dtype = torch.int64 if boxes.dtype == torch.int64 else torch.int32
    return _narrowed(_area(boxes.long(), fmt), _area(boxes.double(), fmt), dtype)


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """`boxes` in another format. In an axis-aligned one, a rotated box becomes its bounds.

    The result has the boxes' dtype, except that integers give float32 when either format is
    `"cxcywh"`. Rotated integers are rounded. If an integer does not fit, the result is int64, or
    failing that float64. For another rotated format, `"xyxyxyxy"` must be a rectangle's corners, in
    either direction.
    """
    if not isinstance(boxes, Tensor):
        return record_call(box_convert, boxes, in_fmt, out_fmt)
    width = box_width("in_fmt", in_fmt)
    if box_width("out_fmt", out_fmt) > 4 and width == 4:
        raise ValueError(f"out_fmt must be axis-aligned, as in_fmt '{in_fmt}' is, got '{out_fmt}'")
    boxes = checked_boxes("boxes", boxes, width)
    if in_fmt == out_fmt:
        return boxes.clone()
    if boxes.is_floating_point():
        return _converted(_widened(boxes), in_fmt, out_fmt).to(boxes.dtype)
    rounded = _converted(boxes.double(), in_fmt, out_fmt)
    if "cxcywh" in (in_fmt, out_fmt):
        return rounded.float()
    if width == 4:
        return _narrowed(_converted(boxes.long(), in_fmt, out_fmt), rounded, boxes.dtype)
    rounded = rounded.round()
    return _narrowed(rounded.masked_fill(rounded.abs() >= 2.0**63, 0).long(), rounded, boxes.dtype)
