"""A busy machine, at its worst: the scheduler has put all of a program's threads on one core."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch

from bench import operations
from bench.case import Arguments, Case, Operation, Peer, Prepared, Settings, Target
from bench.scenes import scene
from bench.suites import iou, nms

ALONE = "one thread"


def _pin_threads(cores: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):  # it has just ended
            os.sched_setaffinity(int(thread), cores)


@contextmanager
def _on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    _pin_threads({min(cores)})
    try:
        yield
    finally:
        _pin_threads(cores)


@contextmanager
def _on_one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _heads(images: int, settings: Settings) -> list[Arguments]:
    count = settings.size(8_400)
    boxes = torch.stack([scene(count, seed).boxes for seed in range(images)])
    scores = torch.rand(images, count, 80, generator=torch.Generator().manual_seed(0))
    return [(boxes, 0.25 * scores + (scores > 0.9999), 0.25, 0.45, 300, False)] * 16


def _anchors(count: int, settings: Settings) -> list[Arguments]:
    return [(*sides, 0.7, 0.3) for sides in iou.pairs(10, settings.size(count), settings)]


def _case(name: str, operation: Operation, inputs: Callable[[], list[Arguments]]) -> Case:
    alone = Peer(
        ALONE, None, lambda *given: Prepared(partial(operation.call, *given)), _on_one_thread
    )
    target = Target(ALONE, 1 / 1.5)
    return Case(f"{name}, on one core", operation, inputs, [alone], [target], context=_on_one_core)


def cases(settings: Settings) -> Iterator[Case]:
    """Each call at a size that is never shared, and at one that an idle machine would share."""
    for count in (1_600, 30_000):
        inputs = partial(nms.generated, "batched_nms", count, 16, settings, 80)
        yield _case(f"batched_nms {count:,}", operations.BATCHED_NMS, inputs)
    for count in map(settings.size, (300, 1_500)):
        inputs = partial(iou.pairs, count, count, settings)
        yield _case(f"box_iou {count:,} x {count:,}", operations.BOX_IOU, inputs)
    for images in (1, 8):
        inputs = partial(_heads, images, settings)
        yield _case(f"multiclass_nms {images} x 8,400 x 80", operations.MULTICLASS_NMS, inputs)
    for count in (20_000, 200_000):
        inputs = partial(_anchors, count, settings)
        yield _case(f"match_anchors 10 x {count:,}", operations.MATCH_ANCHORS, inputs)
