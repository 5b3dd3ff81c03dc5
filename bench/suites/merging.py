"""`merge_boxes` and `fuse_boxes`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

import boxops
from bench import scenes
from bench.case import FASTEST, Arguments, Case, Operation, Peer, Prepared, Settings, Target
from bench.operations import identical
from bench.peers import merging as peers
from bench.suites.nms import generated
from boxops import reference

MODELS, CLASSES = 3, 10


def _kept_difference(ours: Any, theirs: list[int]) -> float:
    return 1 - len(set(ours[1].tolist()) & set(theirs)) / max(len(ours[1]), len(theirs))


def _score_difference(ours: Any, theirs: np.ndarray) -> float:
    """The share of their fused scores that is not near one of ours."""
    rising = ours[1].numpy()[::-1]
    nearest = rising[np.searchsorted(rising, theirs - 1e-6).clip(max=len(rising) - 1)]
    return float((abs(nearest - theirs) > 1e-6).mean())


MERGE_BOXES = Operation(
    boxops.merge_boxes,
    lambda result, *arguments: identical(result, reference.merge_boxes(*arguments)),
    _kept_difference,
)
FUSE_BOXES = Operation(
    boxops.fuse_boxes,
    lambda result, *arguments: identical(result, reference.fuse_boxes(*arguments)),
    _score_difference,
)


def _plain_nms(boxes: Tensor, scores: Tensor, threshold: float, _: None, metric: str) -> Prepared:
    return Prepared(partial(boxops.nms, boxes, scores, threshold, metric=metric))


def _merge_arguments(count: int, metric: str, settings: Settings) -> list[Arguments]:
    images = 8 if count < 1_000 else 1
    return [(*one, None, metric) for one in generated("nms", count, images, settings)]


def _fuse_arguments(count: int, settings: Settings) -> list[Arguments]:
    """A scene's boxes, dealt out to the models."""
    made = scenes.scenes(settings.size(count), settings.images(8 if count < 1_000 else 1), CLASSES)
    return [
        tuple([column[model::MODELS].contiguous() for model in range(MODELS)] for column in image)
        for image in made
    ]


def cases(settings: Settings) -> Iterator[Case]:
    for metric in ("iou", "ios"):
        for count in (400, 3_000, 30_000):
            yield Case(
                f"merge_boxes {metric} {settings.size(count):,} boxes",
                MERGE_BOXES,
                partial(_merge_arguments, count, metric, settings),
                [Peer("our nms", None, _plain_nms), *peers.MERGE_BOXES],
                [] if settings.gpu_rows else [Target(FASTEST, 10), Target("our nms", 0.5)],
            )
    for count in () if settings.gpu_rows else (300, 3_000, 30_000):
        yield Case(
            f"fuse_boxes {MODELS} models, {settings.size(count):,} boxes",
            FUSE_BOXES,
            partial(_fuse_arguments, count, settings),
            peers.FUSE_BOXES,
            [Target("ensemble-boxes", 100), Target("supervision", 10)],
        )
