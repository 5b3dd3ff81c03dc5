"""A suite is a function that takes the settings and yields cases. List a new one here."""

from collections.abc import Callable, Iterator

from bench.case import Case, Settings
from bench.suites import hard, iou, multiclass, nms, sweep

SUITES: dict[str, Callable[[Settings], Iterator[Case]]] = {
    "nms": nms.detector_cases,
    "sizes": nms.size_cases,
    "hard": hard.layout_cases,
    "scaling": hard.scaling_cases,
    "iou": iou.cases,
    "multiclass": multiclass.cases,
    "sweep": sweep.cases,
}
DEFAULT_ON_CPU = ("nms", "hard", "scaling", "iou", "multiclass")
DEFAULT_ON_GPU = ("sizes", "nms", "scaling", "multiclass", "iou")
