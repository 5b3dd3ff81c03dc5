"""The way in for files."""

from pathlib import Path

from boxops_numpy.evaluation.protocols import Protocol, Thresholds
from boxops_numpy.evaluation.report import Report
from boxops_numpy.evaluation.scoring import score
from boxops_numpy.files import ImageSizes, Source, Subset, load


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
    subset: Subset = None,
    join_images: str | None = None,
    as_given: bool = False,
) -> Report:
    """Evaluates files. What is wrong or ambiguous in them raises `ValueError`.

    Messages name the command line's options: `--truth-layout` is the truth's `Source(layout=...)`.

    Args:
        truth: a COCO JSON file, a CSV file, a YOLO data.yaml, or a folder with a text or VOC XML
            file for each image. A `Source` also says how to read it.
        detections: likewise, in any of the formats.
        protocol: `"coco"`, `"voc"` or `"voc07"`.
        iou_thresholds: by default 0.5 to 0.95 under COCO, and 0.5 under VOC.
        max_detections: how many count for each image and class: by default all under VOC, and
            100 under COCO unless an image has more truths of one class.
        diagnose: also tell errors of place from errors of label.
        min_score: leave out the detections with a lower score.
        image_sizes: for relative coordinates: the folder of the images, or one (width, height).
        subset: the images that count: a file that lists them, a list of their names or ids,
            `"detected"` for those that have results, `"labelled"` for those that the truth
            mentions, or `"all"`.
        join_images: `"id"` or `"name"`: what the detections call an image of a COCO truth by.
        as_given: score the files as they are read, even if another reading fits them better.
    """
    rules = Protocol(protocol, iou_thresholds, max_detections)
    dataset = load(
        truth, detections, rules.voc, image_sizes, min_score, subset, join_images, as_given
    )
    return score(dataset, rules, diagnose)
