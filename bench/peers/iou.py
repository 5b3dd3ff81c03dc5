"""The peers of `box_iou`."""

from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor

from bench.case import Peer, Prepared
from bench.peers.nms import as_array

# Its DIoU and CIoU are no peers: they skip the boxes that are apart, and give 0 for them.
_POWERBOXES = {
    "box_iou": ["iou_distance", "parallel_iou_distance"],
    "generalized_box_iou": ["giou_distance", "parallel_giou_distance"],
}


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


def compiled(name: str) -> Peer:
    return Peer("compiled torchvision", "compiled", partial(_compiled, name))


def uncompiled(name: str) -> list[Peer]:
    """The peers of torchvision's function `name`, but for its compiled form."""
    return [Peer("torchvision", "torchvision", partial(_eager, name))] + [
        Peer(
            "powerboxes parallel" if "parallel" in theirs else "powerboxes",
            "powerboxes",
            partial(_powerboxes, theirs),
        )
        for theirs in _POWERBOXES.get(name, ())
    ]


COMPILED = compiled("box_iou")
FILL = Peer("fill", None, _fill)  # only writes an output of the same size
