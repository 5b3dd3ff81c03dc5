"""Pairing detections with truths."""

from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from boxops import _evaluation
from boxops._checks import check_tensor

_METHODS = ("best_truth", "best_detection", "greedy", "optimal")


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
    if method == "optimal":
        _require_scipy()
    # The types that `box_iou` computes in, and returns.
    first, second = detections.dtype, truths.dtype
    if torch.float64 in (first, second):
        match, dtype, result = _evaluation.match_doubles, torch.float64, torch.float64
    elif first.is_floating_point and second.is_floating_point:
        match, dtype, result = _evaluation.match_floats, torch.float32, torch.float32
    else:
        match, dtype, result = _evaluation.match_integers, torch.float64, torch.float32
    wide_scores = scores is not None and scores.dtype != torch.float32
    if scores is not None:
        scores = _packed(scores, torch.float64 if wide_scores else torch.float32)
    boxes = _packed(detections, dtype)
    pairs, ious = match(
        boxes,
        boxes.shape[0],
        _packed(truths, dtype),
        truths.shape[0],
        scores,
        wide_scores,
        method,
        iou_threshold,
        lambda k: (boxes.new_empty(k, 2, dtype=torch.int64), boxes.new_empty(k, dtype=result)),
    )
    if detections.is_cpu:
        return pairs, ious
    return pairs.to(detections.device), ious.to(detections.device)


def _packed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    ready = tensor.is_cpu and tensor.dtype == dtype
    return (tensor if ready else tensor.to("cpu", dtype)).contiguous()


@cache
def _require_scipy() -> None:
    """Only ties need it, but whether a call works must not depend on its boxes."""
    if not find_spec("scipy"):
        message = "method 'optimal' needs scipy: run `pip install 'boxops[eval]'`"
        raise ModuleNotFoundError(message, name="scipy")


def _check(
    detections: Tensor, truths: Tensor, method: str, iou_threshold: float, scores: Tensor | None
) -> None:
    for name, boxes in (("detections", detections), ("truths", truths)):
        check_tensor(name, boxes)
        if boxes.ndim != 2 or boxes.shape[1] != 4:
            raise ValueError(f"{name} must have shape [N, 4], got {list(boxes.shape)}")
        if boxes.dtype.is_complex or boxes.dtype == torch.bool:
            raise ValueError(f"{name} must have an integer or floating dtype, got {boxes.dtype}")
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, got {method!r}")
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], got {iou_threshold}")
    if scores is None and method != "greedy":
        return
    got = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
    if got != [detections.shape[0]]:
        raise ValueError(f"scores must be a tensor of shape [{len(detections)}], got {got}")
