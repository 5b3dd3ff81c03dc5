"""`nms` and `batched_nms` in ONNX operators.

NonMaxSuppression leaves NaN scores undefined, repairs inverted boxes, and knows no labels. So the
graph ranks the boxes itself, and hands the operator one group's boxes with their ranks for scores.
"""

from typing import Any

import numpy as np
from onnx_ir import DataType
from onnxscript import FLOAT, INT64, script

from boxops.onnx._graph import (
    INT32_MAX,
    Value,
    column,
    compute_type,
    constant,
    length,
    op,
    positions,
    where_true,
)
from boxops.onnx._overlap import corners
from boxops.onnx._ranking import differs_from_previous, ranking, sort

_Boxes: Any = FLOAT[None, 4]  # type: ignore[misc]
_Floats: Any = FLOAT[None]  # type: ignore[misc]
_Integers: Any = INT64[None]  # type: ignore[misc]


def check_float32(boxes: Value) -> None:
    if compute_type(boxes) != DataType.FLOAT:
        raise ValueError(
            "boxes must have dtype float16, bfloat16 or float32 to export NMS to ONNX, which "
            f"computes in float32 (convert with .float()), got {boxes.dtype.numpy()}"
        )


def as_xyxy(boxes: Value, fmt: str) -> Value:
    if fmt == "xyxy":
        return op.Cast(boxes, to=DataType.FLOAT)
    return op.Concat(*corners(boxes, fmt, DataType.FLOAT), axis=-1)


def emptied(boxes: Value) -> Value:
    """Zeros in place of inverted and NaN boxes, which must overlap nothing."""
    box = corners(boxes, "xyxy", DataType.FLOAT)
    return op.Where(op.And(box.x1 < box.x2, box.y1 < box.y2), boxes, 0.0)


def limit(max_output: int | None) -> Value:
    return constant([INT32_MAX if max_output is None else min(max_output, INT32_MAX)])


def strict_threshold(iou_threshold: float, at_least_two: Value) -> Value:
    """What makes this runtime's NonMaxSuppression suppress only above `iou_threshold`.

    OpenVINO also suppresses at the threshold itself, so at 0 it keeps a single box. The graph tries
    two equal boxes at a threshold of 1, and takes the next float if one of them is lost.
    `at_least_two`, `[1]`, must depend on the data, or an optimizer would run that trial for good.
    """
    kept = op.NonMaxSuppression(
        constant([[[0, 0, 1, 1]] * 2], DataType.FLOAT),
        constant([[[2, 1]]], DataType.FLOAT),
        at_least_two,
        constant([1], DataType.FLOAT),
    )
    exact = np.float32(iou_threshold)
    above = max(np.nextafter(exact, np.float32(2)), np.finfo(np.float32).tiny)  # no denormal
    by_count = constant([0, float(above), float(exact)], DataType.FLOAT)
    return op.Gather(by_count, op.Shape(kept, end=1))


def countdown(values: Value) -> Value:
    """Positive scores that rank the entries of a vector as they stand."""
    return op.Cast(op.Range(length(values), 0, -1), to=DataType.FLOAT)


def _ranked(boxes: Value, scores: Value, iou_threshold: float, fmt: str) -> tuple[Value, ...]:
    """The ranking, then the boxes in that order and the threshold for NonMaxSuppression."""
    check_float32(boxes)
    order = ranking(scores)
    at_least_two = op.ReduceMax(op.Concat(order, constant([2]), axis=0))
    ranked = emptied(as_xyxy(op.Gather(boxes, order), fmt))
    return order, ranked, strict_threshold(iou_threshold, at_least_two)


def nms(
    boxes: Value, scores: Value, iou_threshold: float, max_output: int | None, fmt: str
) -> Value:
    order, ranked, threshold = _ranked(boxes, scores, iou_threshold, fmt)
    selected = op.NonMaxSuppression(
        op.Unsqueeze(ranked, [0]),
        op.Unsqueeze(countdown(order), [0, 1]),
        limit(max_output),
        threshold,
    )
    return op.Gather(order, column(selected, 2))


@script(default_opset=op)
def _suppress_runs(
    boxes: _Boxes,
    scores: _Floats,
    starts: _Integers,
    sizes: _Integers,
    most: _Integers,
    threshold: _Floats,
) -> _Integers:
    """The kept positions of `boxes`, which lie in runs that do not suppress each other.

    One step takes all runs whose sizes are within a factor e of each other, padded into a batch.
    So the steps are few and memory stays linear, however uneven the runs are.
    """
    levels = op.Cast(op.Log(op.Cast(sizes, to=FLOAT.dtype)), to=INT64.dtype)
    steps, _first, _inverse, _counts = op.Unique(levels)
    kept = op.Slice(sizes, [0], [0])
    for step in range(op.Size(steps)):
        chosen = op.Gather(op.NonZero(levels == op.Gather(steps, step)), 0)
        size = op.Unsqueeze(op.Gather(sizes, chosen), [1])
        offsets = op.Range(0, op.ReduceMax(size, keepdims=0), 1)
        places = op.Unsqueeze(op.Gather(starts, chosen), [1]) + op.Min(offsets, size - 1)
        padded = op.Where(offsets < size, op.Gather(scores, places), 0.0)
        selected = op.NonMaxSuppression(
            op.Gather(boxes, places),
            op.Unsqueeze(padded, [1]),
            most,
            threshold,
            op.Constant(value_floats=[0.5]),
        )
        kept = op.Concat(kept, op.GatherND(places, op.Gather(selected, [0, 2], axis=1)), axis=0)
    return kept


def batched_nms(
    boxes: Value, scores: Value, idxs: Value, iou_threshold: float, max_output: int | None, fmt: str
) -> Value:
    order, ranked, threshold = _ranked(boxes, scores, iou_threshold, fmt)
    labels, ranks = sort(op.Gather(op.Cast(idxs, to=DataType.INT64), order))
    starts = where_true(op.Or(differs_from_previous(labels), op.Equal(positions(labels), 0)))
    # OpenVINO fails on a loop of no steps, so a last run holds one box that is never kept.
    count = op.Shape(labels)
    ends = op.Slice(op.Concat(starts, count, count + 1, axis=0), [1], [INT32_MAX])
    starts = op.Concat(starts, count, axis=0)
    kept = _suppress_runs(
        op.Concat(op.Gather(ranked, ranks), constant([[0] * 4], DataType.FLOAT), axis=0),
        op.Concat(op.Gather(countdown(order), ranks), constant([0], DataType.FLOAT), axis=0),
        starts,
        ends - starts,
        limit(max_output),
        threshold,
    )
    kept_ranks, _ = sort(op.Gather(ranks, kept))
    return op.Gather(order, op.Slice(kept_ranks, [0], limit(max_output)))
