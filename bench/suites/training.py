"""What training calls: the IoU variants, their losses, and `match_anchors`."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch

from bench import operations
from bench.case import Arguments, Case, Settings, Target
from bench.peers import iou, training
from bench.scenes import scene
from bench.suites.iou import pairs

# Thresholds and allow_low_quality_matches, as torchvision's detectors set them.
MATCHERS = {"": (0.5, 0.4, False), ", low quality": (0.5, 0.4, True)}


def _target(on_cpu: float, settings: Settings) -> Target:
    return Target("torchvision", 3 if settings.gpu_rows else on_cpu)


def metric_cases(settings: Settings) -> Iterator[Case]:
    count = settings.size(1_000)
    for metric, name in operations.METRICS.items():
        peers, targets = iou.uncompiled(name), [_target(10, settings)]
        if not settings.gpu_rows:
            peers.append(iou.compiled(name))
            targets.append(Target(iou.COMPILED.name, 3))
        yield Case(
            f"box_iou {metric} {count:,} x {count:,}",
            operations.OVERLAPS[name],
            partial(pairs, count, count, settings),
            peers,
            targets,
        )


def _predictions(count: int, settings: Settings) -> list[Arguments]:
    """Boxes that want a gradient, each near its truth."""
    truths = scene(count).boxes
    sizes = (truths[:, 2:] - truths[:, :2]).repeat(1, 2)
    errors = torch.rand(count, 4, generator=torch.Generator().manual_seed(0)) - 0.5
    boxes = truths + 0.5 * errors * sizes
    return [(boxes.to(settings.device).requires_grad_(), truths.to(settings.device))]


def loss_case(metric: str, count: int, settings: Settings) -> Case:
    name = f"{operations.METRICS[metric]}_loss"
    return Case(
        f"{name} and backward, {count:,} pairs",
        operations.loss_step(name, metric),
        partial(_predictions, count, settings),
        [training.loss(name)],
        [_target(5, settings)],
    )


def loss_cases(settings: Settings) -> Iterator[Case]:
    for metric, count in product(operations.METRICS, (200, 20_000)):
        yield loss_case(metric, settings.size(count), settings)


def _truths_and_anchors(matcher: str, settings: Settings) -> list[Arguments]:
    """The five levels of RetinaNet's anchors on 1,024 x 1,088 pixels, cut to 200,000."""
    levels = []
    for stride in (128, 64, 32, 16, 8):
        y, x, ratio, scale = torch.cartesian_prod(
            torch.arange(0.0, 1024, stride),
            torch.arange(0.0, 1088, stride),
            torch.tensor([0.5, 1, 2]).sqrt(),
            2 * stride * 2 ** (torch.arange(3) / 3),
        ).T
        half_width, half_height = scale / ratio, scale * ratio
        levels.append(
            torch.stack([x - half_width, y - half_height, x + half_width, y + half_height], 1)
        )
    anchors = torch.cat(levels)[: settings.size(200_000)].to(settings.device)
    truths = (scene(1_500, seed).boxes[:30].to(settings.device) for seed in range(2))
    return [(some, anchors, *MATCHERS[matcher]) for some in truths]


def anchor_cases(settings: Settings) -> Iterator[Case]:
    for matcher in MATCHERS:
        yield Case(
            f"match_anchors 30 x {settings.size(200_000):,}{matcher}",
            operations.MATCH_ANCHORS,
            partial(_truths_and_anchors, matcher, settings),
            [training.MATCHER],
            [_target(30, settings)],
        )
