"""A suite is a function that takes the settings and yields cases. List a new one here."""

from collections.abc import Callable, Iterator

from bench.case import Case, Settings
from bench.suites import iou, nms

SUITES: dict[str, Callable[[Settings], Iterator[Case]]] = {
    "nms": nms.detector_cases,
    "sizes": nms.size_cases,
    "iou": iou.cases,
}
DEFAULT_ON_CPU = ("nms", "iou")
DEFAULT_ON_GPU = ("sizes", "nms", "iou")
