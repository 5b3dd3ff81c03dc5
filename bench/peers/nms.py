"""The peers of `nms`, `batched_nms` and `soft_nms`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bench.case import Peer, Prepared
from bench.peers.runtimes import onnxruntime_nms, openvino_nms
from boxops import box_convert

Prepare = Callable[..., Prepared]


def widened(tensor: Tensor) -> Tensor:
    """In a type that every peer takes: float64 if it is that already, and else float32."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def as_array(tensor: Tensor) -> np.ndarray:
    return widened(tensor).contiguous().numpy()


def shifted_apart(boxes: Tensor, labels: Tensor) -> Tensor:
    """The class-offset trick: boxes moved so that no two classes touch."""
    boxes = widened(boxes)
    return boxes + labels[:, None] * (boxes.max() - boxes.min() + 1)


def _with_offsets(prepare: Prepare) -> Prepare:
    return lambda boxes, scores, labels, threshold: prepare(
        shifted_apart(boxes, labels), scores, threshold
    )


def _one_class(prepare: Prepare) -> Prepare:
    return lambda boxes, scores, threshold: prepare(
        boxes, scores, torch.zeros(len(boxes), dtype=torch.int64), threshold
    )


def _above_zero(prepare: Prepare) -> Prepare:
    """For a peer that also suppresses at the threshold itself, and so would keep one box at 0."""
    return lambda *arguments: prepare(*arguments[:-1], max(arguments[-1], 1e-12))


def _torchvision(name: str, boxes: Tensor, scores: Tensor, *rest: object) -> Prepared:
    import torchvision

    return Prepared(partial(getattr(torchvision.ops, name), widened(boxes), widened(scores), *rest))


def _by_class(
    runtime: Prepare, boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float
) -> Prepared:
    """A row of scores for each class that occurs, with 0 for the boxes of the other classes."""
    _, classes, counts = labels.unique(return_inverse=True, return_counts=True)
    rows = torch.zeros(len(counts), len(boxes)).scatter_(0, classes[None], scores.float()[None])
    prepared = runtime(boxes[None], rows[None], int(counts.max()), threshold, 0.0)
    return Prepared(prepared.call, lambda result: prepared.read(result)[:, 2])


def _opencv(name: str, boxes: Tensor, scores: Tensor, *rest: Tensor | float) -> Prepared:
    import cv2

    boxes = boxes.double()
    rectangles = torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)
    labels = [value.int().numpy() for value in rest if isinstance(value, Tensor)]
    arrays = rectangles.tolist(), as_array(scores.float()), *labels  # a list converts faster
    return Prepared(partial(getattr(cv2.dnn, name), *arrays, 0.0, rest[-1]), np.asarray)


@_above_zero
def _lsnms(boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> Prepared:
    import lsnms

    corners = as_array(boxes)
    corners = corners - min(corners.min(), 0)  # it refuses negative coordinates
    arrays = corners, as_array(scores)
    return Prepared(partial(lsnms.nms, *arrays, threshold, 0.0, labels.numpy()))


def _powerboxes(name: str, boxes: Tensor, scores: Tensor, threshold: float) -> Prepared:
    import powerboxes

    arrays = as_array(boxes), as_array(scores.double())
    return Prepared(partial(getattr(powerboxes, name), *arrays, threshold, 0.0))


def _opencv_soft(
    boxes: Tensor, scores: Tensor, threshold: float, sigma: float, least: float
) -> Prepared:
    import cv2

    # It takes only whole numbers, so these are sixteenths of a pixel.
    rectangles = box_convert((16 * boxes).round().int(), "xyxy", "xywh").tolist()
    call = partial(cv2.dnn.softNMSBoxes, rectangles, scores.tolist(), least, threshold, 0, sigma)
    return Prepared(call, lambda result: np.asarray(result[1]))


def _openvino_soft(
    boxes: Tensor, scores: Tensor, threshold: float, sigma: float, least: float
) -> Prepared:
    """Its exponent is `-iou² / (2 sigma)`, and an IoU threshold of 1 leaves only the decay."""
    prepared = openvino_nms(boxes[None], scores[None, None], len(boxes), 1.0, least, sigma / 2)
    return Prepared(prepared.call, lambda result: prepared.read(result)[:, 2])


_openvino = _above_zero(partial(_by_class, openvino_nms))
_onnxruntime = partial(_by_class, onnxruntime_nms)
_rtree = partial(_powerboxes, "rtree_nms")

# Those that stay far from quadratic time on a million boxes.
SUBQUADRATIC = ("lsnms", "powerboxes rtree")
NMS = [
    Peer("torchvision", "torchvision", partial(_torchvision, "nms")),
    Peer("OpenVINO", "openvino", _one_class(_openvino)),
    Peer("ONNX Runtime", "onnxruntime", _one_class(_onnxruntime)),
    Peer("OpenCV", "opencv", partial(_opencv, "NMSBoxes")),
    Peer("powerboxes", "powerboxes", partial(_powerboxes, "nms")),
    Peer("lsnms", "lsnms", _one_class(_lsnms)),
    Peer("powerboxes rtree", "powerboxes", _rtree),
]
BATCHED_NMS = [
    Peer("torchvision", "torchvision", partial(_torchvision, "batched_nms")),
    Peer("OpenVINO", "openvino", _openvino),
    Peer("OpenVINO offsets", "openvino", _with_offsets(_one_class(_openvino))),
    Peer("ONNX Runtime", "onnxruntime", _onnxruntime),
    Peer("OpenCV", "opencv", partial(_opencv, "NMSBoxesBatched")),
    Peer("powerboxes", "powerboxes", _with_offsets(partial(_powerboxes, "nms"))),
    Peer("lsnms", "lsnms", _lsnms),
    Peer("powerboxes rtree", "powerboxes", _with_offsets(_rtree)),
]
SOFT_NMS = [Peer("OpenCV", "opencv", _opencv_soft), Peer("OpenVINO", "openvino", _openvino_soft)]
