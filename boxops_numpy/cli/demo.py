"""`boxops demo`: NMS on a built-in scene. It is the one command that imports torch."""

import argparse
import timeit
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from boxops import reference
from boxops._info import build_info

_COLUMNS, _ROWS, _BOXES_PER_OBJECT = 8, 5, 50
_IOU_THRESHOLD = 0.5
_SHOWN = 5


def _scene() -> tuple[Tensor, Tensor]:
    """Objects on a grid, each found many times. The better a box fits, the higher its score."""
    random = torch.Generator().manual_seed(0)
    corners = 20 + 100.0 * torch.cartesian_prod(torch.arange(_COLUMNS), torch.arange(_ROWS))
    sizes = 50 + 40 * torch.rand(corners.shape, generator=random)
    objects = torch.cat((corners, corners + sizes), 1).repeat(_BOXES_PER_OBJECT, 1)
    errors = 2 * torch.randn(objects.shape, generator=random)
    return objects + errors, torch.exp(-errors.norm(dim=1) / 8)


def _microseconds(call: Callable[[], object], repeat: int) -> float:
    return 1e6 * min(timeit.repeat(call, number=1, repeat=repeat))


def run(arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    boxes, scores = _scene()
    inputs = (boxes, scores, _IOU_THRESHOLD)
    kept = torch.ops.boxops.nms(*inputs)
    same = torch.equal(kept, reference.nms(*inputs))
    ours = _microseconds(lambda: torch.ops.boxops.nms(*inputs), 200)
    theirs = _microseconds(lambda: reference.nms(*inputs), 10)
    simd_target = build_info()["simd_target"]
    data = {
        "boxes": len(boxes),
        "iou_threshold": _IOU_THRESHOLD,
        "kept": kept.tolist(),
        "equals_reference": same,
        "microseconds": ours,
        "reference_microseconds": theirs,
        "simd_target": simd_target,
    }
    lines = [
        f"A detector found {_COLUMNS * _ROWS} objects as {len(boxes):,} boxes. "
        f"NMS at IoU {_IOU_THRESHOLD} kept {len(kept)}, the best first:",
        "",
        "  index  score      x1     y1     x2     y2",
        *(
            f"  {index:5}  {scores[index]:.3f} " + "".join(f"{x:7.1f}" for x in boxes[index])
            for index in kept[:_SHOWN].tolist()
        ),
        f"  and {len(kept) - _SHOWN} more",
        "",
        f"torch.ops.boxops.nms  {ours:8,.0f} us  (SIMD target: {simd_target})",
        f"plain PyTorch         {theirs:8,.0f} us  ({theirs / ours:.0f}x the time, "
        f"{'the same' if same else 'DIFFERENT'} boxes)",
    ]
    return data, "\n".join(lines)
