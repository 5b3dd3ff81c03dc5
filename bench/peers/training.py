"""The peers of the losses and of `match_anchors`."""

from functools import partial
from typing import Any

from torch import Tensor

from bench.case import Peer, Prepared
from bench.operations import with_gradient


def _loss(name: str, boxes: Tensor, truths: Tensor) -> Prepared:
    import torchvision

    return Prepared(partial(with_gradient, getattr(torchvision.ops, name), boxes, truths))


def _matcher(truths: Tensor, anchors: Tensor, *options: Any) -> Prepared:
    from torchvision.models.detection._utils import Matcher
    from torchvision.ops import box_iou

    matcher = Matcher(*options)
    return Prepared(lambda: matcher(box_iou(truths, anchors)))


def loss(name: str) -> Peer:
    return Peer("torchvision", "torchvision", partial(_loss, name))


MATCHER = Peer("torchvision", "torchvision", _matcher)
