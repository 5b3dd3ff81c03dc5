"""The functions under test, each with its exact check and its measure of a peer's difference."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import boxops
from bench.case import Operation
from boxops import reference

ORACLE_STEPS = 200  # the oracle takes a Python step for each kept box
PAIRS_AT_ONCE = 200_000
METRICS = {"giou": "generalized_box_iou", "diou": "distance_box_iou", "ciou": "complete_box_iou"}


def identical(ours: Any, expected: Any) -> bool:
    if isinstance(ours, np.ndarray):
        return identical(torch.from_numpy(ours), torch.as_tensor(expected))
    if isinstance(ours, Tensor):
        return ours.dtype == expected.dtype and torch.equal(ours.cpu(), expected.cpu())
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


def _is_close(ours: Tensor, expected: Tensor) -> bool:
    """For results that pass through exp, atan, sin or cos, or whose sums have another order."""
    share = max(1e-4, torch.finfo(ours.dtype).eps)
    return ours.shape == expected.shape and torch.allclose(ours.to(expected), expected, share, 1e-6)


def _soft_nms_is_right(
    result: Any, boxes: Tensor, scores: Tensor, threshold: float, sigma: float, least: float
) -> bool:
    """Replays the gaussian decay in the result's order, as roundings may swap near ties."""
    rows = max(1, PAIRS_AT_ONCE // len(boxes))
    for taken, lowered in zip(*(part.split(rows) for part in result), strict=True):
        factors = torch.exp(-(reference.box_iou(boxes[taken], boxes) ** 2) / sigma)
        steps = torch.cat([scores[None], factors.scatter(1, taken[:, None], 0)]).cumprod(0)
        own, best = steps.gather(1, taken[:, None])[:, 0], steps[:-1].amax(1)
        if not (_is_close(lowered, own) and _is_close(lowered, best) and (lowered > least).all()):
            return False
        scores = steps[-1]
    return bool(scores.max() <= least * (1 + 1e-4))


def with_gradient(loss: Callable[..., Tensor], boxes: Tensor, truths: Tensor) -> tuple[Tensor, ...]:
    """A training step's share: the losses, and the gradient of their sum."""
    losses = loss(boxes, truths)
    return losses, *torch.autograd.grad(losses.sum(), boxes)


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
    most = max(first.total(), second.total())
    return (most - (first & second).total()) / max(most, 1)


def _kept_difference(ours: Tensor, theirs: Any) -> float:
    return _unshared(ours.tolist(), theirs.tolist())


def _iou_difference(ours: Tensor, theirs: Any) -> float:
    """Among the pairs that overlap, as most pairs are 0 for everybody."""
    differing = ~((ours - torch.as_tensor(theirs)).detach().abs_() <= 1e-3)
    return int(differing.count_nonzero()) / max(1, int(ours.count_nonzero()))


def _detections_difference(ours: Any, theirs: Any) -> float:
    _, scores, labels, _, _ = ours
    image, rank = torch.where(labels >= 0)
    columns = image, labels[image, rank], scores[image, rank].float()
    return _unshared(zip(*(column.tolist() for column in columns), strict=True), theirs)


def _matches_difference(ours: Any, theirs: Tensor) -> float:
    """Among the anchors that are not background, as most are for everybody."""
    return int((ours[0] != theirs).sum()) / max(1, int((ours[0] != -1).sum()))


def box_iou_with(**options: Any) -> Operation:
    def is_right(result: Tensor, boxes1: Tensor, boxes2: Tensor) -> bool:
        rows = max(1, PAIRS_AT_ONCE // len(boxes2))
        expected = (reference.box_iou(some, boxes2, **options) for some in boxes1.split(rows))
        return len(result) == len(boxes1) and all(map(_is_close, result.split(rows), expected))

    return Operation(partial(boxops.box_iou, **options), is_right, _iou_difference)


def nms_with(**options: Any) -> Operation:
    return Operation(
        partial(boxops.nms, **options),
        lambda result, *arguments: identical(result, reference.nms(*arguments, **options)),
        _kept_difference,
    )


def loss_step(name: str, metric: str) -> Operation:
    return _step(getattr(boxops, name), partial(reference.box_iou_loss, metric=metric))


def aligned_step(**options: Any) -> Operation:
    return _step(*(partial(one.box_iou, aligned=True, **options) for one in (boxops, reference)))


def _step(function: Callable[..., Tensor], textbook: Callable[..., Tensor]) -> Operation:
    oracle = partial(with_gradient, textbook)
    return Operation(
        function,
        lambda result, *boxes: all(map(_is_close, result, oracle(*boxes))),
        lambda ours, theirs: max(map(_iou_difference, ours, theirs)),
        lambda loss: partial(with_gradient, loss),
    )


NMS = Operation(boxops.nms, _nms_is_right, _kept_difference)
BATCHED_NMS = Operation(boxops.batched_nms, _batched_nms_is_right, _kept_difference)
BOX_IOU = Operation(boxops.box_iou, _box_iou_is_right, _iou_difference)
OVERLAPS = {"box_iou": BOX_IOU} | {
    name: replace(box_iou_with(metric=metric), call=getattr(boxops, name))
    for metric, name in METRICS.items()
}
MULTICLASS_NMS = Operation(boxops.multiclass_nms, _multiclass_is_right, _detections_difference)
SOFT_NMS = Operation(
    boxops.soft_nms, _soft_nms_is_right, lambda ours, theirs: _kept_difference(ours[0], theirs)
)
MATCH_ANCHORS = Operation(
    boxops.match_anchors,
    lambda result, *arguments: identical(result, reference.match_anchors(*arguments)),
    _matches_difference,
)
