"""The way in for arrays from a validation loop."""

from boxops_numpy._formats import box_width
from boxops_numpy.evaluation.batches import ARRAYS, Batch, Items, Names, merge, read_batch
from boxops_numpy.evaluation.protocols import Protocol, Thresholds
from boxops_numpy.evaluation.report import Report
from boxops_numpy.evaluation.scoring import score


class Evaluator:
    """Collects the batches of a validation loop.

    Args:
        protocol, iou_thresholds, max_detections, diagnose, as_given: as in `evaluate`.
        fmt: of all boxes, in pixels: `"xyxy"`, `"xywh"` or `"cxcywh"`; or, for rotated boxes,
            `"cxcywhr"`, `"xywhr"` (both in counter-clockwise degrees) or `"xyxyxyxy"`.
        names: a list or a dict that gives each label its name in the report.
    """

    _copier = ARRAYS

    def __init__(
        self,
        protocol: str = "coco",
        *,
        iou_thresholds: Thresholds = None,
        max_detections: int | None = None,
        diagnose: bool = False,
        fmt: str = "xyxy",
        names: Names = None,
        as_given: bool = False,
    ) -> None:
        box_width("fmt", fmt)  # refuses an unknown one
        self._protocol = Protocol(protocol, iou_thresholds, max_detections)
        self._diagnose, self._fmt, self._names = diagnose, fmt, names
        self._as_given = as_given
        self._batches: list[Batch] = []

    def update(self, predictions: Items, targets: Items) -> None:
        """Copies a batch: a dict for each image. A rotated box has 5 or 8 numbers, not 4.

        Args:
            predictions: `boxes` `[N, 4]`, `scores` `[N]` and `labels` `[N]`.
            targets: `boxes` `[M, 4]` and `labels` `[M]`; optionally `iscrowd`, `area` and
                `difficult`, each `[M]`, and an `image_id`. A repeated id counts once, and must
                come with the same truths.
        """
        self._batches.append(read_batch(predictions, targets, self._fmt, self._copier))

    def compute(self, *, all_ranks: bool = True) -> Report:
        """The report on all updates so far.

        With `boxops.evaluation.Evaluator` under `torch.distributed`, every rank must call it, and
        each gets the report on them all. With `all_ranks=False` it uses this process's updates
        alone, and waits for no other.
        """
        batches = self._batches_of_all_ranks() if all_ranks else self._batches
        dataset = merge(batches, self._fmt, self._names, self._as_given)
        return score(dataset, self._protocol, self._diagnose)

    def reset(self) -> None:
        """Forgets all updates."""
        self._batches = []

    def _batches_of_all_ranks(self) -> list[Batch]:
        return self._batches
