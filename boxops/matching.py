"""Pairing detections with truths."""

from typing import Any

import torch
from torch import Tensor

from boxops._autograd import is_transformed
from boxops._checks import check_boxes, check_tensor
from boxops_numpy import _core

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
    if torch.jit.is_tracing():
        raise RuntimeError("match_boxes cannot be traced: call it outside the model")
    if not is_transformed():
        return _match(detections, truths, method, iou_threshold, scores)
    # torch.func wraps tensors in ones without memory, and no gradient passes through here.
    detections, truths = map(_unwrapped, (detections, truths))
    with torch._C._DisableFuncTorch():
        return _match(detections, truths, method, iou_threshold, _unwrapped(scores))


def _unwrapped(value: Any) -> Any:
    return torch.func.debug_unwrap(value) if isinstance(value, Tensor) else value


def _match(
    detections: Tensor, truths: Tensor, method: str, iou_threshold: float, scores: Tensor | None
) -> tuple[Tensor, Tensor]:
    _check(detections, truths, method, iou_threshold, scores)
    # The types that `box_iou` computes in, and returns.
    first, second = detections.dtype, truths.dtype
    if torch.float64 in (first, second):
        match, dtype, result = _core.match_doubles, torch.float64, torch.float64
    elif first.is_floating_point and second.is_floating_point:
        match, dtype, result = _core.match_floats, torch.float32, torch.float32
    else:
        match, dtype, result = _core.match_integers, torch.float64, torch.float32
    wide_scores = scores is not None and scores.dtype != torch.float32
    if scores is not None:
        scores = _packed(scores, torch.float64 if wide_scores else torch.float32)
    boxes, truths = _packed(detections, dtype), _packed(truths, dtype)
    if method == "optimal":
        pairs, ious = _optimal(boxes, truths, scores, iou_threshold, result)
    else:

        def allocate(count: int) -> tuple[Tensor, Tensor]:
            indices = boxes.new_empty(count, 2, dtype=torch.int64)
            return indices, boxes.new_empty(count, dtype=result)

        sides = boxes, boxes.shape[0], truths, truths.shape[0]
        pairs, ious = match(*sides, scores, wide_scores, method, iou_threshold, allocate)
    if detections.is_cpu:
        return pairs, ious
    return pairs.to(detections.device), ious.to(detections.device)


def _packed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """With the numbers one after another at its address."""
    ready = tensor.is_cpu and tensor.dtype == dtype and not tensor.is_neg()
    return (tensor if ready else tensor.to("cpu", dtype).resolve_neg()).contiguous()


def _optimal(
    boxes: Tensor, truths: Tensor, scores: Tensor | None, iou_threshold: float, result: torch.dtype
) -> tuple[Tensor, Tensor]:
    try:
        import numpy as np

        from boxops_numpy._assignment import assign
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"method 'optimal' needs {error.name}: run `pip install 'boxops[eval]'`",
            name=error.name,
        ) from error
    sides = boxes.numpy(force=True), truths.numpy(force=True)
    ranks = None if scores is None else scores.numpy(force=True)
    *pairs, ious = assign(*sides, ranks, iou_threshold, result == torch.float32)
    return torch.from_numpy(np.column_stack(pairs)), torch.from_numpy(ious).to(result)


def _check(
    detections: Tensor, truths: Tensor, method: str, iou_threshold: float, scores: Tensor | None
) -> None:
    for name, boxes in (("detections", detections), ("truths", truths)):
        check_tensor(name, boxes)
        if boxes.ndim != 2 or boxes.shape[1] != 4:
            raise ValueError(f"{name} must have shape [N, 4], got {list(boxes.shape)}")
        check_boxes(name, boxes, 4)
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, got {method!r}")
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], got {iou_threshold}")
    if scores is None and method != "greedy":
        return
    got = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
    if got != [detections.shape[0]]:
        raise ValueError(f"scores must be a tensor of shape [{len(detections)}], got {got}")
