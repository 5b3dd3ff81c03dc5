"""The peers of `box_iou`."""

from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor

from bench.case import Peer, Prepared
from bench.peers.nms import as_array


def _eager(name: str, boxes1: Tensor, boxes2: Tensor) -> Prepared:
    import torchvision

    return Prepared(partial(getattr(torchvision.ops, name), boxes1, boxes2))


@lru_cache(maxsize=1)
def _compiled_for(name: str, *layout: object) -> Callable[..., Tensor]:
    """Starts afresh for each layout: past a few recompilations torch would run it eagerly."""
    import torchvision

    torch.compiler.reset()
    return torch.compile(getattr(torchvision.ops, name), dynamic=False)


def _compiled(name: str, boxes1: Tensor, boxes2: Tensor) -> Prepared:
    call = partial(_compiled_for(name, boxes1.shape, boxes2.shape, boxes1.dtype), boxes1, boxes2)
    call()
    return Prepared(call)


def _powerboxes(name: str, boxes1: Tensor, boxes2: Tensor) -> Prepared:
    import powerboxes

    arrays = as_array(boxes1), as_array(boxes2)
    return Prepared(partial(getattr(powerboxes, name), *arrays), lambda distance: 1 - distance)


def _fill(boxes1: Tensor, boxes2: Tensor) -> Prepared:
    return Prepared(partial(boxes1.new_empty(len(boxes1), len(boxes2)).fill_, 1.0))


def eager(name: str) -> Peer:
    return Peer("torchvision", "torchvision", partial(_eager, name))


def compiled(name: str) -> Peer:
    return Peer("compiled torchvision", "compiled", partial(_compiled, name))


UNCOMPILED = [
    eager("box_iou"),
    Peer("powerboxes", "powerboxes", partial(_powerboxes, "iou_distance")),
    Peer("powerboxes parallel", "powerboxes", partial(_powerboxes, "parallel_iou_distance")),
]
COMPILED = compiled("box_iou")
FILL = Peer("fill", None, _fill)  # only writes an output of the same size
