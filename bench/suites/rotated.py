"""`box_iou` and `nms` on rotated boxes."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from bench import operations, scenes
from bench.case import FASTEST, Arguments, Case, Settings, Target
from bench.peers import rotated as peers
from bench.suites.nms import arguments


def _pairs(count: int, settings: Settings) -> list[Arguments]:
    return [scenes.turned(scenes.scene(2 * count)).boxes.to(settings.device).chunk(2)]


def cases(settings: Settings) -> Iterator[Case]:
    count = settings.size(1_000)
    yield Case(
        f"box_iou rotated {count:,} x {count:,}",
        operations.box_iou_with(fmt="cxcywhr"),
        partial(_pairs, count, settings),
        peers.BOX_IOU,
        [Target("torchvision", 3) if settings.gpu_rows else Target(FASTEST, 10)],
    )
    images = scenes.rotated_scenes(settings)
    name = "aerial" if settings.captures is None else scenes.ROTATED_CAPTURE
    yield Case(
        f"nms rotated {name} ({fmean(len(one.boxes) for one in images):,.0f})",
        operations.nms_with(fmt="cxcywhr"),
        partial(arguments, "nms", images, 0.5, settings),
        peers.NMS,
        [] if settings.gpu_rows else [Target(FASTEST, 10)],
    )
