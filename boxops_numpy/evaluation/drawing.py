"""Sorts one image's boxes into the groups that are drawn: kept or suppressed; TP, FP or FN."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from boxops_numpy import _core
from boxops_numpy.dataset import Dataset, ScoredBoxes
from boxops_numpy.evaluation.batches import Names, merge, read_batch
from boxops_numpy.evaluation.protocols import Protocol

if TYPE_CHECKING:  # Matplotlib is slow to import
    from matplotlib.figure import Figure

    from boxops_numpy.plots.overlay import Groups


def draw_nms(boxes: ArrayLike, keep: ArrayLike, photo: Any = None) -> "Figure":
    """A Matplotlib figure of xyxy `boxes` `[N, 4]`: those in `keep` against the rest.

    `keep` is indices or a mask. `photo` is a path, a PIL image or an `[H, W, 3]` array.
    """
    from boxops_numpy.plots.overlay import overlay

    boxes, keep = np.asarray(boxes, np.float64), np.asarray(keep)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"boxes must have shape [N, 4], got {list(boxes.shape)}")
    return overlay(nms_groups(boxes, keep if keep.dtype == bool else keep.astype(int), ()), photo)


def draw_matches(
    prediction: Mapping[str, Any],
    target: Mapping[str, Any],
    photo: Any = None,
    *,
    protocol: str = "coco",
    iou_threshold: float = 0.5,
    names: Names = None,
) -> "Figure":
    """A Matplotlib figure of one image's true positives, false positives and misses.

    `prediction` and `target` are dicts as in `Evaluator.update`, and `photo` is as in `draw_nms`.
    """
    from boxops_numpy.plots.overlay import overlay

    dataset = merge([read_batch([prediction], [target])], "xyxy", names)
    return overlay(
        match_groups(dataset, Protocol(protocol, iou_threshold).suited_to(dataset)), photo
    )


def captions(detections: ScoredBoxes, classes: Sequence[str]) -> list[str]:
    pairs = zip(detections.labels, detections.scores, strict=True)
    return [f"{classes[label]} {score:.2f}" for label, score in pairs]


def nms_groups(boxes: np.ndarray, keep: np.ndarray, kept_captions: Sequence[str]) -> "Groups":
    return {"suppressed": (np.delete(boxes, keep, 0), ()), "kept": (boxes[keep], kept_captions)}


def match_groups(dataset: Dataset, protocol: Protocol) -> "Groups":
    truths, classes = dataset.truths, dataset.classes
    detections = dataset.detections[np.argsort(-dataset.detections.scores, kind="stable")]
    matches = protocol.apply(truths, detections, len(classes)).matches
    right, wrong = detections[matches >= 0], detections[matches == _core.FALSE_POSITIVE]
    missed = truths[protocol.missed(truths, matches)]
    ignored = detections[matches < _core.FALSE_POSITIVE]
    return {
        **({"ignored": (ignored.xyxy, ())} if len(ignored) else {}),
        "FP": (wrong.xyxy, captions(wrong, classes)),
        "FN": (missed.xyxy, [classes[label] for label in missed.labels]),
        "TP": (right.xyxy, captions(right, classes)),
    }
