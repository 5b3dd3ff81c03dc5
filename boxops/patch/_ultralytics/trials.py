"""Runs each replacement beside the original on a small scene. Raises if they differ."""

import inspect
from typing import Any

import torch
from torch import Tensor

from boxops.formats import box_convert
from boxops.patch._routing import Route

_CLASSES = 3


class _Scene:
    """Random numbers that are the same each time, and leave torch's own generator alone."""

    def __init__(self) -> None:
        self._generator = torch.Generator().manual_seed(0)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float32).uniform_(
            low, high, generator=self._generator
        )

    def boxes(self, *shape: int) -> Tensor:
        """Centres, sizes and angles in radians, crowded on 64 x 64 pixels."""
        ranges = (8, 56), (8, 56), (6, 40), (6, 40), (-0.7, 2.3)
        return torch.stack([self.uniform(*limits, *shape) for limits in ranges], -1)


def _results(route: Route, **arguments: Any) -> tuple[Any, Any]:
    """Ours, then theirs, which may write into its arguments."""
    given = route.defaults | arguments
    names = inspect.signature(route.replacement).parameters
    ours = route.replacement(**{name: given[name] for name in names if name in given})
    return ours, route.original(**arguments)


def _expect_close(ours: Any, theirs: Any, tolerance: float) -> None:
    try:
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
    except (AssertionError, TypeError):
        raise ValueError("its results differ") from None


def try_nms(route: Route) -> None:
    scene = _Scene()
    # Three classes and two extra columns.
    head = torch.cat((scene.boxes(2, 60)[..., :4], scene.uniform(0, 1, 2, 60, 5)), 2).mT
    variants: list[dict[str, Any]] = [
        {"nc": 0, "conf_thres": 0.8},
        {"multi_label": True, "max_det": 20},
        {"agnostic": True, "max_nms": 30},
        {"classes": [2, 0], "max_wh": 3},  # a shift so small that classes meet
        {"classes": [1, 2], "multi_label": True},
    ]
    if "return_idxs" in route.defaults:
        variants.append({"return_idxs": True})
    for options in variants:
        options = {"nc": _CLASSES, "conf_thres": 0.5, "iou_thres": 0.31, **options}
        _expect_close(*_results(route, prediction=head.clone(), **options), tolerance=0)


def try_probiou(route: Route) -> None:
    scene = _Scene()
    _expect_close(*_results(route, obb1=scene.boxes(20), obb2=scene.boxes(30)), tolerance=1e-3)


def try_assigner(route: Route, kind: type, fmt: str) -> None:
    scene = _Scene()
    centres = torch.arange(2, 64, 4, dtype=torch.float32)
    points, truths = torch.cartesian_prod(centres, centres), scene.boxes(2, 6)
    truths[0, 0] = truths.new_tensor([10, 10, 16, 8, 0])  # has anchors on its edges
    # Each anchor predicts a box around itself, so it overlaps every truth that it lies in.
    boxes = scene.boxes(2, len(points))
    boxes[..., :2] = points + scene.uniform(-1, 1, *boxes.shape[:2], 2)
    boxes[..., 2:4] = scene.uniform(20, 30, *boxes.shape[:2], 2)
    if fmt == "xyxy":
        boxes, truths = (box_convert(one[..., :4], "cxcywh", "xyxy") for one in (boxes, truths))
    present = torch.ones(2, 6, 1, dtype=torch.float32)
    present[1, 4:] = truths[1, 4:] = 0
    arguments = {
        "pd_scores": scene.uniform(0.1, 1, 2, len(points), _CLASSES),
        "pd_bboxes": boxes,
        "anc_points": points,
        "gt_labels": scene.uniform(0, _CLASSES, 2, 6, 1).floor(),
        "gt_bboxes": truths,
        "mask_gt": present,
    }
    variants: list[dict[str, Any]] = [
        {"topk": 10, "alpha": 0.5, "beta": 6.0},
        {"topk": 7, "topk2": 1, "alpha": 1.0, "beta": 2.0, "stride": [4, 12, 32]},
    ]
    accepted = inspect.signature(kind).parameters
    for options in variants:
        known = {name: value for name, value in options.items() if name in accepted}
        assigner = kind(num_classes=_CLASSES, **known)
        _expect_close(*_results(route, self=assigner, **arguments), tolerance=1e-3)
