"""Sorts one image's boxes into the groups that are drawn: kept or suppressed; TP, FP or FN."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from boxops import _C
from boxops.evaluation.dataset import Dataset, Detections
from boxops.evaluation.protocols import Protocol
from boxops.evaluation.tensors import Names, merge, read_batch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Groups = dict[str, tuple[np.ndarray, Sequence[str]]]  # xyxy boxes, and their captions


def draw_nms(boxes: Tensor, keep: Tensor, photo: Any = None) -> "Figure":
    """A Matplotlib figure of xyxy `boxes` `[N, 4]`: those in `keep` against the rest.

    `keep` is indices or a mask. `photo` is a path, a PIL image, an `[H, W, 3]` array or a
    `[3, H, W]` tensor.
    """
    boxes, keep = torch.as_tensor(boxes), torch.as_tensor(keep)
    if boxes.dim() != 2 or boxes.size(1) != 4:
        raise ValueError(f"boxes must have shape [N, 4], got {list(boxes.shape)}")
    indices = (keep if keep.dtype == torch.bool else keep.long()).numpy(force=True)
    return figure(nms_groups(boxes.double().numpy(force=True), indices, ()), photo)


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
    dataset = merge([read_batch([prediction], [target])], "xyxy", names)
    return figure(match_groups(dataset, Protocol(protocol, iou_threshold)), photo)


def figure(groups: Groups, photo: Any) -> "Figure":
    from boxops.evaluation.pictures import picture  # Matplotlib is slow to import

    return picture(groups, photo)


def captions(detections: Detections, classes: Sequence[str]) -> list[str]:
    pairs = zip(detections.labels, detections.scores, strict=True)
    return [f"{classes[label]} {score:.2f}" for label, score in pairs]


def nms_groups(boxes: np.ndarray, keep: np.ndarray, kept_captions: Sequence[str]) -> Groups:
    return {"suppressed": (np.delete(boxes, keep, 0), ()), "kept": (boxes[keep], kept_captions)}


def match_groups(dataset: Dataset, protocol: Protocol) -> Groups:
    truths, classes = dataset.truths, dataset.classes
    detections = dataset.detections[np.argsort(-dataset.detections.scores, kind="stable")]
    matches = protocol.apply(truths, detections, len(classes)).matches
    right, wrong = detections[matches >= 0], detections[matches == _C.FALSE_POSITIVE]
    missed = truths[protocol.missed(truths, matches)]
    ignored = detections[matches < _C.FALSE_POSITIVE]
    return {
        **({"ignored": (ignored.xyxy, ())} if len(ignored) else {}),
        "FP": (wrong.xyxy, captions(wrong, classes)),
        "FN": (missed.xyxy, [classes[label] for label in missed.labels]),
        "TP": (right.xyxy, captions(right, classes)),
    }
