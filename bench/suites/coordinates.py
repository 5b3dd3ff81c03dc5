"""What is worked out box by box: areas, formats, regression, anchors, and `unpad`."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

import boxops
from bench.case import FASTEST, Arguments, Case, Operation, Peer, Settings, Target
from bench.peers import coordinates as peers
from bench.scenes import scene, turned

COUNTS = (10, 1_000, 10_000, 100_000, 1_000_000)
WEIGHTS = (10.0, 10.0, 5.0, 5.0)
SIZES, RATIOS = (32.0, 40.0, 50.0), (0.5, 1.0, 2.0)
SLOTS = 300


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
        return _difference(result, function(first.double(), *rest)) <= 1e-4

    return Operation(function, is_right, _difference)


def _grid_is_right(
    result: Tensor, grid: tuple[int, int], stride: int, sizes: Any, ratios: Any, dtype: torch.dtype
) -> bool:
    axes = *(torch.arange(0.0, cells * stride, stride) for cells in grid), ratios, sizes
    y, x, ratio, size = torch.cartesian_prod(*map(torch.as_tensor, axes)).T
    across, down = (size / ratio.sqrt() / 2).round(), (size * ratio.sqrt() / 2).round()
    expected = torch.stack([x - across, y - down, x + across, y + down], 1)
    return torch.equal(result, expected.to(dtype))


def _unpad_is_right(result: list[dict[str, Tensor]], detections: boxops.Detections) -> bool:
    pairs = zip(result, peers.masked(detections), strict=True)
    return all(torch.equal(ours[name], theirs[name]) for ours, theirs in pairs for name in theirs)


def _boxes(count: int) -> Arguments:
    return (scene(count).boxes,)


def _to_convert(in_fmt: str, out_fmt: str, count: int) -> Arguments:
    if in_fmt in boxops.formats.ROTATED_FORMATS:
        return boxops.box_convert(turned(scene(count)).boxes, "cxcywhr", in_fmt), in_fmt, out_fmt
    return boxops.box_convert(scene(count).boxes, "xyxy", in_fmt), in_fmt, out_fmt


def _to_encode(count: int) -> Arguments:
    anchors = scene(count).boxes
    errors = torch.rand(count, 4, generator=torch.Generator().manual_seed(0)) - 0.5
    return anchors + 0.5 * errors * (anchors[:, 2:] - anchors[:, :2]).repeat(1, 2), anchors, WEIGHTS


def _to_decode(count: int) -> Arguments:
    boxes, anchors, weights = _to_encode(count)
    return boxops.encode_boxes(boxes, anchors, weights), anchors, weights


def _grid(count: int) -> Arguments:
    side = max(1, round(math.sqrt(count / (len(SIZES) * len(RATIOS)))))
    return (side, side), 8, SIZES, RATIOS, torch.float32


def _detections(count: int) -> Arguments:
    """A batch with about `count` slots."""
    boxes, scores, _ = scene(max(count, SLOTS) // SLOTS * SLOTS)
    found = boxops.multiclass_nms(boxes.view(-1, SLOTS, 4), scores.view(-1, SLOTS, 1), 0.25, 0.5)
    return (found,)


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
    "encode_boxes": (_checked_in_float64(boxops.encode_boxes), _to_encode, peers.ENCODE),
    "decode_boxes": (_checked_in_float64(boxops.decode_boxes), _to_decode, peers.DECODE),
    "anchor_grid": (
        Operation(boxops.anchor_grid, _grid_is_right, _difference),
        _grid,
        peers.ANCHOR_GRID,
    ),
    "unpad": (Operation(boxops.unpad, _unpad_is_right, _difference), _detections, [peers.MASKS]),
}
NAMES = tuple(_ROWS)


def case(name: str, count: int, settings: Settings) -> Case:
    """One of `NAMES` on about `count` float32 boxes, on the CPU."""
    operation, make, others = _ROWS[name]
    count = settings.size(count)
    target = Target(peers.MASKS.name if name == "unpad" else FASTEST, 2)
    return Case(f"{name} {count:,}", operation, lambda: [make(count)], others, [target])


def cases(settings: Settings) -> Iterator[Case]:
    return (case(name, count, settings) for name, count in product(NAMES, COUNTS))
