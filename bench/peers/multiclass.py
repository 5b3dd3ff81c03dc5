"""The peers of `multiclass_nms`. An answer is a list of (image, label, score)."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench.case import Peer, Prepared
from bench.peers.runtimes import openvino_nms

Answer = list[tuple[int, int, float]]

MAX_CANDIDATES = 30_000  # the usual cap of YOLO code, which only saves the peers time


def _answer(images: Any) -> Answer:
    """From the labels and the scores of each image."""
    return [
        (image, int(label), score)
        for image, (labels, scores) in enumerate(images)
        for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
    ]


def _openvino(
    boxes: Tensor, scores: Tensor, least: float, threshold: float, most: int, multi_label: bool
) -> Prepared:
    """It cannot pick each box's best class, nor cap a whole image: neither is charged to it."""
    if not multi_label:
        best, labels = scores.max(2, keepdim=True)
        scores = torch.zeros_like(scores).scatter_(2, labels, best)
    prepared = openvino_nms(boxes, scores.transpose(1, 2), most, threshold, least)

    def read(result: Any) -> Answer:
        rows = torch.tensor(prepared.read(result)).long()
        images = (rows[rows[:, 0] == image][:most].T for image in range(len(boxes)))
        return _answer((label, scores[image, box, label]) for image, label, box in images)

    return Prepared(prepared.call, read)


def _ultralytics(
    boxes: Tensor, scores: Tensor, least: float, threshold: float, most: int, multi_label: bool
) -> Prepared:
    import torchvision  # ultralytics uses its faster kernel only once it is imported
    from ultralytics.utils.nms import non_max_suppression

    centred = torchvision.ops.box_convert(boxes.float(), "xyxy", "cxcywh")
    head = torch.cat([centred, scores.float()], 2).transpose(1, 2).contiguous()
    options: dict[str, Any] = {
        "multi_label": multi_label,
        "max_det": most,
        "max_time_img": torch.inf,
    }
    return Prepared(
        partial(non_max_suppression, head, least, threshold, **options),
        lambda images: _answer((rows[:, 5], rows[:, 4]) for rows in images),
    )


def _torchvision_loop(
    boxes: Tensor, scores: Tensor, least: float, threshold: float, most: int, multi_label: bool
) -> Prepared:
    from torchvision.ops import batched_nms

    def one_image(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if multi_label:
            index, labels = torch.where(scores > least)
            scores = scores[index, labels]
        else:
            scores, labels = scores.max(1)
            (index,) = torch.where(scores > least)
            scores, labels = scores[index], labels[index]
        if len(index) > MAX_CANDIDATES:
            scores, best = scores.topk(MAX_CANDIDATES)
            index, labels = index[best], labels[best]
        boxes = boxes[index]
        kept = batched_nms(boxes, scores, labels, threshold)[:most]
        return labels[kept], scores[kept], boxes[kept]

    images = list(zip(boxes.float().contiguous(), scores.float().contiguous(), strict=True))
    return Prepared(
        lambda: [one_image(*image) for image in images],
        lambda results: _answer(result[:2] for result in results),
    )


PEERS = [
    Peer("torchvision", "torchvision", _torchvision_loop),
    Peer("OpenVINO", "openvino", _openvino),
    Peer("ultralytics", "ultralytics", _ultralytics),
]
