"""The peers of `box_area`, `box_convert`, box regression and `anchor_grid`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench.case import Peer, Prepared
from bench.peers.nms import as_array

# What ultralytics calls xywh starts with the centre.
ULTRALYTICS_FORMATS = {"xyxy": "xyxy", "xywh": "ltwh", "cxcywh": "xywh"}


def _in_place(boxes: Tensor) -> Any:
    """The caller's own memory as an array, if NumPy has its type."""
    return boxes if boxes.dtype == torch.bfloat16 else boxes.numpy()


def _torchvision(name: str, *arguments: Any) -> Prepared:
    import torchvision

    return Prepared(partial(getattr(torchvision.ops, name), *arguments))


def _powerboxes(name: str, boxes: Tensor, *formats: str) -> Prepared:
    import powerboxes

    function = getattr(powerboxes, name)
    if boxes.is_contiguous() and boxes.dtype not in (torch.float16, torch.bfloat16):
        return Prepared(partial(function, boxes.numpy(), *formats))
    # It takes nothing else, and here the copy is as much work as the call.
    return Prepared(lambda: function(as_array(boxes), *formats))


def _ultralytics(given: Callable[[Tensor], Any], boxes: Tensor, *formats: str) -> Prepared:
    from ultralytics.utils import ops

    name = "2".join(ULTRALYTICS_FORMATS[fmt] for fmt in formats)
    return Prepared(partial(getattr(ops, name), given(boxes)))


def _ultralytics_corners(boxes: Tensor, *formats: str) -> Prepared:
    """It takes clockwise radians, and lists the corners backwards from our third."""
    from ultralytics.utils import ops

    theirs = torch.cat([boxes[:, :4], -boxes[:, 4:].deg2rad()], 1)
    return Prepared(
        partial(ops.xywhr2xyxyxyxy, theirs), lambda corners: corners[:, [2, 1, 0, 3]].flatten(1)
    )


def _box_coder(method: str, first: Tensor, anchors: Tensor, weights: Any) -> Prepared:
    from torchvision.models.detection._utils import BoxCoder

    return Prepared(partial(getattr(BoxCoder(weights), method), first, anchors))


def _anchor_generator(
    grid: tuple[int, int], stride: int, sizes: Any, ratios: Any, dtype: torch.dtype
) -> Prepared:
    from torchvision.models.detection.anchor_utils import AnchorGenerator
    from torchvision.models.detection.image_list import ImageList

    pixels = grid[0] * stride, grid[1] * stride
    image = ImageList(torch.empty(0, *pixels), [pixels])
    generator = AnchorGenerator((sizes,), (ratios,))
    return Prepared(partial(generator, image, [torch.empty(grid, dtype=dtype)]), torch.cat)


def _in_torchvision(prepare: Callable[..., Prepared], *arguments: str) -> Peer:
    return Peer("torchvision", "torchvision", partial(prepare, *arguments))


AREA = [
    _in_torchvision(_torchvision, "box_area"),
    Peer("powerboxes", "powerboxes", partial(_powerboxes, "boxes_areas")),
]
ROTATED_CONVERT = [_in_torchvision(_torchvision, "box_convert")]
TO_CORNERS = [*ROTATED_CONVERT, Peer("ultralytics", "ultralytics", _ultralytics_corners)]
CONVERT = [
    *ROTATED_CONVERT,
    Peer("powerboxes", "powerboxes", partial(_powerboxes, "box_convert")),
    Peer("ultralytics", "ultralytics", partial(_ultralytics, Tensor.detach)),
    Peer("ultralytics on NumPy", "ultralytics", partial(_ultralytics, _in_place)),
]
CLIP = [_in_torchvision(_torchvision, "clip_boxes_to_image")]
REMOVE_SMALL = [_in_torchvision(_torchvision, "remove_small_boxes")]
MASKS_TO_BOXES = [_in_torchvision(_torchvision, "masks_to_boxes")]
ENCODE = [_in_torchvision(_box_coder, "encode_single")]
DECODE = [_in_torchvision(_box_coder, "decode_single")]
ANCHOR_GRID = [_in_torchvision(_anchor_generator)]
