"""From a data set to its report."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from boxops_numpy import _core
from boxops_numpy.dataset import Dataset, ScoredBoxes
from boxops_numpy.evaluation.diagnosis import diagnosis
from boxops_numpy.evaluation.protocols import Outcome, Protocol
from boxops_numpy.evaluation.report import Curve, Report

_STAND_IN_LABELS = 16  # enough to keep several threads busy


def score(dataset: Dataset, protocol: Protocol, diagnose: bool = False) -> Report:
    truths, detections, classes = dataset.truths, dataset.detections, dataset.classes
    outcome = protocol.apply(truths, detections, len(classes), by_area=dataset.in_pixels)
    precisions = outcome.average_precision[:, 0]
    per_class = {
        name: {"AP": None if math.isnan(ap) else ap, "tp": tp, "fp": fp, "fn": fn}
        for name, ap, (tp, fp, fn) in zip(
            classes, precisions.mean(1).tolist(), outcome.counts.tolist(), strict=True
        )
    }
    best_f1 = _best_f1(detections, outcome)
    least_score = best_f1["score_threshold"] if best_f1 else -math.inf
    iou_threshold = protocol.thresholds[protocol.counted]
    confusions = _confusions(dataset, protocol, outcome.matches, least_score)
    return Report(
        protocol=protocol.name,
        images=len(dataset.images),
        iou_thresholds=protocol.thresholds,
        counted_iou=iou_threshold,
        mAP=_mean(precisions),
        stats=None if protocol.voc else _coco_stats(outcome, protocol),
        per_class=per_class,
        curves=_curves(dataset, outcome),
        best_f1=best_f1,
        confusions=confusions,
        diagnosis=diagnosis(dataset, iou_threshold) if diagnose else None,
        notes=[*dataset.notes, *_doubts(dataset, confusions)],
    )


def _doubts(dataset: Dataset, confusions: np.ndarray) -> Iterator[str]:
    """Signs that a poor result comes from how the input was read, and not from the detector."""
    rows, columns, counts = confusions.T
    background = len(dataset.classes)
    placed = counts[(rows < background) & (columns < background)].sum()
    misnamed = placed - counts[rows == columns].sum()
    if misnamed > placed / 2:
        yield (
            f"{misnamed:,} of the {placed:,} detections that lie on a truth have another class: "
            "do the sides number their classes alike?"
        )
    elif not placed and background in rows and background in columns:
        yield "no detection lies on a truth: are both sides' boxes in the stated format and scale?"


def _mean(values: np.ndarray) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else None


def _coco_stats(outcome: Outcome, protocol: Protocol) -> dict[str, float | None]:
    def by_size(name: str, values: np.ndarray) -> dict[str, float | None]:
        return {name + size: _mean(values[:, i : i + 1]) for i, size in enumerate("sml", 1)}

    def at(threshold: float) -> float | None:
        index = protocol.index_of(threshold)
        return None if index is None else _mean(precision[:, 0, index])

    precision, recall = outcome.average_precision, outcome.recall
    return {
        "AP": _mean(precision[:, 0]),
        "AP50": at(0.5),
        "AP75": at(0.75),
        **by_size("AP", precision),
        **{f"AR{cap}": _mean(recall[:, 0, :, i]) for i, cap in enumerate(protocol.recall_caps)},
        **by_size("AR", recall[..., -1]),
    }


def _curves(dataset: Dataset, outcome: Outcome) -> dict[str, Curve]:
    sizes = np.bincount(dataset.truths.labels, minlength=len(dataset.classes))
    curves = {}
    for name, start, (tp, _, fn) in zip(
        dataset.classes, np.cumsum(sizes) - sizes, outcome.counts.tolist(), strict=True
    ):
        if tp + fn:
            scores, precision = outcome.curves[start : start + tp].T
            curves[name] = Curve(scores, precision, np.arange(1, tp + 1) / (tp + fn))
    return curves


def _best_f1(detections: ScoredBoxes, outcome: Outcome) -> dict[str, float] | None:
    """Over all classes together. F1 rises only at a true positive, so their scores are tried."""
    right = np.sort(detections.scores[outcome.matches >= 0])[::-1]
    if not len(right):
        return None
    wrong = detections.scores[outcome.matches == _core.FALSE_POSITIVE]
    wrong.sort()
    tp = np.arange(1, len(right) + 1)  # of equal scores, the last has the true count and wins
    kept = tp + len(wrong) - np.searchsorted(wrong, right)
    wanted = len(right) + outcome.counts[:, 2].sum()
    f1 = 2 * tp / (kept + wanted)
    best = f1.argmax()
    return {
        "score_threshold": float(right[best]),
        "f1": float(f1[best]),
        "precision": float(tp[best] / kept[best]),
        "recall": float(tp[best] / wanted),
    }


def _confusions(
    dataset: Dataset, protocol: Protocol, matches: np.ndarray, least_score: float
) -> np.ndarray:
    """True positives keep their truths. What is left is matched again, whatever its label."""
    detections, background = dataset.detections, len(dataset.classes)
    kept = np.flatnonzero(detections.scores >= least_score)
    matches = matches[kept]
    right = detections.labels[kept[matches >= 0]]
    wrong = detections[kept[matches == _core.FALSE_POSITIVE]]
    missed = dataset.truths[protocol.missed(dataset.truths, matches)]
    # Match ignoring class. The kernel runs labels in parallel, so `image % 16` serves as the label.
    sides = (
        replace(missed, labels=missed.images % _STAND_IN_LABELS),
        replace(wrong, labels=wrong.images % _STAND_IN_LABELS),
    )
    mistaken_for = protocol.for_single_matches().apply(*sides, _STAND_IN_LABELS).matches
    unseen = missed.labels[protocol.missed(missed, mistaken_for)]
    actual = np.append(missed.labels, background)[np.maximum(mistaken_for, -1)]

    rows = np.concatenate((right, actual, unseen), dtype=np.int64)
    columns = np.concatenate((right, wrong.labels, np.full(len(unseen), background)))
    cells, counts = np.unique(rows * (background + 1) + columns, return_counts=True)
    return np.column_stack((*np.divmod(cells, background + 1), counts))
