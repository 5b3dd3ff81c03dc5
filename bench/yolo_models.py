"""Calls into ultralytics, on inputs of a chosen size. The models have random weights."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from ultralytics.cfg import get_cfg
from ultralytics.models.yolo.detect import DetectionPredictor
from ultralytics.nn.tasks import DetectionModel, OBBModel, PoseModel, SegmentationModel

from bench.case import Call
from boxops import box_convert

_MODELS = {"obb": OBBModel, "seg": SegmentationModel, "pose": PoseModel}


def build(name: str) -> Any:
    """Such as "yolo11n" or "yolo26n-obb"."""
    torch.manual_seed(0)
    model = _MODELS.get(name.partition("-")[2], DetectionModel)(f"{name}.yaml", verbose=False)
    model.args = get_cfg()
    return model


def as_prediction(boxes: Tensor, scores: Tensor) -> Tensor:
    """`[B, 4 + C, N]` from xyxy boxes `[B, N, 4]` and scores `[B, N, C]`."""
    return torch.cat([box_convert(boxes, "xyxy", "cxcywh"), scores], 2).mT.contiguous()


def postprocessing(prediction: Tensor) -> Call:
    """What `model.predict` times as "postprocess": NMS, rescaling and making the results."""
    count, classes = len(prediction), prediction.shape[1] - 4
    predictor: Any = DetectionPredictor(overrides={"conf": 0.25, "save": False})
    predictor.model = SimpleNamespace(names={label: str(label) for label in range(classes)})
    predictor.batch = [["image.jpg"] * count]
    photos = [np.zeros((720, 1280, 3), np.uint8)] * count
    return partial(predictor.postprocess, prediction, torch.empty(count, 3, 640, 640), photos)


def labelled_batch(model: Any, images: int, size: int, truths: int) -> dict[str, Tensor]:
    generator, count = torch.Generator().manual_seed(0), images * truths
    uniform = partial(torch.rand, generator=generator)
    columns = [0.1 + 0.8 * uniform(count, 2), (16 + 110 * uniform(count, 2) ** 2) / size]
    if isinstance(model, OBBModel):
        columns.append(1.5 * uniform(count, 1))
    return {
        "img": uniform(images, 3, size, size),
        "batch_idx": torch.arange(images).repeat_interleave(truths).float(),
        "cls": (uniform(count, 1) * model.model[-1].nc).floor(),
        "bboxes": torch.cat(columns, 1),
    }


def loss_step(model: Any, images: int, size: int, truths: int) -> Call:
    """The loss and its gradient, from the head's output on. The call returns both."""
    batch = labelled_batch(model, images, size, truths)
    with torch.no_grad():
        outputs = model.train()(batch["img"][:1])
    leaves: list[Tensor] = []

    def for_each_image(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: for_each_image(value) for name, value in part.items()}
        if isinstance(part, list):
            return list(map(for_each_image, part))
        leaves.append(torch.cat([part] * images).requires_grad_())
        return leaves[-1]

    outputs, criterion = for_each_image(outputs), model.init_criterion()

    def step() -> tuple[Tensor, list[Tensor]]:
        losses = criterion(outputs, batch)[0]
        gradients = torch.autograd.grad(losses.sum(), leaves, allow_unused=True)
        return losses.detach(), [one for one in gradients if one is not None]

    return step
