"""`match_task_aligned`, alone and within YOLO's loss."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

import boxops
from bench import batches, peers
from bench.case import Arguments, Case, Operation, Peer, Prepared, Settings, Target
from bench.peers import yolo
from boxops import reference

MOST_TRUTHS = (10, 60, 300)
Matches = tuple[Tensor, Tensor]


def _difference(ours: Matches, theirs: Matches) -> float:
    """Among the anchors that are not background."""
    differs = (ours[0] != theirs[0]) | ((ours[1] - theirs[1]).abs() > 1e-3)
    return int(differs.sum()) / max(1, int((ours[0] >= 0).sum()))


MATCH_TASK_ALIGNED = Operation(
    boxops.match_task_aligned,
    lambda result, *given: _difference(result, reference.match_task_aligned(*given)) == 0,
    _difference,
)


def _arguments(most: int, fmt: str, settings: Settings) -> list[Arguments]:
    """With the options of YOLOv8."""
    batch = batches.batch(most, settings)
    return [(*(batch if fmt == "xyxy" else batches.turned(batch)), 10, 0.5, 6.0, 16.0, None, fmt)]


def assigner_cases(settings: Settings) -> Iterator[Case]:
    for fmt, most in product(("xyxy", "cxcywhr"), map(settings.size, MOST_TRUTHS)):
        yield Case(
            f"match_task_aligned {fmt}, {settings.images(8)} images, up to {most} truths",
            MATCH_TASK_ALIGNED,
            partial(_arguments, most, fmt, settings),
            [yolo.ASSIGNER],
            [Target("ultralytics", 10 if settings.gpu_rows else 30)],
            memory_target=Target("ultralytics", 20 if settings.gpu_rows else 1),
        )


def _step_difference(ours: tuple[Tensor, ...], theirs: tuple[Tensor, ...]) -> float:
    pairs = zip(ours, theirs, strict=True)
    return max(float(torch.dist(one, other) / other.norm()) for one, other in pairs)


def _both_steps(most: int, settings: Settings) -> list[Arguments]:
    batch = batches.batch(most, settings)
    return [(yolo.loss_step(batch), yolo.loss_step(batch))]


def _is_the_same_step(result: Any, _: Any, plain: Any) -> bool:
    return _step_difference(result, plain()) < 1e-3


def loss_case(name: str, steps: Callable[[], list[Arguments]], library: str) -> Case:
    """`steps` makes a library's loss step twice: with our matcher, and with its own."""
    return Case(
        name,
        Operation(lambda ours, _: ours(), _is_the_same_step, _step_difference),
        steps,
        [Peer(library, library, lambda _, plain: Prepared(plain))],
        [Target(library, 1)],
        memory_target=Target(library, 1),
    )


def loss_cases(settings: Settings) -> Iterator[Case]:
    """ultralytics' loss and its gradients under our patch, against the same without."""
    if settings.device.type != "cpu" or not peers.is_installed("ultralytics"):
        return
    for most in map(settings.size, MOST_TRUTHS):
        name = f"YOLO's loss and backward, {settings.images(8)} images, up to {most} truths"
        case = loss_case(name, partial(_both_steps, most, settings), "ultralytics")
        yield replace(case, context=boxops.patch_ultralytics)
