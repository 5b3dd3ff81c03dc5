"""Sorts one image's boxes into the groups that are drawn: kept or suppressed; TP, FP or FN."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from boxops_numpy import _core
from boxops_numpy._formats import box_width
from boxops_numpy.dataset import Dataset, ScoredBoxes, from_xywh, geometry
from boxops_numpy.evaluation.batches import Names, merge, read_batch
from boxops_numpy.evaluation.protocols import Protocol

if TYPE_CHECKING:  # Matplotlib is slow to import
    from matplotlib.figure import Figure

    from boxops_numpy.plots.overlay import Groups


def draw_nms(
    boxes: ArrayLike, keep: ArrayLike, photo: Any = None, *, fmt: str = "xyxy"
) -> "Figure":
    """A Matplotlib figure of `boxes` `[N, 4]`, in any `fmt`: those in `keep` against the rest.

    `keep` is indices or a mask. `photo` is a path, a PIL image or an `[H, W, 3]` array.
    """
    from boxops_numpy.plots.overlay import overlay

    boxes, keep = np.array(boxes, np.float64), np.asarray(keep)
    if boxes.shape[1:] != (width := box_width("fmt", fmt),):
        raise ValueError(f"boxes must have shape [N, {width}], got {list(boxes.shape)}")
    xywh, corners = geometry(boxes, fmt)
    shapes = from_xywh(xywh, "xyxy") if corners is None else corners
    return overlay(nms_groups(shapes, keep if keep.dtype == bool else keep.astype(int), ()), photo)


def draw_matches(
    prediction: Mapping[str, Any],
    target: Mapping[str, Any],
    photo: Any = None,
    *,
    protocol: str = "coco",
    iou_threshold: float = 0.5,
    names: Names = None,
    fmt: str = "xyxy",
) -> "Figure":
    """A Matplotlib figure of one image's true positives, false positives and misses.

    `prediction` and `target` are dicts as in `Evaluator.update`, and `photo` is as in `draw_nms`.
    """
    from boxops_numpy.plots.overlay import overlay

    dataset = merge([read_batch([prediction], [target], fmt)], fmt, names)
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
        **({"ignored": (ignored.shapes, ())} if len(ignored) else {}),
        "FP": (wrong.shapes, captions(wrong, classes)),
        "FN": (missed.shapes, [classes[label] for label in missed.labels]),
        "TP": (right.shapes, captions(right, classes)),
    }
