"""Sorts one image's boxes into the groups that are drawn: kept or suppressed; TP, FP or FN."""

from collections.abc import Sequence

import numpy as np

from boxops_numpy import _core
from boxops_numpy.evaluation.dataset import Dataset, Detections
from boxops_numpy.evaluation.protocols import Protocol

Groups = dict[str, tuple[np.ndarray, Sequence[str]]]  # xyxy boxes, and their captions


def captions(detections: Detections, classes: Sequence[str]) -> list[str]:
    pairs = zip(detections.labels, detections.scores, strict=True)
    return [f"{classes[label]} {score:.2f}" for label, score in pairs]


def nms_groups(boxes: np.ndarray, keep: np.ndarray, kept_captions: Sequence[str]) -> Groups:
    return {"suppressed": (np.delete(boxes, keep, 0), ()), "kept": (boxes[keep], kept_captions)}


def match_groups(dataset: Dataset, protocol: Protocol) -> Groups:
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
