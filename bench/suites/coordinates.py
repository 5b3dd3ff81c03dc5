"""For the sweep: areas, formats, regression and anchors, which are plain PyTorch."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import boxops
from bench.case import Arguments, Case, Operation, Peer, Settings
from bench.peers import coordinates as peers
from bench.scenes import scene, turned
from boxops_numpy._formats import ROTATED_FORMATS

WEIGHTS = (10.0, 10.0, 5.0, 5.0)
SIZES, RATIOS = (32.0, 40.0, 50.0), (0.5, 1.0, 2.0)


def _difference(ours: Tensor, theirs: Any) -> float:
    """The share of numbers that are further apart than the roundings of our type explain."""
    theirs = torch.as_tensor(theirs, device=ours.device)
    if ours.shape != theirs.shape:
        return 1
    tolerance = max(1e-4, torch.finfo(ours.dtype).eps) if ours.is_floating_point() else 0
    near = torch.isclose(ours.double(), theirs.double(), tolerance, 1e-3, equal_nan=True)
    return 1 - float(near.double().mean())


def _checked_in_float64(function: Callable[..., Tensor]) -> Operation:
    def is_right(result: Tensor, first: Tensor, *rest: Any) -> bool:
        return _difference(result, function(first.double(), *rest)) == 0

    return Operation(function, is_right, _difference)


def _grid_is_right(
    result: Tensor, grid: tuple[int, int], stride: int, sizes: Any, ratios: Any, dtype: torch.dtype
) -> bool:
    axes = *(torch.arange(0.0, cells * stride, stride) for cells in grid), ratios, sizes
    y, x, ratio, size = torch.cartesian_prod(*map(torch.as_tensor, axes)).T
    across, down = (size / ratio.sqrt() / 2).round(), (size * ratio.sqrt() / 2).round()
    expected = torch.stack([x - across, y - down, x + across, y + down], 1)
    return torch.equal(result, expected.to(dtype))


def _boxes(count: int) -> Arguments:
    return (scene(count).boxes,)


def _masks(count: int) -> Arguments:
    """Squares on 160 x 160 pixels, one for each hundred of `count`."""
    starts = torch.arange(max(1, count // 100))[:, None] % 120
    inside = (torch.arange(160) >= starts) & (torch.arange(160) < starts + 40)
    return (inside[:, :, None] & inside[:, None, :],)


def _to_convert(in_fmt: str, out_fmt: str, count: int) -> Arguments:
    if in_fmt in ROTATED_FORMATS:
        return boxops.box_convert(turned(scene(count)).boxes, "cxcywhr", in_fmt), in_fmt, out_fmt
    return boxops.box_convert(scene(count).boxes, "xyxy", in_fmt), in_fmt, out_fmt


def _to_encode(count: int) -> Arguments:
    anchors = scene(count).boxes
    anchors -= (anchors[:, :2] // 512 * 512).repeat(1, 2)  # where float32 is fine enough to check
    errors = torch.rand(count, 4, generator=torch.Generator().manual_seed(0)) - 0.5
    return anchors + 0.5 * errors * (anchors[:, 2:] - anchors[:, :2]).repeat(1, 2), anchors, WEIGHTS


def _to_decode(count: int) -> Arguments:
    boxes, anchors, weights = _to_encode(count)
    return boxops.encode_boxes(boxes, anchors, weights), anchors, weights


def _grid(count: int) -> Arguments:
    side = max(1, round(math.sqrt(count / (len(SIZES) * len(RATIOS)))))
    return (side, side), 8, SIZES, RATIOS, torch.float32


_CONVERT = _checked_in_float64(boxops.box_convert)
_CONVERSIONS = {
    ("xyxy", "cxcywh"): peers.CONVERT,
    ("cxcywh", "xyxy"): peers.CONVERT,
    ("xyxy", "xywh"): peers.CONVERT,
    ("cxcywhr", "xyxyxyxy"): peers.TO_CORNERS,
    ("cxcywhr", "xywhr"): peers.ROTATED_CONVERT,
    ("xyxyxyxy", "cxcywhr"): peers.ROTATED_CONVERT,
}
_ROWS: dict[str, tuple[Operation, Callable[[int], Arguments], Sequence[Peer]]] = {
    "box_area": (_checked_in_float64(boxops.box_area), _boxes, peers.AREA),
    **{
        f"box_convert {' to '.join(formats)}": (_CONVERT, partial(_to_convert, *formats), others)
        for formats, others in _CONVERSIONS.items()
    },
    "clip_boxes_to_image": (
        _checked_in_float64(boxops.clip_boxes_to_image),
        lambda count: (*_boxes(count), (200, 300)),
        peers.CLIP,
    ),
    "remove_small_boxes": (
        _checked_in_float64(boxops.remove_small_boxes),
        lambda count: (*_boxes(count), 32.0),
        peers.REMOVE_SMALL,
    ),
    "masks_to_boxes": (_checked_in_float64(boxops.masks_to_boxes), _masks, peers.MASKS_TO_BOXES),
    "encode_boxes": (_checked_in_float64(boxops.encode_boxes), _to_encode, peers.ENCODE),
    "decode_boxes": (_checked_in_float64(boxops.decode_boxes), _to_decode, peers.DECODE),
    "anchor_grid": (
        Operation(boxops.anchor_grid, _grid_is_right, _difference),
        _grid,
        peers.ANCHOR_GRID,
    ),
}
NAMES = tuple(_ROWS)


def case(name: str, count: int, settings: Settings) -> Case:
    """One of `NAMES` on about `count` float32 boxes, on the CPU."""
    operation, make, others = _ROWS[name]
    return Case(f"{name} {count:,}", operation, lambda: [make(count)], others)
