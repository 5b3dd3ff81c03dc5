"""Pairing detections with truths."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from boxops.overlap import box_iou

_METHODS = ("best_truth", "best_detection", "greedy", "optimal")
_BLOCK_ENTRIES = 1 << 20


def match_boxes(
    detections: Tensor,
    truths: Tensor,
    method: str = "optimal",
    iou_threshold: float = 0.0,
    scores: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Pairs of a detection and a truth that overlap. The work is done on the CPU.

    Args:
        detections: xyxy `[N, 4]`.
        truths: xyxy `[M, 4]`.
        method: `"best_truth"`: each detection takes its best truth, which may repeat.
            `"best_detection"`: each truth takes its best detection, which may repeat.
            `"greedy"`: by falling score, each detection takes the best truth still free.
            `"optimal"`: one to one, with the largest total IoU. It needs SciPy.
        iou_threshold: a pair needs at least this IoU, and more than 0.
        scores: `[N]`, for `"greedy"`. In `"optimal"` they rank identical detections.

    Returns:
        int64 `[K, 2]` of (detection, truth), sorted; and each pair's IoU, `[K]`.
    """
    _check(detections, truths, method, iou_threshold, scores)
    device = detections.device
    detections, truths = detections.detach().cpu(), truths.detach().cpu()
    ranking = torch.arange(len(detections))
    if scores is not None:
        ranking = torch.argsort(-scores.detach().cpu().double(), stable=True)  # NaN comes last

    if len(detections) == 0 or len(truths) == 0:
        rows, columns, ious = ranking[:0], ranking[:0], box_iou(detections, truths).flatten()
    elif method == "best_truth":
        rows, columns, ious = _best(_blocks(detections, truths, iou_threshold))
    elif method == "best_detection":
        columns, rows, ious = _best(_blocks(truths, detections, iou_threshold))
    else:
        ranked = detections[ranking]
        blocks = _blocks(ranked, truths, iou_threshold)
        if method == "greedy":
            columns, ious = _greedy(blocks, len(truths))
        else:
            columns, ious = _optimal(blocks, ranked)
        rows = ranking

    found = torch.nonzero(ious).flatten()
    found = found[torch.argsort(rows[found], stable=True)]
    return torch.stack((rows[found], columns[found]), 1).to(device), ious[found].to(device)


def _check(
    detections: Tensor, truths: Tensor, method: str, iou_threshold: float, scores: Tensor | None
) -> None:
    for name, boxes in (("detections", detections), ("truths", truths)):
        if not isinstance(boxes, Tensor):
            raise TypeError(f"{name} must be a tensor, got {type(boxes).__name__}")
        if boxes.dim() != 2 or boxes.size(1) != 4:
            raise ValueError(f"{name} must have shape [N, 4], got {list(boxes.shape)}")
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, got {method!r}")
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], got {iou_threshold}")
    if scores is None and method != "greedy":
        return
    got = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
    if got != [len(detections)]:
        raise ValueError(f"scores must be a tensor of shape [{len(detections)}], got {got}")


def _blocks(boxes: Tensor, others: Tensor, iou_threshold: float) -> Iterator[Tensor]:
    """The IoU matrix, some rows at a time, with 0 for each pair that is not allowed."""
    for part in boxes.split(max(1, _BLOCK_ENTRIES // len(others))):
        ious = box_iou(part, others)
        yield ious.where(ious >= iou_threshold, 0)


def _best(blocks: Iterable[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    ious, columns = map(torch.cat, zip(*(block.max(1) for block in blocks), strict=True))
    return torch.arange(len(ious)), columns, ious


def _greedy(blocks: Iterable[Tensor], width: int) -> tuple[Tensor, Tensor]:
    free = torch.ones(width)
    columns, ious = [], []
    for block in blocks:
        for row in block:
            iou, column = (value.item() for value in (row * free).max(0))
            if iou > 0:
                free[column] = 0
            columns.append(column)
            ious.append(iou)
    return torch.tensor(columns), torch.tensor(ious, dtype=block.dtype)


def _optimal(blocks: Iterable[Tensor], ranked: Tensor) -> tuple[Tensor, Tensor]:
    try:
        from boxops._assignment import assign
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"method 'optimal' needs {error.name}: run `pip install 'boxops[eval]'`",
            name=error.name,
        ) from error
    columns, ious = assign((block.numpy() for block in blocks), ranked.double().numpy())
    return torch.from_numpy(columns), torch.from_numpy(ious)
