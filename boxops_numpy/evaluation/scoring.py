"""From a data set to its report."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from boxops_numpy import _core
from boxops_numpy.dataset import Dataset, ScoredBoxes, Truths
from boxops_numpy.evaluation.diagnosis import diagnosis
from boxops_numpy.evaluation.protocols import NO_CAP, Outcome, Protocol
from boxops_numpy.evaluation.report import Curve, Report

_STAND_IN_LABELS = 16  # enough to keep several threads busy


def score(dataset: Dataset, protocol: Protocol, diagnose: bool = False) -> Report:
    truths, detections, classes = dataset.truths, dataset.detections, dataset.classes
    protocol = protocol.suited_to(dataset)
    outcome = protocol.apply(truths, detections, len(classes), by_area=dataset.in_pixels)
    precisions = outcome.average_precision[:, 0]
    half = protocol.index_of(0.5)
    counted_aps = _defined(precisions[:, protocol.counted])
    per_class = {
        name: {
            "AP": ap,
            "tp": tp,
            "fp": fp,
            "fn": fn,
            "truths": tp + fn,
            "AP50": None if half is None else counted_ap,
        }
        for name, ap, counted_ap, (tp, fp, fn) in zip(
            classes, _defined(precisions.mean(1)), counted_aps, outcome.counts.tolist(), strict=True
        )
    }
    pooled = _pooled_curve(detections, outcome)
    best_f1 = _best_f1(pooled, int(outcome.counts[:, ::2].sum()))
    least_score = best_f1["score_threshold"] if best_f1 else -math.inf
    iou_threshold = protocol.thresholds[protocol.counted]
    decided = _decided(dataset, protocol, outcome.matches, least_score)
    return Report(
        protocol=protocol.name,
        images=len(dataset.images),
        images_without_detections=_without_detections(dataset),
        max_detections=None if protocol.cap == NO_CAP else protocol.cap,
        min_score=dataset.min_score,
        iou_thresholds=protocol.thresholds,
        counted_iou=iou_threshold,
        mAP=_mean(precisions),
        stats=None if protocol.voc else _coco_stats(outcome, protocol),
        per_class=per_class,
        curves=_curves(dataset, outcome),
        best_f1=best_f1,
        _count_confusions=partial(_confusions, protocol, len(classes), *decided),
        diagnosis=diagnosis(dataset, iou_threshold) if diagnose else None,
        notes=list(dataset.notes),
        pooled_curve=pooled,
        counted_aps=dict(zip(classes, counted_aps, strict=True)),
    )


def _defined(values: np.ndarray) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def _without_detections(dataset: Dataset) -> int:
    images = dataset.detections.images
    empty = np.ones(len(dataset.images), bool)
    empty[images[:1]] = empty[images[1:][images[1:] != images[:-1]]] = False  # they come in runs
    return int(empty.sum())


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
        **{
            "ARall" if cap == NO_CAP else f"AR{cap}": _mean(recall[:, 0, :, i])
            for i, cap in enumerate(protocol.recall_caps)
        },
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


def _pooled_curve(detections: ScoredBoxes, outcome: Outcome) -> Curve:
    """Over all classes together: a point for each score that a true positive has."""
    right = np.sort(detections.scores[outcome.matches >= 0])[::-1]
    wrong = detections.scores[outcome.matches == _core.FALSE_POSITIVE]
    wrong.sort()
    tp = np.flatnonzero(np.diff(right, append=-math.inf)) + 1
    scores = right[tp - 1]
    kept = tp + len(wrong) - np.searchsorted(wrong, scores)
    return Curve(scores, tp / kept, tp / outcome.counts[:, ::2].sum())


def _best_f1(pooled: Curve, truths: int) -> dict[str, float] | None:
    """F1 rises only at a true positive, so the curve has its best."""
    if not len(pooled.scores):
        return None
    tp = np.rint(pooled.recall * truths)  # from whole numbers, equal F1s come out equal
    f1 = 2 * tp / (np.rint(tp / pooled.precision) + truths)
    best = f1.argmax()
    return {
        "score_threshold": float(pooled.scores[best]),
        "f1": float(f1[best]),
        "precision": float(pooled.precision[best]),
        "recall": float(pooled.recall[best]),
    }


def _decided(
    dataset: Dataset, protocol: Protocol, matches: np.ndarray, least_score: float
) -> tuple[np.ndarray, ScoredBoxes, Truths]:
    """From that score up: the true positives' labels, the false positives and the misses."""
    detections = dataset.detections
    kept = np.flatnonzero(detections.scores >= least_score)
    matches = matches[kept]
    return (
        detections.labels[kept[matches >= 0]],
        detections[kept[matches == _core.FALSE_POSITIVE]],
        dataset.truths[protocol.missed(dataset.truths, matches)],
    )


def _confusions(
    protocol: Protocol, background: int, right: np.ndarray, wrong: ScoredBoxes, missed: Truths
) -> np.ndarray:
    """True positives keep their truths. What is left is matched again, whatever its label."""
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
