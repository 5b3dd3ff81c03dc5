"""The peers of `box_iou` and `nms` on `cxcywhr` boxes.

torchvision has no rotated NMS, and OpenCV no pairwise IoU.
"""

from functools import partial

import numpy as np
from torch import Tensor

from bench.case import Peer, Prepared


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
