"""`multiclass_nms` in ONNX operators, with no loop and no sorting of the candidates.

The few boxes that have a candidate are packed into a table of scores `[B, M, C]`. One
NonMaxSuppression then handles all images and classes, and TopK picks each image's best. A "cell"
is `row * C + class` within an image's table, so the lower cell is the better of equal scores.
"""

import math

from onnx_ir import DataType

from boxops.onnx._graph import (
    Value,
    column,
    compute_type,
    constant,
    op,
    positions,
    where_true,
)
from boxops.onnx._ranking import ranking
from boxops.onnx._suppression import (
    as_xyxy,
    check_float32,
    countdown,
    emptied,
    limit,
    strict_threshold,
)

_MOST_IN_TENSORRT = 3839  # results of a TopK


class _Packing:
    """Deals out the entries of a list, which come image by image, into a row for each image."""

    def __init__(self, images: Value, batch: Value, least_width: int) -> None:
        total = op.Shape(images)
        self.counts = op.ScatterElements(
            op.Expand(constant(0), batch), images, op.Expand(constant(1), total), reduction="add"
        )
        starts = op.ScatterElements(
            op.Expand(total, batch), images, positions(images), reduction="min"
        )
        self.width = op.ReduceMax(op.Concat(self.counts, constant([least_width]), axis=0))
        slots = op.Range(0, op.Squeeze(self.width, [0]), 1)
        used = slots < op.Unsqueeze(self.counts, [1])
        self._sources = op.Where(used, op.Unsqueeze(starts, [1]) + slots, total)

    def __call__(self, entries: Value, padding: Value) -> Value:
        """`[B, width, ...]` from `[entries, ...]`. `padding`, `[1, ...]`, fills the rest."""
        return op.Gather(op.Concat(entries, padding, axis=0), self._sources)


def _shape(*sizes: Value) -> Value:
    return op.Concat(*(constant([n]) if isinstance(n, int) else n for n in sizes), axis=0)


def _reshaped(values: Value, *sizes: Value) -> Value:
    return op.Reshape(values, _shape(*sizes), allowzero=1)


def _by_cell(table: Value) -> Value:
    """`[B, M * C]`. Flatten would be optimized into a Reshape that fails on an empty batch."""
    batch, rows, classes = op.Split(op.Shape(table), num_outputs=3)
    return _reshaped(table, batch, rows * classes)


def _boxes_in_play(scores: Value, floor: Value, one_class: bool) -> Value:
    """Rows of (image, box) for the boxes that may have a score above `floor`."""
    if one_class:
        wanted = op.Squeeze(scores, [2]) > floor
    else:  # Next to a NaN, ReduceMax may return anything. The sum shows where there is one.
        above = op.ReduceMax(scores, [2], keepdims=0) > floor
        wanted = op.Or(above, op.IsNaN(op.ReduceSum(scores, [2], keepdims=0)))
    return op.Transpose(op.NonZero(op.Cast(wanted, to=DataType.FLOAT)))


def _as_float32_ranks(table: Value, floor: Value) -> Value:
    """Positive float32 scores in the order of the float64 candidates, and 0 for the rest."""
    flat = op.Reshape(table, [-1])
    cells = where_true(floor < flat)
    cells = op.Gather(cells, ranking(op.Cast(op.Gather(flat, cells), to=DataType.DOUBLE)))
    zeros = op.Expand(constant(0, DataType.FLOAT), op.Shape(flat))
    ranks = op.ScatterElements(zeros, cells, countdown(cells))
    return op.Reshape(ranks, op.Shape(table), allowzero=1)


def _best_class_only(table: Value) -> Value:
    return op.Where(op.Equal(op.ArgMax(table, axis=2), positions(table, 2)), table, -math.inf)


def _best_candidates_only(table: Value, count: int) -> Value:
    """Keeps `count` scores of each image; of equal ones, the first."""
    if count == 0:
        return op.Min(table, -math.inf)
    flat = _by_cell(table)
    if count <= _MOST_IN_TENSORRT:  # a constant, so that TensorRT sees that it is small enough
        best, _ = op.TopK(op.Pad(flat, [0, 0, 0, count], -math.inf), [count])
    else:  # TopK sorts its results, so ask for no more than there are candidates
        candidates = op.ReduceSum(op.Cast(flat > -math.inf, to=DataType.FLOAT), [1], keepdims=0)
        most = op.ReduceMax(_shape(op.Cast(candidates, to=DataType.INT64), 1))
        best, _ = op.TopK(flat, op.Min(most, limit(count)))
    cut = op.Gather(best, [-1], axis=1)
    room = op.ReduceSum(op.Cast(op.Equal(best, cut), to=DataType.FLOAT), [1])
    at_cut = op.Equal(flat, cut)
    fits = op.CumSum(op.Cast(at_cut, to=DataType.FLOAT), 1) <= room
    flat = op.Where(op.Or(flat > cut, op.And(at_cut, fits)), flat, -math.inf)
    return op.Reshape(flat, op.Shape(table), allowzero=1)


def _suppress(
    boxes: Value, table: Value, per_class: bool, class_agnostic: bool, *settings: Value
) -> tuple[Value, Value]:
    """The image and the cell of each kept candidate, image by image.

    `boxes` is `[B, M, C, 4]` if `per_class`, else `[B, M, 4]`. `settings` are the last inputs of
    NonMaxSuppression, which takes the lower index of equal scores in ONNX Runtime and OpenVINO.
    """
    batch, rows, classes = op.Split(op.Shape(table), num_outputs=3)
    if class_agnostic:  # one class, with a box for each cell
        if not per_class:
            boxes = op.Expand(op.Unsqueeze(boxes, [2]), _shape(batch, rows, classes, 4))
        boxes = _reshaped(boxes, batch, rows * classes, 4)
        kept = op.NonMaxSuppression(boxes, op.Unsqueeze(_by_cell(table), [1]), *settings)
        return column(kept, 0), column(kept, 2)
    by_class = op.Transpose(table, perm=[0, 2, 1])
    if per_class:  # each class of each image passes for an image
        boxes = _reshaped(op.Transpose(boxes, perm=[0, 2, 1, 3]), batch * classes, rows, 4)
        by_class = _reshaped(by_class, batch * classes, 1, rows)
        kept = op.NonMaxSuppression(boxes, by_class, *settings)
        images = op.Div(column(kept, 0), classes)
        return images, (column(kept, 2) - images) * classes + column(kept, 0)
    kept = op.NonMaxSuppression(boxes, by_class, *settings)
    return column(kept, 0), column(kept, 2) * classes + column(kept, 1)


def _best_cells(scores: Value, cells: Value, span: Value, count: int) -> Value:
    """Each row's `count` best `cells`, all below `span`, by falling score and then rising cell."""
    if count == 0:
        return op.Slice(cells, [0], [0], [1])
    # Which of the scores at the cut get in is settled on keys that never tie, so it is the same
    # with an unstable TopK. That also puts equal scores in order for the last, if it is stable.
    cut = op.Gather(op.TopK(scores, [count])[0], [count - 1], axis=1)
    keys = op.Where(scores > cut, cells - span, op.Where(scores < cut, span, cells))
    _, chosen = op.TopK(keys, [count], largest=0)
    _, order = op.TopK(op.GatherElements(scores, chosen, axis=1), [count])
    return op.GatherElements(cells, op.GatherElements(chosen, order, axis=1), axis=1)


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
    check_float32(boxes)
    per_class, one_class = len(boxes.shape) == 4, scores.shape[2] == 1
    dtype = compute_type(scores)
    scores, floor = op.Cast(scores, to=dtype), constant([score_threshold], dtype)
    batch, classes = op.Shape(scores, end=1), op.Max(op.Shape(scores, start=2), 1)

    in_play = _boxes_in_play(scores, floor, one_class)
    pack = _Packing(column(in_play, 0), batch, 1)

    def packed(values: Value, padding: Value, *shape: Value) -> Value:
        # The reshape gives a head without classes, none of whose boxes is in play, one class.
        rows = _reshaped(values, op.Shape(in_play, end=1), *shape)
        return pack(rows, op.Expand(padding, _shape(1, *shape)))

    indices = pack(column(in_play, 1), constant([-1]))
    boxes = as_xyxy(op.GatherND(boxes, in_play), fmt)
    boxes = packed(boxes, constant(0, DataType.FLOAT), *([classes, 4] if per_class else [4]))
    table = scores = packed(op.GatherND(scores, in_play), constant(-math.inf, dtype), classes)

    if dtype == DataType.DOUBLE:
        table, floor = _as_float32_ranks(table, floor), constant([0], DataType.FLOAT)
    if not multi_label or max_candidates is not None:
        table = op.Where(floor < table, table, -math.inf)  # rids it of NaN
    if not multi_label:
        table = _best_class_only(table)
    if max_candidates is not None:
        table = _best_candidates_only(table, max_candidates)

    settings = limit(max_output), strict_threshold(iou_threshold, pack.width + 1), floor
    images, cells = _suppress(emptied(boxes), table, per_class, class_agnostic, *settings)
    span = pack.width * classes
    kept_scores = op.Gather(op.Reshape(table, [-1]), images * span + cells)
    pack_kept = _Packing(images, batch, max_output)
    cells = _best_cells(
        pack_kept(kept_scores, constant([-math.inf], DataType.FLOAT)),
        pack_kept(cells, constant([0])),
        span,
        max_output,
    )

    counts = op.Min(pack_kept.counts, max_output)
    used = op.Range(0, max_output, 1) < op.Unsqueeze(counts, [1])
    rows = op.Div(cells, classes)
    if per_class:
        boxes = _reshaped(boxes, batch, span, 4)
    boxes = op.GatherND(boxes, op.Unsqueeze(cells if per_class else rows, [2]), batch_dims=1)
    return (
        op.Where(op.Unsqueeze(used, [2]), boxes, 0.0),
        op.Where(used, op.GatherElements(_by_cell(scores), cells, axis=1), constant(0, dtype)),
        op.Where(used, cells - rows * classes, -1),
        op.Where(used, op.GatherElements(indices, rows, axis=1), -1),
        counts,
    )
