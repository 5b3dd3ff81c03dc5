"""`multiclass_nms` on a detector's whole output."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch

from bench import operations, scenes
from bench.case import FASTEST, Arguments, Case, Settings, Target
from bench.peers.multiclass import PEERS

# Score threshold, IoU threshold, max_output and multi_label.
MODES = {"0.25": (0.25, 0.45, 300, False), "0.001 multi_label": (0.001, 0.7, 300, True)}


def batches(
    name: str, batch: int | None, mode: str, transposed: bool, settings: Settings
) -> list[Arguments]:
    """The head's images in batches of `batch` (None: all in one), repeated if they are too few."""
    boxes, scores = (tensor.to(settings.device) for tensor in scenes.head(name, settings))
    images = settings.images(max(len(boxes), batch or 0))
    order = torch.arange(images, device=settings.device) % len(boxes)
    boxes, scores = boxes[order], scores[order]
    if transposed:
        view = torch.cat([boxes, scores], 2).transpose(1, 2).contiguous().transpose(1, 2)
        boxes, scores = view[..., :4], view[..., 4:]
    pairs = zip(boxes.split(batch or images), scores.split(batch or images), strict=True)
    return [(*pair, *MODES[mode]) for pair in pairs]


def cases(settings: Settings) -> Iterator[Case]:
    sizes: list[int | None] = [32] if settings.gpu_rows else [1, None]
    for name, mode, batch, transposed in product(
        scenes.head_names(settings), MODES, sizes, (False, True)
    ):
        size = f"batch {batch}" if batch else "whole"
        yield Case(
            f"multiclass_nms {name} {mode}, {size}{', transposed' * transposed}",
            operations.MULTICLASS_NMS,
            partial(batches, name, batch, mode, transposed, settings),
            PEERS,
            [Target("torchvision", 10) if settings.gpu_rows else Target(FASTEST, 3)],
            launch_limit=4,
        )
