"""The two ways in: tensors from a validation loop, and files."""

from pathlib import Path

import torch.distributed

from boxops.evaluation.files import ImageSizes, Source, load
from boxops.evaluation.protocols import Protocol, Thresholds
from boxops.evaluation.report import Report
from boxops.evaluation.scoring import score
from boxops.evaluation.tensors import Batch, Items, Names, merge, read_batch


def evaluate(
    truth: str | Path | Source,
    detections: str | Path | Source,
    protocol: str = "coco",
    *,
    iou_thresholds: Thresholds = None,
    max_detections: int | None = None,
    diagnose: bool = False,
    min_score: float | None = None,
    image_sizes: ImageSizes = None,
) -> Report:
    """Evaluates files. What is wrong or ambiguous in them raises `ValueError`.

    Messages name the command line's options: `--truth-layout` is the truth's `Source(layout=...)`.
    Read the report's `notes` if a result is poor.

    Args:
        truth: a COCO JSON file, or a folder with a text or VOC XML file for each image. A
            `Source` also says how to read it.
        detections: likewise, in any of the formats.
        protocol: `"coco"`, `"voc"` or `"voc07"`.
        iou_thresholds: by default 0.5 to 0.95 under COCO, and 0.5 under VOC.
        max_detections: how many count for each image and class: by default 100 under COCO, and
            all under VOC.
        diagnose: also tell errors of place from errors of label.
        min_score: leave out the detections with a lower score.
        image_sizes: for relative coordinates: the folder of the images, or one (width, height).
    """
    rules = Protocol(protocol, iou_thresholds, max_detections)
    return score(load(truth, detections, rules, image_sizes, min_score), rules, diagnose)


class Evaluator:
    """Collects the batches of a validation loop.

    Args:
        protocol, iou_thresholds, max_detections, diagnose: as in `evaluate`.
        fmt: of all boxes, in pixels: `"xyxy"`, `"xywh"` or `"cxcywh"`.
        names: a list or a dict that gives each label its name in the report.
    """

    def __init__(
        self,
        protocol: str = "coco",
        *,
        iou_thresholds: Thresholds = None,
        max_detections: int | None = None,
        diagnose: bool = False,
        fmt: str = "xyxy",
        names: Names = None,
    ) -> None:
        if fmt not in ("xyxy", "xywh", "cxcywh"):
            raise ValueError(f"fmt must be 'xyxy', 'xywh' or 'cxcywh', got {fmt!r}")
        self._protocol = Protocol(protocol, iou_thresholds, max_detections)
        self._diagnose, self._fmt, self._names = diagnose, fmt, names
        self._batches: list[Batch] = []

    def update(self, predictions: Items, targets: Items) -> None:
        """Copies a batch: a dict of tensors for each image, on any device.

        Args:
            predictions: `boxes` `[N, 4]`, `scores` `[N]` and `labels` `[N]`.
            targets: `boxes` `[M, 4]` and `labels` `[M]`; optionally `iscrowd`, `area` and
                `difficult`, each `[M]`, and an `image_id`. A repeated id counts once.
        """
        self._batches.append(read_batch(predictions, targets))

    def compute(self, *, all_ranks: bool = True) -> Report:
        """The report on all updates so far.

        Under `torch.distributed` every rank must call it, and each gets the report on them all.
        With `all_ranks=False` it uses this process's updates alone, and waits for no other.
        """
        ranks = [self._batches]
        if all_ranks and torch.distributed.is_available() and torch.distributed.is_initialized():
            ranks *= torch.distributed.get_world_size()
            torch.distributed.all_gather_object(ranks, self._batches)
        dataset = merge([batch for rank in ranks for batch in rank], self._fmt, self._names)
        return score(dataset, self._protocol, self._diagnose)

    def reset(self) -> None:
        """Forgets all updates."""
        self._batches = []
