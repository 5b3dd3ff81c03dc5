"""`match_queries`, alone and within the loss of DETR and RT-DETR."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor

import boxops
from bench import peers
from bench.case import Arguments, Case, Operation, Settings, Target
from bench.peers import detr
from bench.suites.yolo import loss_case
from boxops import reference

# Decoder layers, images, queries, and each image's truths.
SHAPES = [(6, 16, 300, 10), (6, 8, 300, 60), (6, 4, 900, 100), (1, 8, 300, 280)]
CLASSES = 80


def head(shape: tuple[int, ...], settings: Settings) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The tensors of `match_queries`, in a model that is half trained: a third of the queries are
    near a truth and lean to its label, and the rest lie anywhere."""
    layers, images, queries, count = (
        shape[0],
        settings.images(shape[1]),
        *map(settings.size, shape[2:]),
    )
    random = torch.Generator().manual_seed(queries + count)
    rand, randn = (partial(draw, generator=random) for draw in (torch.rand, torch.randn))

    def scattered(*size: int) -> Tensor:
        return torch.cat((0.1 + 0.8 * rand(*size, 2), 0.03 + 0.4 * rand(*size, 2) ** 2), -1)

    truths = scattered(images, count)
    labels = ((CLASSES - 1) * rand(images, count) ** 3).long()
    boxes, logits = scattered(layers, images, queries), randn(layers, images, queries, CLASSES) - 4
    near = torch.arange(0, queries, 3)
    sought = (count * rand(len(near))).long()
    errors = 0.15 * randn(layers, images, len(near), 4) * truths[:, sought, 2:].repeat(1, 1, 2)
    boxes[:, :, near] = (truths[:, sought] + errors).abs()
    logits[:, torch.arange(images)[:, None], near, labels[:, sought]] += 3
    device = settings.device
    return logits.to(device), boxes.to(device), truths.to(device), labels.to(device)


def name_of(shape: tuple[int, ...], settings: Settings) -> str:
    problems = shape[0] * settings.images(shape[1])
    return f"{problems} x {settings.size(shape[2])} x {settings.size(shape[3])}"


def _difference(ours: Tensor, theirs: Tensor) -> float:
    return (ours.cpu() != theirs).double().mean().item()


def _is_right(result: Tensor, logits: Tensor, boxes: Tensor, *others: Tensor) -> bool:
    """In the last layer. Costs that differ by a rounding may swap a few pairs."""
    return _difference(result[-1], reference.match_queries(logits[-1], boxes[-1], *others)) < 0.01


def _arguments(shape: tuple[int, ...], class_cost: str, settings: Settings) -> list[Arguments]:
    return [(*head(shape, settings), 2.0, 5.0, 2.0, class_cost)]


def matcher_cases(settings: Settings) -> Iterator[Case]:
    for class_cost, shape in product(("focal", "softmax"), SHAPES):
        ratio = 5 if shape == SHAPES[-1] and not settings.gpu_rows else 10
        yield Case(
            f"match_queries {class_cost} {name_of(shape, settings)}",
            Operation(boxops.match_queries, _is_right, _difference),
            partial(_arguments, shape, class_cost, settings),
            [detr.IMAGE_BY_IMAGE],
            [Target(detr.IMAGE_BY_IMAGE.name, ratio)],
        )


def _both_steps(model: str, shape: tuple[int, ...], settings: Settings) -> list[Arguments]:
    tensors = head(shape, settings)
    return [tuple(detr.loss_step(model, *tensors, with_boxops) for with_boxops in (True, False))]


def loss_cases(settings: Settings) -> Iterator[Case]:
    """transformers' loss and its gradients with our matcher, against the same with its own."""
    if settings.device.type != "cpu" or not peers.is_installed("transformers"):
        return
    for model, shape in product(detr.MODELS, SHAPES[:3]):
        name = f"{model}'s loss and backward, {name_of(shape, settings)}"
        yield loss_case(name, partial(_both_steps, model, shape, settings), "transformers")
