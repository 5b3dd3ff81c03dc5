"""Times other libraries' own calls on the CPU, without and with the patch that reaches them."""

import argparse
import re
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch

import boxops
from bench import peers, scenes
from bench.case import Call, Settings
from bench.models import timed_in_turns

Rows = Iterator[tuple[str, Callable[[], Call]]]  # a name, and how to prepare its call


def _torchvision(settings: Settings) -> Rows:
    from torchvision import ops

    boxes = scenes.photo(settings.size(2_000)).boxes
    for name in ("box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou"):
        yield f"{name}, 2,000 x 2,000", partial(partial, getattr(ops, name), boxes, boxes)


def _torchmetrics(settings: Settings) -> Rows:
    from torchmetrics.functional.detection import generalized_intersection_over_union as giou

    found, truths = scenes.photo(300).boxes, scenes.photo(100, seed=1).boxes
    yield "generalized_intersection_over_union, 300 x 100", lambda: partial(giou, found, truths)


def _sahi(settings: Settings) -> Rows:
    from sahi.postprocess.backends import set_postprocess_backend
    from sahi.postprocess.combine import batched_nms

    set_postprocess_backend("torchvision")
    boxes, scores, labels = scenes.photo(settings.size(5_000), classes=5)
    rows = torch.column_stack([boxes, scores, labels]).numpy()
    yield "NMS on its torchvision back end, 5,000 boxes", lambda: partial(batched_nms, rows, "IOU")


def _ultralytics(settings: Settings) -> Rows:
    from ultralytics.utils.metrics import batch_probiou
    from ultralytics.utils.nms import non_max_suppression

    from bench import yolo_models

    def head(images: int) -> torch.Tensor:
        return yolo_models.as_prediction(*scenes.head(scenes.head_names(settings)[0], settings))[
            :images
        ]

    def loss_step(name: str, truths: int) -> Call:
        size = 64 if settings.quick else 640
        return yolo_models.loss_step(
            yolo_models.build(name), settings.images(8), size, settings.size(truths)
        )

    def nms(images: int, least: float, multi_label: bool = False) -> Call:
        return partial(non_max_suppression, head(images), least, 0.7, multi_label=multi_label)

    def postprocessing(images: int) -> Call:
        return yolo_models.postprocessing(head(images))

    for images in (1, 8):
        yield f"non_max_suppression, batch {images}", partial(nms, images, 0.25)
        yield f"all of postprocess, batch {images}", partial(postprocessing, images)
    yield "non_max_suppression as in validation, batch 8", partial(nms, 8, 0.001, True)
    for name in ("yolo11n", "yolo26n", "yolo11n-obb"):
        for truths in (10, 300):
            yield f"{name} loss step, batch 8, {truths} truths", partial(loss_step, name, truths)
    boxes = scenes.turned(scenes.photo(settings.size(2_000))).boxes
    yield "batch_probiou, 2,000 x 2,000", lambda: partial(batch_probiou, boxes, boxes)


STACKS = {
    "torchvision": (_torchvision, boxops.patch_torchvision),
    "torchmetrics": (_torchmetrics, boxops.patch_torchvision),
    "sahi": (_sahi, boxops.patch_torchvision),
    "ultralytics": (_ultralytics, boxops.patch_ultralytics),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.stacks", description=__doc__)
    add = parser.add_argument
    add("--captures", type=Path, metavar="DIR", help="detector output, not generated scenes")
    add("--only", type=re.compile, default="", metavar="PATTERN", help="a regex on the rows' names")
    add("--quick", action="store_true", help="small inputs and short timings, as a rehearsal")
    options = parser.parse_args(argv)
    settings = Settings(torch.device("cpu"), False, options.captures, options.quick)
    peers.configure(torch.get_num_threads())

    print("| call | ms | patched | gain |\n|---|--:|--:|--:|")
    for library, (rows, patch) in STACKS.items():
        for name, prepare in rows(settings) if find_spec(library) else ():
            if options.only.search(f"{library}: {name}"):
                turns = (1, 0.0) if options.quick else (3, 0.1)
                plain, patched = timed_in_turns(prepare(), patch, *turns)
                cells = f"{plain:.3g} | {patched:.3g} | {plain / patched:.1f}x"
                print(f"| {library}: {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
