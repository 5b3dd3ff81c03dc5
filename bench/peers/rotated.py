"""The peers of `box_iou` and `nms` on `cxcywhr` boxes.

torchvision has no rotated NMS, and OpenCV no pairwise IoU.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from bench.case import Peer, Prepared
from bench.operations import with_gradient


def _clockwise(boxes: Tensor) -> np.ndarray:
    return boxes.double().numpy() * [1, 1, 1, 1, -1]


def _torchvision_iou(boxes1: Tensor, boxes2: Tensor) -> Prepared:
    import torchvision

    return Prepared(partial(torchvision.ops.box_iou, boxes1, boxes2, fmt="cxcywhr"))


def _powerboxes_iou(name: str, boxes1: Tensor, boxes2: Tensor) -> Prepared:
    import powerboxes

    arrays = _clockwise(boxes1), _clockwise(boxes2)
    return Prepared(partial(getattr(powerboxes, name), *arrays), lambda distance: 1 - distance)


def _powerboxes_nms(name: str, boxes: Tensor, scores: Tensor, threshold: float) -> Prepared:
    import powerboxes

    arrays = _clockwise(boxes), scores.double().numpy()
    return Prepared(partial(getattr(powerboxes, name), *arrays, threshold, 0.0))


def _opencv_nms(boxes: Tensor, scores: Tensor, threshold: float) -> Prepared:
    import cv2

    rectangles = [((x, y), (w, h), angle) for x, y, w, h, angle in _clockwise(boxes).tolist()]
    call = partial(cv2.dnn.NMSBoxesRotated, rectangles, scores.tolist(), 0.0, threshold)
    return Prepared(call, np.asarray)


def _clockwise_radians(boxes: Tensor) -> Tensor:
    return torch.cat((boxes[:, :4], -boxes[:, 4:].deg2rad()), 1).detach()


def _ultralytics_matrix(boxes1: Tensor, boxes2: Tensor) -> Prepared:
    from ultralytics.utils.metrics import batch_probiou

    return Prepared(partial(batch_probiou, _clockwise_radians(boxes1), _clockwise_radians(boxes2)))


def _ultralytics_nms(boxes: Tensor, scores: Tensor, threshold: float) -> Prepared:
    """It also lets a suppressed box suppress, so its answer differs."""
    from ultralytics.utils.metrics import batch_probiou
    from ultralytics.utils.nms import TorchNMS

    inputs = _clockwise_radians(boxes), scores, threshold
    return Prepared(partial(TorchNMS.fast_nms, *inputs, iou_func=batch_probiou))


def _ultralytics_step(boxes: Tensor, truths: Tensor) -> Prepared:
    from ultralytics.utils.metrics import probiou

    inputs = _clockwise_radians(boxes).requires_grad_(), _clockwise_radians(truths)
    return Prepared(
        partial(with_gradient, probiou, *inputs),
        lambda result: (result[0].flatten(), _clockwise_radians(result[1])),
    )


PROBIOU = [Peer("ultralytics", "ultralytics", _ultralytics_matrix)]
PROBIOU_NMS = [Peer("ultralytics", "ultralytics", _ultralytics_nms)]
PROBIOU_STEP = [Peer("ultralytics", "ultralytics", _ultralytics_step)]
BOX_IOU = [
    Peer("torchvision", "torchvision", _torchvision_iou),
    Peer("powerboxes", "powerboxes", partial(_powerboxes_iou, "rotated_iou_distance")),
    Peer(
        "powerboxes parallel",
        "powerboxes",
        partial(_powerboxes_iou, "parallel_rotated_iou_distance"),
    ),
]
NMS = [
    Peer("OpenCV", "opencv", _opencv_nms),
    Peer("powerboxes", "powerboxes", partial(_powerboxes_nms, "rotated_nms")),
    Peer("powerboxes rtree", "powerboxes", partial(_powerboxes_nms, "rtree_rotated_nms")),
]
