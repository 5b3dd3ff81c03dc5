"""`box_iou`, its gradient and `nms` on rotated boxes, with IoU and ProbIoU."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import torch

from bench import operations, scenes
from bench.case import FASTEST, Arguments, Case, Settings, Target
from bench.peers import rotated as peers
from bench.suites.nms import arguments


def _pairs(count: int, settings: Settings) -> list[Arguments]:
    return [scenes.turned(scenes.scene(2 * count)).boxes.to(settings.device).chunk(2)]


def _halves(images: list[scenes.Scene], settings: Settings) -> list[Arguments]:
    """Every other box of an image against the rest: powerboxes can panic on equal boxes."""
    boxes = (image.boxes.to(settings.device) for image in images)
    return [(some[::2].clone(), some[1::2].clone()) for some in boxes]


def _predictions(count: int, settings: Settings) -> list[Arguments]:
    """Boxes that want a gradient, each near its truth."""
    truths = scenes.turned(scenes.scene(count)).boxes
    ranges = torch.cat((0.5 * truths[:, 2:4].repeat(1, 2), torch.full((count, 1), 30.0)), 1)
    errors = torch.rand(count, 5, generator=torch.Generator().manual_seed(0)) - 0.5
    boxes = truths + errors * ranges
    return [(boxes.to(settings.device).requires_grad_(), truths.to(settings.device))]


def cases(settings: Settings) -> Iterator[Case]:
    count, images = settings.size(1_000), scenes.rotated_scenes(settings)
    source = "aerial" if settings.captures is None else scenes.ROTATED_CAPTURE
    name = f"{source} ({fmean(len(one.boxes) for one in images):,.0f})"
    on_cpu = [] if settings.gpu_rows else [Target(FASTEST, 10)]
    for metric, label, matrix_peers, nms_peers, gpu_peer in (
        ("iou", "rotated", peers.BOX_IOU, peers.NMS, "torchvision"),
        ("probiou", "probiou", peers.PROBIOU, peers.PROBIOU_NMS, "ultralytics"),
    ):
        options = {"fmt": "cxcywhr", "metric": metric}
        for size, inputs in (
            (f"{count:,} x {count:,}", partial(_pairs, count, settings)),
            (f"{name}, half against half", partial(_halves, images, settings)),
        ):
            yield Case(
                f"box_iou {label} {size}",
                operations.box_iou_with(**options),
                inputs,
                matrix_peers,
                on_cpu or [Target(gpu_peer, 3)],
            )
        yield Case(
            f"nms {label} {name}",
            operations.nms_with(**options),
            partial(arguments, "nms", images, 0.5, settings),
            nms_peers,
            on_cpu,
        )
        for pairs in map(settings.size, (200, 20_000)):
            yield Case(
                f"box_iou {label} and backward, {pairs:,} pairs",
                operations.aligned_step(**options),
                partial(_predictions, pairs, settings),
                peers.PROBIOU_STEP if metric == "probiou" else [],
            )
