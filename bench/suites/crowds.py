"""`soft_nms`, and `nms` with the other metrics."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any

from torch import Tensor

import boxops
from bench import operations, scenes
from bench.case import FASTEST, Arguments, Case, Peer, Prepared, Settings, Target
from bench.peers.nms import SOFT_NMS
from bench.suites.nms import arguments, generated

SIGMA, SCORE_THRESHOLD = 0.5, 0.001
# No peer has these metrics, so they stand beside our own plain NMS.
PLAIN = Peer("iou", None, lambda *arguments: Prepared(partial(boxops.nms, *arguments)))


def _soft_arguments(crowd: scenes.Collection, settings: Settings) -> list[Arguments]:
    hard = arguments("nms", crowd.scenes, crowd.threshold, settings)
    return [(*one, SIGMA, SCORE_THRESHOLD) for one in hard]


def _by_way_of_the_cpu(boxes: Tensor, scores: Tensor, *options: Any) -> list[Tensor]:
    return [x.to(boxes.device) for x in boxops.soft_nms(boxes.cpu(), scores.cpu(), *options)]


COPIES = Peer(
    "the CPU and copies", None, lambda *arguments: Prepared(partial(_by_way_of_the_cpu, *arguments))
)


def cases(settings: Settings) -> Iterator[Case]:
    for crowd in scenes.collections(settings):
        if crowd.name.startswith("crowd"):
            yield Case(
                f"soft_nms {crowd.name} ({fmean(len(one.boxes) for one in crowd.scenes):,.0f})",
                operations.SOFT_NMS,
                partial(_soft_arguments, crowd, settings),
                [COPIES] if settings.gpu_rows else SOFT_NMS,
                [Target(COPIES.name, 1) if settings.gpu_rows else Target(FASTEST, 5)],
            )
    for metric in ("ios", "diou"):
        yield Case(
            f"nms {metric} {settings.size(3_000):,} boxes",
            operations.nms_with(metric=metric),
            partial(generated, "nms", 3_000, 4, settings),
            [PLAIN],
        )
