"""A suite is a function that takes the settings and yields cases. List a new one here."""

from collections.abc import Callable, Iterator

from bench.case import Case, Settings
from bench.suites import (
    arrays,
    assignment,
    busy,
    crowds,
    detr,
    exported,
    hard,
    iou,
    matching,
    merging,
    multiclass,
    nms,
    rotated,
    sweep,
    training,
    yolo,
)

SUITES: dict[str, Callable[[Settings], Iterator[Case]]] = {
    "nms": nms.detector_cases,
    "sizes": nms.size_cases,
    "hard": hard.layout_cases,
    "scaling": hard.scaling_cases,
    "iou": iou.cases,
    "multiclass": multiclass.cases,
    "metrics": training.metric_cases,
    "losses": training.loss_cases,
    "anchors": training.anchor_cases,
    "aligned": yolo.assigner_cases,
    "yolo_loss": yolo.loss_cases,
    "assignment": assignment.cases,
    "queries": detr.matcher_cases,
    "detr_loss": detr.loss_cases,
    "crowds": crowds.cases,
    "merging": merging.cases,
    "rotated": rotated.cases,
    "matching": matching.cases,
    "onnx": exported.cases,
    "numpy": arrays.cases,
    "busy": busy.cases,
    "sweep": sweep.cases,
}
_IN_TRAINING = ("metrics", "losses", "anchors", "aligned", "assignment", "queries")
_ON_BOTH = (*_IN_TRAINING, "crowds", "merging", "rotated")
DEFAULT_ON_CPU = ("nms", "hard", "scaling", "iou", "multiclass", *_ON_BOTH)
DEFAULT_ON_GPU = ("sizes", "nms", "scaling", "multiclass", "iou", *_ON_BOTH)
