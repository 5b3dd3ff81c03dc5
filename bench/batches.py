"""Inputs for training a YOLO: predictions on a grid of anchors, and each image's truths."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

import boxops
from bench import scenes
from bench.case import Settings

STRIDES = (8, 16, 32)
CLASSES = 80


class Batch(NamedTuple):
    """The tensors that `match_task_aligned` takes."""

    scores: Tensor
    boxes: Tensor
    points: Tensor
    truths: Tensor
    labels: Tensor


def grid(side: int) -> tuple[Tensor, Tensor]:
    """The anchors of a square image: their points `[A, 2]` and their strides `[A, 1]`."""
    cells = [torch.arange(stride / 2, side, stride) for stride in STRIDES]
    levels = [torch.cartesian_prod(centres, centres).flip(1) for centres in cells]
    sizes = torch.tensor([len(level) for level in levels])
    return torch.cat(levels), torch.tensor(STRIDES).float().repeat_interleave(sizes)[:, None]


def side_of(anchors: int) -> int:
    return round(math.sqrt(anchors / sum(stride**-2 for stride in STRIDES)))


def _padded(labels: Tensor, generator: torch.Generator) -> Tensor:
    """The first image keeps all its truths, and each other one a random number of them."""
    images, most = labels.shape
    counts = torch.randint(1, most + 1, (images, 1), generator=generator)
    counts[0] = most
    return labels.where(torch.arange(most) < counts, -1)


def captured(boxes: Tensor, scores: Tensor, most: int) -> Batch:
    """A real head's output. Its truths are its own best detections, each moved a little."""
    generator = torch.Generator().manual_seed(0)
    side = side_of(boxes.shape[1])
    found = boxops.multiclass_nms(boxes, scores, -1.0, 0.5, most)
    sizes = (found.boxes[..., 2:] - found.boxes[..., :2]).tile(2)
    truths = found.boxes + 0.05 * sizes * torch.randn(sizes.shape, generator=generator)
    labels = _padded(found.labels, generator)
    return Batch(scores, boxes, grid(side)[0], truths.clamp(0, side), labels)


def generated(images: int, side: int, most: int) -> Batch:
    """Truths from a hundredth to two thirds of the image across. An anchor predicts one of those
    that are closest for their size, and the closer it is, the better.
    """
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(images, *shape, generator=generator)

    points = grid(side)[0]
    sizes = side * (0.015 * 30 ** uniform(most, 1) * 2 ** (uniform(most, 2) - 0.5))
    centres = sizes / 2 + uniform(most, 2) * (side - sizes)
    truths = torch.cat((centres - sizes / 2, centres + sizes / 2), -1)
    labels = (CLASSES * uniform(most) ** 3).long()

    distance, own = (torch.cdist(points, centres) / sizes.mean(-1)[:, None]).min(-1, keepdim=True)
    image = torch.arange(images)[:, None]
    errors = (uniform(len(points), 4) - 0.5) * (0.2 + 0.5 * distance.clamp(max=1))
    boxes = truths[image, own[..., 0]] + errors * sizes[image, own[..., 0]].tile(2)
    scores = 1e-3 * uniform(len(points), CLASSES)
    scores.scatter_(2, labels[image[..., None], own], uniform(len(points), 1) * 0.01**distance)
    return Batch(scores, boxes, points, truths, _padded(labels, generator))


def turned(batch: Batch) -> Batch:
    """In `cxcywhr`. The angle drifts across the image, so boxes that are close nearly agree."""

    def turn(boxes: Tensor) -> Tensor:
        boxes = boxops.box_convert(boxes, "xyxy", "cxcywh")
        return torch.cat((boxes, boxes[..., :2].mean(-1, keepdim=True)), -1)

    return batch._replace(boxes=turn(batch.boxes), truths=turn(batch.truths))


def batch(most: int, settings: Settings) -> Batch:
    """Eight images of 640 x 640 pixels, with up to `most` truths each."""
    images = settings.images(8)
    if settings.captures is None:
        made = generated(images, 160 if settings.quick else 640, most)
    else:
        boxes, scores = scenes.head("dense_yolox", settings)
        made = captured(boxes[:images], scores[:images], most)
    return Batch(*(tensor.to(settings.device) for tensor in made))
