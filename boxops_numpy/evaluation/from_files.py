"""The way in for files."""

from pathlib import Path

from boxops_numpy.evaluation.protocols import Protocol, Thresholds
from boxops_numpy.evaluation.report import Report
from boxops_numpy.evaluation.scoring import score
from boxops_numpy.files import ImageSizes, Source, load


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
    return score(load(truth, detections, rules.voc, image_sizes, min_score), rules, diagnose)
