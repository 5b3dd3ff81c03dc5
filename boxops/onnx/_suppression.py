"""Suppression in ONNX operators.

NonMaxSuppression leaves ties and NaN scores undefined, repairs inverted boxes, and knows no labels.
So the graph ranks the candidates itself with TopK, which is stable, and hands the operator one
group's boxes in that order, with a countdown for scores.
"""

import math
from typing import Any

from onnx_ir import DataType
from onnxscript import FLOAT, INT64, script

from boxops.onnx._overlap import Value, compute_type, constant, corners, op

_UNLIMITED = 2**31 - 1  # no call has more candidates
_Boxes: Any = FLOAT[None, 4]  # type: ignore[misc]
_Floats: Any = FLOAT[None]  # type: ignore[misc]
_Integers: Any = INT64[None]  # type: ignore[misc]


def _length(values: Value, axis: int = 0) -> Value:
    return op.Gather(op.Shape(values), axis)


def _column(table: Value, index: int) -> Value:
    return op.Gather(table, index, axis=1)


def _sorted(keys: Value, falling: bool = False) -> tuple[Value, Value]:
    """The keys in order, and where each came from. Equal keys keep their order."""
    return op.TopK(keys, op.Shape(keys), largest=int(falling))


def _ranking(scores: Value) -> Value:
    """The indices by falling score, NaN last."""
    dtype = compute_type(scores)
    scores = op.Cast(scores, to=dtype)
    _, order = _sorted(op.Where(op.IsNaN(scores), constant(-math.inf, dtype), scores), falling=True)
    last = op.Gather(op.IsNaN(scores), order)
    return op.Concat(op.Compress(order, op.Not(last)), op.Compress(order, last), axis=0)


def _picked(boxes: Value, places: Value, fmt: str) -> Value:
    """The boxes at `places` `[M, D]`, as float32 xyxy `[M, 4]`."""
    if compute_type(boxes) != DataType.FLOAT:
        raise ValueError(
            "boxes must have dtype float16, bfloat16 or float32 to export NMS to ONNX, which "
            f"computes in float32 (convert with .float()), got {boxes.dtype.numpy()}"
        )
    return op.Concat(*corners(op.GatherND(boxes, places), fmt, DataType.FLOAT), axis=1)


def _emptied(boxes: Value) -> Value:
    """Zeros in place of inverted and NaN boxes, which must overlap nothing."""
    box = corners(boxes, "xyxy", DataType.FLOAT)
    return op.Where(op.And(box.x2 > box.x1, box.y2 > box.y1), boxes, 0.0)


def _limit(max_output: int | None) -> Value:
    most = _UNLIMITED if max_output is None else min(max_output, _UNLIMITED)
    return op.Constant(value_ints=[most])


@script(default_opset=op)
def _suppress_runs(
    boxes: _Boxes, sizes: _Integers, limit: _Integers, threshold: _Floats
) -> _Integers:
    """The kept positions of `boxes`, which are runs of `sizes` boxes, each best first.

    One step takes all runs whose sizes are within a factor e of each other, padded into a batch.
    So the steps are few and memory stays linear, however uneven the runs are.
    """
    ends = op.CumSum(sizes, 0)
    levels = op.Cast(op.Log(op.Cast(sizes, to=FLOAT.dtype)), to=INT64.dtype)
    steps, _first, _inverse, _counts = op.Unique(levels)
    kept = op.Slice(sizes, [0], [0])
    for step in range(op.Size(steps)):
        chosen = levels == op.Gather(steps, step)
        size = op.Compress(sizes, chosen)
        countdown = op.Unsqueeze(size, [1]) - op.Range(0, op.ReduceMax(size, keepdims=0), 1)
        places = op.Unsqueeze(op.Compress(ends, chosen), [1]) - op.Max(countdown, 1)
        scores = op.Unsqueeze(op.Cast(countdown, to=FLOAT.dtype), [1])  # padding: 0 or less
        selected = op.NonMaxSuppression(
            op.Gather(boxes, places), scores, limit, threshold, op.Constant(value_floats=[0.5])
        )
        kept = op.Concat(kept, op.GatherND(places, op.Gather(selected, [0, 2], axis=1)), axis=0)
    return kept


def _suppress_groups(boxes: Value, groups: Value, threshold: float, limit: Value) -> Value:
    """The kept positions of ranked `boxes`, rising, with at most `limit` for each group."""
    groups, order = _sorted(groups)
    *_, sizes = op.Unique(groups)
    runs = op.Gather(_emptied(boxes), order)
    kept = _suppress_runs(runs, sizes, limit, op.Constant(value_floats=[threshold]))
    return _sorted(op.Gather(order, kept))[0]


def nms(
    boxes: Value, scores: Value, iou_threshold: float, max_output: int | None, fmt: str
) -> Value:
    order = _ranking(scores)
    ranked = _emptied(_picked(boxes, op.Unsqueeze(order, [1]), fmt))
    countdown = op.Cast(op.Range(_length(order), 0, -1), to=DataType.FLOAT)
    selected = op.NonMaxSuppression(
        op.Unsqueeze(ranked, [0]),
        op.Unsqueeze(countdown, [0, 1]),
        _limit(max_output),
        op.Constant(value_floats=[iou_threshold]),
    )
    return op.Gather(order, _column(selected, 2))


def batched_nms(
    boxes: Value, scores: Value, idxs: Value, iou_threshold: float, max_output: int | None, fmt: str
) -> Value:
    order = _ranking(scores)
    ranked = _picked(boxes, op.Unsqueeze(order, [1]), fmt)
    labels = op.Gather(op.Cast(idxs, to=DataType.INT64), order)
    kept = _suppress_groups(ranked, labels, iou_threshold, _limit(max_output))
    return op.Gather(order, op.Slice(kept, [0], _limit(max_output)))


def _candidates(scores: Value, threshold: float, multi_label: bool, dtype: DataType) -> Value:
    """Rows of (image, box, class), by image and then by rank."""
    floor = constant(threshold, dtype)
    if multi_label:
        rows = op.Transpose(op.NonZero(scores > floor))
    else:
        numbers = op.Where(op.IsNaN(scores), floor, scores)
        pairs = op.Transpose(op.NonZero(op.ReduceMax(numbers, [2], keepdims=0) > floor))
        rows = op.Concat(pairs, op.ArgMax(op.GatherND(numbers, pairs), axis=1), axis=1)
    rows = op.Gather(rows, _sorted(op.GatherND(scores, rows), falling=True)[1])
    return op.Gather(rows, _sorted(_column(rows, 0))[1])


def _spans(rows: Value, scores: Value) -> tuple[Value, Value]:
    """Where each image's rows start, and how many it has."""
    images = _column(rows, 0)
    none = op.Expand(constant(0, DataType.INT64), op.Shape(scores, end=1))
    ones = op.Expand(constant(1, DataType.INT64), op.Shape(images))
    counts = op.ScatterElements(none, images, ones, reduction="add")
    return op.CumSum(counts, 0, exclusive=1), counts


def multiclass_nms(
    boxes: Value,
    scores: Value,
    score_threshold: float,
    iou_threshold: float,
    max_output: int,
    multi_label: bool,
    class_agnostic: bool,
    max_candidates: int | None,
    fmt: str,
) -> tuple[Value, ...]:
    dtype = compute_type(scores)
    scores = op.Cast(scores, to=dtype)
    rows = _candidates(scores, score_threshold, multi_label, dtype)
    if max_candidates is not None:
        starts, _ = _spans(rows, scores)
        ranks = op.Range(0, _length(rows), 1) - op.Gather(starts, _column(rows, 0))
        rows = op.Compress(rows, ranks < max_candidates, axis=0)

    ranked = _picked(boxes, op.Slice(rows, [0], [len(boxes.shape) - 1], [1]), fmt)
    groups = _column(rows, 0)
    if not class_agnostic:
        groups = groups * _length(scores, 2) + _column(rows, 2)
    kept = _suppress_groups(ranked, groups, iou_threshold, _limit(max_output))
    rows = op.Gather(rows, kept)

    starts, counts = _spans(rows, scores)
    slots = op.Range(0, max_output, 1)
    sources = op.Where(slots < op.Unsqueeze(counts, [1]), op.Unsqueeze(starts, [1]) + slots, -1)

    def padded(values: Value, padding: Value) -> Value:
        return op.Gather(op.Concat(values, padding, axis=0), sources)

    return (
        padded(op.Gather(ranked, kept), constant([[0.0] * 4], DataType.FLOAT)),
        padded(op.GatherND(scores, rows), constant([0.0], dtype)),
        padded(_column(rows, 2), constant([-1], DataType.INT64)),
        padded(_column(rows, 1), constant([-1], DataType.INT64)),
        op.Where(counts < max_output, counts, max_output),
    )
