"""Pairing detections with truths."""

from collections.abc import Iterator
from itertools import chain

import torch
from torch import Tensor

from boxops._checks import check_tensor
from boxops.overlap import box_iou

_METHODS = ("best_truth", "best_detection", "greedy", "optimal")
_BLOCK_ENTRIES = 1 << 20

# Each row's column and IoU, which is 0 if it has none. These are lists because small tensors, kept
# between the blocks, would stop the C library from reusing the blocks' memory.
Choices = tuple[list[int], list[float]]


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

    mirrored = method == "best_detection"
    seekers, others = (truths, detections) if mirrored else (detections[ranking], truths)
    blocks = _blocks(seekers, others, iou_threshold)
    if len(seekers) == 0 or len(others) == 0:
        choices: Choices = [], []
    elif method == "optimal":
        choices = _optimal(blocks, seekers)
    else:
        choices = _greedy(blocks, len(others)) if method == "greedy" else _best(blocks)

    ious = torch.tensor(choices[1], dtype=box_iou(detections[:0], truths[:0]).dtype)
    found = torch.nonzero(ious).flatten()
    chosen = torch.tensor(choices[0], dtype=torch.int64)[found]
    pairs = torch.stack((chosen, found) if mirrored else (ranking[found], chosen), 1)
    order = torch.argsort(pairs[:, 0], stable=True)
    return pairs[order].to(device), ious[found[order]].to(device)


def _check(
    detections: Tensor, truths: Tensor, method: str, iou_threshold: float, scores: Tensor | None
) -> None:
    for name, boxes in (("detections", detections), ("truths", truths)):
        check_tensor(name, boxes)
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


def _best(blocks: Iterator[Tensor]) -> Choices:
    columns, ious = [], []
    for block in blocks:
        best = block.max(1)
        columns += best.indices.tolist()
        ious += best.values.tolist()
    return columns, ious


def _greedy(blocks: Iterator[Tensor], width: int) -> Choices:
    free = torch.ones(width)
    columns, ious = [], []
    for row in chain.from_iterable(blocks):
        best = (row * free).max(0)
        columns.append(int(best.indices))
        ious.append(float(best.values))
        if ious[-1] > 0:
            free[columns[-1]] = 0
    return columns, ious


def _optimal(blocks: Iterator[Tensor], ranked: Tensor) -> Choices:
    try:
        from boxops._assignment import assign
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"method 'optimal' needs {error.name}: run `pip install 'boxops[eval]'`",
            name=error.name,
        ) from error
    columns, ious = assign((block.numpy() for block in blocks), ranked.double().numpy())
    return columns.tolist(), ious.tolist()
