"""Pairwise `box_iou`."""

from collections.abc import Iterator
from functools import partial

from bench import operations
from bench.case import FASTEST, Arguments, Case, Settings, Target
from bench.peers.iou import COMPILED, FILL, uncompiled
from bench.scenes import scene

CPU_SHAPES = [(100, 100), (1_000, 1_000), (5_000, 5_000), (20, 200_000), (200_000, 20)]
CPU_TARGETS = [Target(FASTEST, 4), Target("torchvision", 10)]
GPU_SHAPES = [(4_000, 4_000), (10_000, 10_000), (20, 1_000_000), (1_000_000, 20)]
GPU_TARGETS = [Target(FILL.name, 0.8), Target("torchvision", 5), Target(COMPILED.name, 1)]
PAGE_SLACK = 4_000_000  # the system counts memory in pages of up to 2 MB


def pairs(rows: int, columns: int, settings: Settings) -> list[Arguments]:
    """Both sides come from one scene, so that they overlap as truths and detections do."""
    images = settings.images(max(1, min(16, 8_000_000 // (rows * columns))))
    sides = (scene(rows + columns, seed).boxes.split([rows, columns]) for seed in range(images))
    return [tuple(side.to(settings.device, copy=True) for side in both) for both in sides]


def cases(settings: Settings) -> Iterator[Case]:
    for shape in GPU_SHAPES if settings.gpu_rows else CPU_SHAPES:
        rows, columns = map(settings.size, shape)
        yield Case(
            f"box_iou {rows:,} x {columns:,}",
            operations.BOX_IOU,
            partial(pairs, rows, columns, settings),
            [*uncompiled("box_iou"), COMPILED, FILL],
            GPU_TARGETS if settings.gpu_rows else CPU_TARGETS,
            memory_limit=4 * rows * columns + 32 * (rows + columns) + PAGE_SLACK,
        )
