"""Anchors: laying them out, matching them to truths, and box regression."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import torch
from torch import Tensor

from boxops._checks import (
    as_rows,
    check_same_device,
    check_tensor,
    checked_boxes,
    proxies_in,
    record_call,
)
from boxops._dtypes import result_type

if TYPE_CHECKING:
    Floats = Sequence[float]
    Ints = Sequence[int]
    _T = TypeVar("_T")
    BroadcastingList2: TypeAlias = _T | Sequence[_T]
else:  # the nearest types that TorchScript knows
    from torch.jit.annotations import BroadcastingList2

    Floats, Ints = list[float], list[int]


def _check_positive(name: str, values: Floats) -> None:
    message = "{} must be a flat list or tuple of positive, finite numbers, got {}"
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only this exact test)
        if not isinstance(values, Sequence) or not all(isinstance(one, Real) for one in values):
            raise ValueError(message.format(name, values))
    if len(values) == 0 or not all([0 < value < math.inf for value in values]):
        raise ValueError(message.format(name, values))


def _check_pair(name: str, pair: Ints, least: int) -> None:
    message = "{} must be a pair (y, x) of integers from {} up, got {}"
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not isinstance(pair, Sequence) or any(isinstance(one, float) for one in pair):
            raise ValueError(message.format(name, least, pair))
    if len(pair) != 2 or (not torch.jit.is_tracing() and (pair[0] < least or pair[1] < least)):
        raise ValueError(message.format(name, least, pair))


def anchor_grid(
    grid_size: Ints,
    stride: BroadcastingList2[int],
    sizes: Floats,
    aspect_ratios: Floats = (0.5, 1.0, 2.0),
    dtype: torch.dtype = torch.float32,
    device: torch.device | None = None,
) -> Tensor:
    """The anchors of one feature level, as torchvision's `AnchorGenerator` lays them out.

    They are centred on `(column * stride, row * stride)`, with half sides rounded to whole pixels.

    Args:
        grid_size: the feature map's `(height, width)`.
        stride: pixels from one cell to the next: one integer, or `(y, x)`.
        sizes: the square roots of the anchors' areas, in pixels.
        aspect_ratios: height over width.
        dtype: of the result.
        device: of the result.

    Returns:
        xyxy `[height * width * len(aspect_ratios) * len(sizes), 4]`, by row, then column, then
        aspect ratio, then size.
    """
    if torch.jit.is_scripting():
        steps = torch.jit.annotate(list[int], stride)
    else:
        if not torch.compiler.is_compiling() and proxies_in(grid_size, stride):
            return record_call(anchor_grid, grid_size, stride, sizes, aspect_ratios, dtype, device)
        steps = stride if isinstance(stride, Sequence) else (stride, stride)
    _check_pair("grid_size", grid_size, 0)
    _check_pair("stride", steps, 1)
    _check_positive("sizes", sizes)
    _check_positive("aspect_ratios", aspect_ratios)
    if min(sizes) ** 2 <= max(max(aspect_ratios), 1 / min(aspect_ratios)):
        raise ValueError(
            "sizes and aspect_ratios must give sides longer than 1 pixel,"
            f" got {sizes} and {aspect_ratios}"
        )
    roots = _vector(aspect_ratios, device).sqrt().unsqueeze(1)
    scales = _vector(sizes, device)
    across, down = roots.reciprocal() * scales, roots * scales
    cell = (torch.stack((-across, -down, across, down), -1) / 2).round().long().flatten()
    is_y = torch.arange(cell.size(0), device=device) % 2
    x = torch.arange(grid_size[1], device=device).view(-1, 1) * steps[1]
    y = torch.arange(grid_size[0], device=device).view(-1, 1, 1) * steps[0]
    return (cell + x * (1 - is_y) + y * is_y).view(-1, 4).to(dtype)


def _vector(values: Floats, device: torch.device | None) -> Tensor:
    """`torch.tensor` would warn while tracing."""
    return torch.cat([torch.full([1], one, dtype=torch.float32, device=device) for one in values])


def match_anchors(
    truths: Tensor,
    anchors: Tensor,
    high_threshold: float,
    low_threshold: float,
    allow_low_quality_matches: bool = False,
) -> tuple[Tensor, Tensor]:
    """Gives each anchor the truth that it overlaps most, without building the IoU matrix.

    Args:
        truths: xyxy `[N, 4]`.
        anchors: xyxy `[A, 4]`.
        high_threshold: the least IoU of a match. Below it an anchor gets -2.
        low_threshold: below this an anchor gets -1.
        allow_low_quality_matches: also match the anchors that overlap some truth more than any
            other anchor does.

    Returns:
        The int64 match `[A]` and the best IoU `[A]` of each anchor. The IoU has no gradient.
    """
    check_tensor("truths", truths)
    check_tensor("anchors", anchors)
    return torch.ops.boxops.match_anchors(
        truths, anchors, high_threshold, low_threshold, allow_low_quality_matches
    )


def _regression_type(name: str, other: Tensor, anchors: Tensor, weights: Floats) -> torch.dtype:
    """Checks what encoding and decoding have in common, and gives the type to compute in."""
    _check_positive("weights", weights)
    if len(weights) != 4:
        raise ValueError(f"weights must be 4 numbers, for x, y, width and height, got {weights}")
    check_same_device(name, other, "anchors", anchors)
    if not torch.jit.is_tracing():
        for axis in range(-min(other.dim(), anchors.dim()), -1):
            first, second = other.size(axis), anchors.size(axis)
            if first != second and first != 1 and second != 1:
                raise ValueError(
                    f"the leading dimensions of {name} and anchors must broadcast,"
                    f" got {list(other.shape)} and {list(anchors.shape)}"
                )
    return result_type([other, anchors])


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each `[..., 1]`."""
    x1, y1, x2, y2 = boxes.unsqueeze(-2).unbind(-1)
    width, height = x2 - x1, y2 - y1
    return x1 + 0.5 * width, y1 + 0.5 * height, width, height


def encode_boxes(boxes: Tensor, anchors: Tensor, weights: Floats = (1.0, 1.0, 1.0, 1.0)) -> Tensor:
    """The R-CNN deltas that take `anchors` to `boxes`, as torchvision's `BoxCoder` gives them.

    Args:
        boxes: xyxy `[..., 4]`.
        anchors: xyxy `[..., 4]`. The leading dimensions broadcast.
        weights: a factor for each of the four deltas.

    Returns:
        `[..., 4]`: the centre's shift in anchor widths and heights, then the logarithms of the
        ratios of the widths and the heights. float64 if an input is, else float32. A box or an
        anchor without area gives deltas that are not finite.
    """
    if not (isinstance(boxes, Tensor) and isinstance(anchors, Tensor)):
        return record_call(encode_boxes, boxes, anchors, weights)
    boxes, anchors = checked_boxes("boxes", boxes, 4), checked_boxes("anchors", anchors, 4)
    dtype = _regression_type("boxes", boxes, anchors, weights)
    x, y, width, height = _centres_and_sizes(boxes.to(dtype))
    x0, y0, width0, height0 = _centres_and_sizes(anchors.to(dtype))
    deltas = [
        (x - x0) / width0,
        (y - y0) / height0,
        (width / width0).log(),
        (height / height0).log(),
    ]
    return torch.cat([deltas[index] * weights[index] for index in range(4)], -1)


def decode_boxes(
    deltas: Tensor,
    anchors: Tensor,
    weights: Floats = (1.0, 1.0, 1.0, 1.0),
    clamp: float = math.log(1000 / 16),
) -> Tensor:
    """The inverse of `encode_boxes`.

    Args:
        deltas: `[..., 4]`, or `[..., 4 * C]` for a box per class.
        anchors: xyxy `[..., 4]`. The leading dimensions broadcast.
        weights: those that the deltas were encoded with.
        clamp: a side grows to at most `exp(clamp)` times the anchor's; `math.inf` for no limit.

    Returns:
        xyxy `[..., 4]` or `[..., 4 * C]`: float64 if an input is, else float32.
    """
    if not (isinstance(deltas, Tensor) and isinstance(anchors, Tensor)):
        return record_call(decode_boxes, deltas, anchors, weights, clamp)
    deltas, anchors = as_rows(deltas, 4), checked_boxes("anchors", anchors, 4)
    if not torch.jit.is_tracing() and (deltas.dim() == 0 or deltas.size(-1) % 4 != 0):
        raise ValueError(
            f"deltas must have shape [..., 4] or [..., 4 * C], got {list(deltas.shape)}"
        )
    deltas = checked_boxes("deltas", deltas, deltas.size(-1))
    if not clamp >= 0:
        raise ValueError(f"clamp must be 0 or more, got {clamp}")
    dtype = _regression_type("deltas", deltas, anchors, weights)
    x0, y0, width0, height0 = _centres_and_sizes(anchors.to(dtype))
    columns = deltas.to(dtype).unflatten(-1, (deltas.size(-1) // 4, 4)).unbind(-1)
    dx, dy, dw, dh = [columns[index] / weights[index] for index in range(4)]
    x, y = dx * width0 + x0, dy * height0 + y0
    across = 0.5 * dw.clamp(max=clamp).exp() * width0
    down = 0.5 * dh.clamp(max=clamp).exp() * height0
    return torch.stack((x - across, y - down, x + across, y + down), -1).flatten(-2)
