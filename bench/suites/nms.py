"""`nms` and `batched_nms` on what detectors produce."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from bench import operations, scenes
from bench.case import FASTEST, Arguments, Case, Settings, Target
from bench.peers import nms as peers

FUNCTIONS = {
    "nms": (operations.NMS, peers.NMS),
    "batched_nms": (operations.BATCHED_NMS, peers.BATCHED_NMS),
}


def arguments(
    function: str, images: list[scenes.Scene], threshold: float, settings: Settings
) -> list[Arguments]:
    tensors = 3 if function == "batched_nms" else 2
    return [
        (*(tensor.to(settings.device) for tensor in image[:tensors]), threshold) for image in images
    ]


def generated(
    function: str, count: int, images: int, settings: Settings, classes: int = 1
) -> list[Arguments]:
    made = scenes.scenes(settings.size(count), settings.images(images), classes)
    return arguments(function, made, 0.5, settings)


def _targets(function: str, count: float, settings: Settings) -> list[Target]:
    if settings.gpu_rows:
        return [Target("torchvision", 10 if function == "nms" and count >= 30_000 else 3)]
    if count >= 500:
        return [Target(FASTEST, 5), Target("torchvision", 30)]
    return [Target("torchvision", 4)]


def detector_cases(settings: Settings) -> Iterator[Case]:
    for collection in scenes.collections(settings):
        count = fmean(len(image.boxes) for image in collection.scenes)
        for function in collection.functions:
            operation, rivals = FUNCTIONS[function]
            yield Case(
                f"{function} {collection.name} ({count:,.0f})",
                operation,
                partial(arguments, function, collection.scenes, collection.threshold, settings),
                rivals,
                _targets(function, count, settings),
                in_mean=count >= 500 and not settings.gpu_rows,
            )


def size_cases(settings: Settings) -> Iterator[Case]:
    for count in (100, 300, 1_000, 2_000, 3_000, 10_000, 30_000, 100_000):
        yield Case(
            f"nms {settings.size(count):,} boxes",
            operations.NMS,
            partial(generated, "nms", count, 16 if count <= 3_000 else 2, settings),
            peers.NMS,
            _targets("nms", count, settings),
        )
