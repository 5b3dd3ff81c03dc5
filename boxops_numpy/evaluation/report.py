"""The result of an evaluation."""

import csv
import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxops_numpy.terminal import cell, counted, note_lines, table

PLOTS = ("precision_recall", "ap", "confusion", "f1")
_COUNTS = ("tp", "fp", "fn")
_NOT_IN_JSON = ("curves", "pooled_curve", "counted_aps", "_count_confusions")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Curve(NamedTuple):
    """A point for each true positive, by falling score."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Prints as a table. A value that is not defined is `None`.

    Attributes:
        max_detections: how many counted for each image and class; `None` for all.
        counted_iou: the IoU threshold of the counts, curves, best F1, confusions and diagnosis.
        stats: COCO's statistics, under that protocol.
        per_class: name -> `AP`, `tp`, `fp`, `fn`, `truths`, `AP50`.
        curves: name -> its precision-recall curve, for the classes that have truths.
        best_f1: `score_threshold` (keep the scores at or above it), `f1`, `precision`, `recall`.
        notes: what looks odd in the input.
        pooled_curve: the precision-recall curve of all classes together.
        counted_aps: name -> its AP at `counted_iou`.
    """

    protocol: str
    images: int
    images_without_detections: int
    max_detections: int | None
    min_score: float | None
    iou_thresholds: list[float]
    counted_iou: float
    mAP: float | None
    stats: dict[str, float | None] | None
    per_class: dict[str, dict[str, Any]]
    curves: dict[str, Curve]
    best_f1: dict[str, float] | None
    _count_confusions: Callable[[], np.ndarray]
    diagnosis: dict[str, Any] | None
    notes: list[str]
    pooled_curve: Curve
    counted_aps: dict[str, Any]

    @cached_property
    def confusions(self) -> np.ndarray:
        """The rows (true class, detected class, count) of `confusion_matrix()`.

        They need a second matching, which waits until they are asked for.
        """
        return self._count_confusions()

    def confusion_matrix(self) -> np.ndarray:
        """Counts by [true class, detected class] at the best F1's score threshold.

        Classes are in the order of `per_class`, and the last row and column are the background.
        """
        matrix = np.zeros((len(self.per_class) + 1,) * 2, np.int64)
        rows, columns, counts = self.confusions.T
        matrix[rows, columns] = counts
        return matrix

    def to_dict(self) -> dict[str, Any]:
        """All but the curves, in JSON's types. In `confusions`, `None` is the background."""
        data = {name: value for name, value in vars(self).items() if name not in _NOT_IN_JSON}
        names = [*self.per_class, None]
        data["confusions"] = [
            {"truth": names[row], "detection": names[column], "count": count}
            for row, column, count in self.confusions.tolist()
        ]
        for optional in ("stats", "diagnosis"):
            if data[optional] is None:
                del data[optional]
        return data

    def to_csv(self) -> str:
        """The per-class table. A name that a spreadsheet would run gets a `'` in front."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(("class", "AP", *_COUNTS, "truths", "AP50"))
        for name, row in self.per_class.items():
            writer.writerow(("'" * name.startswith(_FORMULA_STARTS) + name, *row.values()))
        return text.getvalue()

    def save_plots(self, folder: str | Path) -> list[Path]:
        """Writes precision-recall, AP by class, confusions and F1 by score as PNG files."""
        from boxops_numpy.plots import charts  # Matplotlib is slow to import

        classes = [
            charts.ClassResult(name, row["truths"], row["AP"], self.counted_aps[name], *curve)
            for name, curve in self.curves.items()
            for row in [self.per_class[name]]
        ]
        iou, best = self.counted_iou, self._best_score
        scores = f"scores ≥ {best} (the best F1)" if best else self._scores
        figures = (
            charts.precision_recall(classes, iou),
            charts.ap(classes, f"Box AP by class ({self._rules}): mAP {cell(self.mAP)}"),
            charts.confusion(
                list(self.per_class), self.confusions, f"Confusions at IoU {iou:g},\nof {scores}"
            ),
            charts.f1(*self.pooled_curve, iou, best),
        )
        files = [Path(folder, f"{name}.png") for name in PLOTS]
        for figure, file in zip(figures, files, strict=True):
            charts.save(figure, file)
        return files

    @property
    def cap_in_words(self) -> str:
        if self.max_detections is None:
            return "no cap on detections"
        return f"at most {counted(self.max_detections, 'detection')} for each image and class"

    @property
    def _rules(self) -> str:
        first, *others = self.iou_thresholds
        return f"{self.protocol}, IoU {first:g}" + (f" to {others[-1]:g}" if others else "")

    @property
    def _scores(self) -> str:
        return "all scores" if self.min_score is None else f"scores >= {self.min_score}"

    @property
    def _best_score(self) -> str:
        """With all its digits: rounded, it would keep other detections."""
        return repr(self.best_f1["score_threshold"]) if self.best_f1 else ""

    def __repr__(self) -> str:
        images = f"{counted(self.images, 'image')}, {self.images_without_detections:,}"
        heading = f"Box AP ({self._rules}), {self.cap_in_words}\n{images} with no detections"
        parts = [heading, self._class_table()]
        if self.stats:
            for kind in ("AP", "AR"):
                stats = {key: value for key, value in self.stats.items() if key.startswith(kind)}
                parts.append(table([stats.keys(), stats.values()]))
        if found := self.diagnosis:
            tables = [(key, *row.values()) for key, row in found.items() if isinstance(row, dict)]
            parts.append(
                table([("diagnosis", *_COUNTS), *tables])
                + f"\nmean IoU {cell(found['mean_iou'])}, "
                f"class accuracy {cell(found['class_accuracy'])}"
            )
        return "\n\n".join([*parts, "\n".join(self._summary())])

    def _class_table(self) -> str:
        keys = ["truths", "AP", *["AP50"] * math.isclose(self.counted_iou, 0.5), *_COUNTS]
        rows = {name: row for name, row in self.per_class.items() if row["truths"]}
        lines = [(name, *map(row.get, keys)) for name, row in rows.items()]
        if others := [
            row["fp"] for row in self.per_class.values() if row["fp"] and not row["truths"]
        ]:
            folded = {"truths": 0, "tp": 0, "fp": sum(others), "fn": 0}
            lines.append((f"({counted(len(others), 'class')}, no truths)", *map(folded.get, keys)))
        total = {
            key: sum(row[key] for row in self.per_class.values()) for key in ("truths", *_COUNTS)
        }
        ap50 = sum(self.counted_aps[name] for name in rows) / len(rows) if rows else None
        lines.append(("all", *map((total | {"AP": self.mAP, "AP50": ap50}).get, keys)))
        return (
            table([("class", *keys), *lines])
            + f"\ntp, fp and fn count detections of {self._scores}, at IoU {self.counted_iou:g}"
        )

    def _summary(self) -> list[str]:
        lines = [f"mAP {cell(self.mAP)} ({self._rules})"]
        if best := self.best_f1:
            lines.append(
                f"best F1 {best['f1']:.4f} at score >= {self._best_score}: "
                f"precision {best['precision']:.4f}, recall {best['recall']:.4f}"
            )
        return lines + note_lines(self.notes)
