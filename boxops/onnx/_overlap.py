"""Box formats and overlap in ONNX operators, rounded step by step as the kernels round."""

from typing import NamedTuple

from onnx_ir import DataType

from boxops.onnx._graph import Value, compute_type, constant, op
from boxops_numpy._formats import UPRIGHT_FORMATS


class Corners(NamedTuple):
    x1: Value
    y1: Value
    x2: Value
    y2: Value


def corners(boxes: Value, fmt: str, dtype: DataType) -> Corners:
    """The columns `[..., 1]` of `boxes` `[..., 4]`, widened and as xyxy."""
    if fmt not in UPRIGHT_FORMATS:
        raise ValueError(f"fmt must be 'xyxy', 'xywh' or 'cxcywh' to export to ONNX, got {fmt!r}")
    a, b, c, d = op.Split(op.Cast(boxes, to=dtype), axis=-1, num_outputs=4)
    if fmt == "xyxy":
        return Corners(a, b, c, d)
    if fmt == "xywh":
        return Corners(a, b, a + c, b + d)
    c, d = c * constant(0.5, dtype), d * constant(0.5, dtype)
    return Corners(a - c, b - d, a + c, b + d)


def _area(box: Corners) -> Value:
    return (box.x2 - box.x1) * (box.y2 - box.y1)


def _divisor_area(box: Corners, dtype: DataType) -> Value:
    """NaN for a box with a NaN coordinate, and 1 for one without area, which intersects nothing."""
    area = _area(box)
    has_nan = op.Or(*(op.Or(op.IsNaN(x), op.IsNaN(y)) for x, y in (box[:2], box[2:])))
    return op.Where(op.Or(has_nan, constant(0, dtype) < area), area, constant(1, dtype))


def _penalty(
    a: Corners, b: Corners, shared: Value, metric: str, eps: float, dtype: DataType
) -> Value:
    """What GIoU or DIoU takes off the IoU."""
    zero, half = constant(0, dtype), constant(0.5, dtype)
    width, height = (
        op.Where(zero < side, side, zero)
        for side in (
            op.Max(a.x2, b.x2) - op.Min(a.x1, b.x1),
            op.Max(a.y2, b.y2) - op.Min(a.y1, b.y1),
        )
    )
    if metric == "giou":
        whole = width * height
        part = whole - ((_area(a) + _area(b)) - shared)
    else:
        dx = (a.x1 + a.x2) * half - (b.x1 + b.x2) * half
        dy = (a.y1 + a.y2) * half - (b.y1 + b.y2) * half
        # Not a scalar: the exporter's optimizer takes a tiny scalar for 0 and drops the sum.
        whole = (width * width + height * height) + constant([eps], dtype)
        part = dx * dx + dy * dy
    return op.Where(op.Equal(whole, zero), zero, part / whole)


def box_iou(
    boxes1: Value, boxes2: Value, fmt: str, metric: str, aligned: bool, eps: float
) -> Value:
    if metric not in ("iou", "ios", "iof", "giou", "diou"):
        raise ValueError(
            "metric must be 'iou', 'ios', 'iof', 'giou' or 'diou' to export to ONNX, "
            f"got {metric!r}"
        )
    dtype = compute_type(boxes1, boxes2)
    a, b = corners(boxes1, fmt, dtype), corners(boxes2, fmt, dtype)
    if not aligned:
        b = Corners(*(op.Unsqueeze(op.Squeeze(column, [-1]), [-2]) for column in b))
    zero = constant(0, dtype)
    width = op.Min(a.x2, b.x2) - op.Max(a.x1, b.x1)
    height = op.Min(a.y2, b.y2) - op.Max(a.y1, b.y1)
    shared = op.Where(op.And(zero < width, zero < height), width * height, zero)

    first, second = _divisor_area(a, dtype), _divisor_area(b, dtype)
    if metric == "ios":
        divisor = op.Where(op.Or(op.IsNaN(second), second < first), second, first)
    elif metric == "iof":
        divisor = op.Where(op.IsNaN(second), second, first)
    else:
        divisor = (first + second) - shared
    overlap = shared / divisor
    if metric in ("giou", "diou"):
        overlap = overlap - _penalty(a, b, shared, metric, eps, dtype)
    if aligned:
        overlap = op.Squeeze(overlap, [-1])
    wide = DataType.DOUBLE in (boxes1.dtype, boxes2.dtype)
    return op.Cast(overlap, to=DataType.DOUBLE if wide else DataType.FLOAT)
