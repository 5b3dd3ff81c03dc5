"""The result of an evaluation."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxops_numpy.terminal import cell, printable, table

_COUNTS = ("tp", "fp", "fn")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Curve(NamedTuple):
    """A point for each true positive of a class, by falling score."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Prints as a table. A value that is not defined is `None`.

    Attributes:
        counted_iou: the IoU threshold of the counts, curves, best F1, confusions and diagnosis.
        stats: COCO's statistics, under that protocol.
        per_class: name -> `AP`, `tp`, `fp`, `fn`.
        curves: name -> its precision-recall curve, for the classes that have truths.
        best_f1: `score_threshold` (keep the scores at or above it), `f1`, `precision`, `recall`.
        confusions: the rows (true class, detected class, count) of `confusion_matrix()`.
        notes: what looks odd in the input.
    """

    protocol: str
    images: int
    iou_thresholds: list[float]
    counted_iou: float
    mAP: float | None
    stats: dict[str, float | None] | None
    per_class: dict[str, dict[str, Any]]
    curves: dict[str, Curve]
    best_f1: dict[str, float] | None
    confusions: np.ndarray
    diagnosis: dict[str, Any] | None
    notes: list[str]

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
        data = {name: value for name, value in vars(self).items() if name != "curves"}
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
        writer.writerow(("class", "AP", *_COUNTS))
        for name, row in self.per_class.items():
            writer.writerow(("'" * name.startswith(_FORMULA_STARTS) + name, *row.values()))
        return text.getvalue()

    def save_plots(self, folder: str | Path) -> list[Path]:
        """Writes precision-recall, AP by class and the confusion matrix as PNG files."""
        from boxops_numpy.plots import charts  # Matplotlib is slow to import

        classes = [
            charts.ClassResult(
                name, row["tp"] + row["fn"], row["AP"], row["AP"], *self.curves[name]
            )
            for name, row in self.per_class.items()
            if name in self.curves
        ]
        iou = self.counted_iou
        figures = {
            "precision_recall": charts.precision_recall(classes, iou),
            "ap": charts.ap(classes, f"AP by class ({self.protocol}): mAP {cell(self.mAP)}"),
            "confusion": charts.confusion(
                list(self.per_class), self.confusions, f"Confusions at IoU {iou:g}"
            ),
        }
        for name, figure in figures.items():
            charts.save(figure, Path(folder, f"{name}.png"))
        return [Path(folder, f"{name}.png") for name in figures]

    def __repr__(self) -> str:
        rows = [(name, *row.values()) for name, row in self.per_class.items() if _occurs(row)]
        totals = [sum(row[key] for row in self.per_class.values()) for key in _COUNTS]
        parts = [table([("class", "AP", *_COUNTS), *rows, ("all", self.mAP, *totals)])]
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

    def _summary(self) -> list[str]:
        first, *others = self.iou_thresholds
        ious = f"{first:g} to {others[-1]:g}" if others else f"{first:g}"
        images = f"{self.images:,} image" + "s" * (self.images != 1)
        lines = [
            f"mAP {cell(self.mAP)} ({self.protocol}, IoU {ious}, {images}); "
            f"counts at IoU {self.counted_iou:g}"
        ]
        if self.best_f1:
            lines.append(
                "best F1 {f1:.4f} at score >= {score_threshold:.6g}: "
                "precision {precision:.4f}, recall {recall:.4f}".format(**self.best_f1)
            )
        return lines + [f"note: {printable(note)}" for note in self.notes]


def _occurs(row: dict[str, Any]) -> bool:
    return any(row[key] for key in _COUNTS)
