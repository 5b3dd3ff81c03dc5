"""The functions under test, each with its exact check and its measure of a peer's difference."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import Tensor

import boxops
from bench.case import Operation
from boxops import reference

ORACLE_STEPS = 200  # the oracle takes a Python step for each kept box
PAIRS_AT_ONCE = 200_000


def identical(ours: Tensor | tuple[Tensor, ...], expected: Any) -> bool:
    if isinstance(ours, Tensor):
        return ours.dtype == expected.dtype and torch.equal(ours.cpu(), expected)
    return all(identical(*pair) for pair in zip(ours, expected, strict=True))


def _is_greedy(boxes: Tensor, kept: Tensor, threshold: float, some: Tensor, near: Tensor) -> bool:
    """Whether each of `some` is kept just when no better box of `near` overlaps it too much.

    With `boxes` best first, and the kept ones in `near`, only greedy NMS satisfies this. The plane
    is halved until few pairs are left, since boxes that do not touch suppress nothing.
    """
    own, others = boxes[some], boxes[near]
    touches = (others[:, :2] <= own[:, 2:].amax(0)) & (others[:, 2:] >= own[:, :2].amin(0))
    near = near[touches.all(1) & (near < some.max())]
    if len(some) * len(near) > PAIRS_AT_ONCE and len(some) > 1:
        axis = int((own.amax(0) - own.amin(0)).argmax())
        halves = some[own[:, axis].argsort()].chunk(2)
        return all(_is_greedy(boxes, kept, threshold, half, near) for half in halves)
    suppresses = (reference.box_iou(own, boxes[near]) > threshold) & (near < some[:, None])
    return torch.equal(suppresses.any(1), ~kept[some])


def is_nms(result: Tensor, boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> bool:
    """Verifies a result for finite inputs exactly, without the oracle's quadratic time."""
    order = scores.argsort(descending=True, stable=True)
    kept = torch.isin(order, result)
    if not identical(result, order[kept]):
        return False
    boxes, labels = boxes[order], labels[order]
    if not boxes.is_floating_point():
        boxes = boxes.double()
    groups = labels.argsort().split(labels.unique(return_counts=True)[1].tolist())
    return all(_is_greedy(boxes, kept, threshold, group, group[kept[group]]) for group in groups)


def _nms_is_right(result: Tensor, boxes: Tensor, scores: Tensor, threshold: float) -> bool:
    if len(result) <= ORACLE_STEPS:
        return identical(result, reference.nms(boxes, scores, threshold))
    return is_nms(result, boxes, scores, torch.zeros(len(boxes)), threshold)


def _batched_nms_is_right(result: Tensor, *arguments: Any) -> bool:
    if len(result) <= ORACLE_STEPS:
        return identical(result, reference.batched_nms(*arguments))
    return is_nms(result, *arguments)


def _box_iou_is_right(result: Tensor, boxes1: Tensor, boxes2: Tensor) -> bool:
    rows = max(1, PAIRS_AT_ONCE // len(boxes2))
    expected = (reference.box_iou(some, boxes2) for some in boxes1.split(rows))
    return identical(result.split(rows), expected)


def _multiclass_is_right(
    result: Any,
    boxes: Tensor,
    scores: Tensor,
    least: float,
    threshold: float,
    most: int,
    multi_label: bool,
) -> bool:
    """Once the best few candidates fill the output, the rest cannot change it."""
    candidates = (scores.float() >= least).sum((1, 2))
    limit = 500
    while True:
        expected = reference.multiclass_nms(
            boxes, scores, least, threshold, most, multi_label, max_candidates=limit
        )
        if ((expected.counts == most) | (candidates <= limit)).all():
            return identical(result, expected)
        limit *= 2


def _unshared(ours: Iterable[Hashable], theirs: Iterable[Hashable]) -> float:
    first, second = Counter(ours), Counter(theirs)
    return 1 - (first & second).total() / max(first.total(), second.total(), 1)


def _kept_difference(ours: Tensor, theirs: Any) -> float:
    return _unshared(ours.tolist(), theirs.tolist())


def _iou_difference(ours: Tensor, theirs: Any) -> float:
    """Among the pairs that overlap, as most pairs are 0 for everybody."""
    differing = ~((ours - torch.as_tensor(theirs)).abs_() <= 1e-3)
    return int(differing.count_nonzero()) / max(1, int(ours.count_nonzero()))


def _detections_difference(ours: Any, theirs: Any) -> float:
    _, scores, labels, _, _ = ours
    image, rank = torch.where(labels >= 0)
    columns = image, labels[image, rank], scores[image, rank].float()
    return _unshared(zip(*(column.tolist() for column in columns), strict=True), theirs)


NMS = Operation(boxops.nms, _nms_is_right, _kept_difference)
BATCHED_NMS = Operation(boxops.batched_nms, _batched_nms_is_right, _kept_difference)
BOX_IOU = Operation(boxops.box_iou, _box_iou_is_right, _iou_difference)
MULTICLASS_NMS = Operation(boxops.multiclass_nms, _multiclass_is_right, _detections_difference)
