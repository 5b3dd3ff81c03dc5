"""`nms` on layouts that defeat a spatial index, and on a million boxes."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import boxops
from bench import operations
from bench.case import FASTEST, Arguments, Case, Peer, Prepared, Settings, Target
from bench.peers import nms as peers
from bench.scenes import scene
from bench.suites.nms import arguments, generated

BYTES_A_BOX = 200


def _all_equal(boxes: Tensor) -> Tensor:
    return boxes[:1].repeat(len(boxes), 1)


def _none_overlapping(boxes: Tensor) -> Tensor:
    index, side = torch.arange(len(boxes)), math.isqrt(len(boxes))
    corner = 12.0 * torch.stack([index % side, index // side], 1)
    return torch.cat([corner, corner + 10], 1)


def _nested(boxes: Tensor) -> Tensor:
    """Squares around one centre, from 1 to 10,000 wide in equal ratios."""
    half = torch.logspace(0, 4, len(boxes))[:, None] / 2
    return 5_000 + half * torch.tensor([-1, -1, 1, 1])


def _long_and_thin(boxes: Tensor) -> Tensor:
    """Bars a few pixels thick and about half as long as the scene; every other one stands."""
    generator = torch.Generator().manual_seed(0)
    extent = float(boxes.max())
    centre = torch.rand(len(boxes), 2, generator=generator) * extent
    half = (1 + torch.rand(len(boxes), 2, generator=generator)) * torch.tensor([extent / 6, 1])
    half[::2] = half[::2].flip(1)
    return torch.cat([centre - half, centre + half], 1)


def _one_far_outlier(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[1:], torch.tensor([[1e9, 1e9, 1.0001e9, 1.0001e9]])])


# What becomes of an ordinary scene's boxes, and the IoU threshold.
LAYOUTS: dict[str, tuple[Callable[[Tensor], Tensor], float]] = {
    "all equal": (_all_equal, 0.5),
    "none overlapping": (_none_overlapping, 0.5),
    "nested": (_nested, 0.5),
    "long and thin": (_long_and_thin, 0.5),
    "one far outlier": (_one_far_outlier, 0.5),
    "threshold 0": (torch.clone, 0.0),
    "threshold 1": (torch.clone, 1.0),
}


def _laid_out(name: str, count: int, settings: Settings) -> list[Arguments]:
    layout, threshold = LAYOUTS[name]
    image = scene(count)
    return arguments("nms", [image._replace(boxes=layout(image.boxes))], threshold, settings)


def layout_cases(settings: Settings) -> Iterator[Case]:
    count = settings.size(20_000)
    for name in LAYOUTS:
        yield Case(
            f"nms hard: {name} ({count:,})",
            operations.NMS,
            partial(_laid_out, name, count, settings),
            peers.NMS,
            [Target(FASTEST, 2)],
        )


def scaling_cases(settings: Settings) -> Iterator[Case]:
    def on_a_tenth(*_: object) -> Prepared:
        return Prepared(partial(boxops.nms, *generated("nms", 100_000, 1, settings)[0]))

    count = settings.size(1_000_000)
    tenth = Peer(f"{settings.size(100_000):,} boxes", None, on_a_tenth)
    yield Case(
        f"nms scaling to {count:,} boxes",
        operations.NMS,
        partial(generated, "nms", 1_000_000, 1, settings),
        [*(peer for peer in peers.NMS if peer.name in peers.SUBQUADRATIC), tenth],
        [Target(tenth.name, 1 / 15 if settings.gpu_rows else 1 / 20)],
        memory_limit=BYTES_A_BOX * count,
    )
