"""The peers of `box_iou`."""

from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor

from bench.case import Peer, Prepared
from bench.peers.nms import as_array


def _eager(boxes1: Tensor, boxes2: Tensor) -> Prepared:
    import torchvision

    return Prepared(partial(torchvision.ops.box_iou, boxes1, boxes2))


@lru_cache(maxsize=1)
def _compiled_for(*layout: object) -> Callable[..., Tensor]:
    """Starts afresh for each layout: past a few recompilations torch would run it eagerly."""
    import torchvision

    torch.compiler.reset()
    return torch.compile(torchvision.ops.box_iou, dynamic=False)


def _compiled(boxes1: Tensor, boxes2: Tensor) -> Prepared:
    call = partial(_compiled_for(boxes1.shape, boxes2.shape, boxes1.dtype), boxes1, boxes2)
    call()
    return Prepared(call)


def _powerboxes(name: str, boxes1: Tensor, boxes2: Tensor) -> Prepared:
    import powerboxes

    arrays = as_array(boxes1), as_array(boxes2)
    return Prepared(partial(getattr(powerboxes, name), *arrays), lambda distance: 1 - distance)


def _fill(boxes1: Tensor, boxes2: Tensor) -> Prepared:
    return Prepared(partial(boxes1.new_empty(len(boxes1), len(boxes2)).fill_, 1.0))


UNCOMPILED = [
    Peer("torchvision", "torchvision", _eager),
    Peer("powerboxes", "powerboxes", partial(_powerboxes, "iou_distance")),
    Peer("powerboxes parallel", "powerboxes", partial(_powerboxes, "parallel_iou_distance")),
]
COMPILED = Peer("compiled torchvision", "compiled", _compiled)
FILL = Peer("fill", None, _fill)  # only writes an output of the same size
