"""Plots of a report, and of a search for an NMS setting."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from boxops_numpy.evaluation.report import Report
from boxops_numpy.files.outputs import staged
from boxops_numpy.plots.style import BLUE, GREY, RED, as_typed, new_axes, shortened
from boxops_numpy.terminal import cell

_NAMED_CURVES, _BARS, _MATRIX_CLASSES = 10, 100, 30


def save(figure: Figure, file: Path) -> None:
    with staged(file) as draft:
        figure.savefig(draft, format=file.suffix[1:] or "png")


def save_report(report: Report, folder: Path) -> list[Path]:
    plots = {folder / f"{plot.__name__}.png": plot for plot in (precision_recall, ap, confusion)}
    for file, plot in plots.items():
        save(plot(report), file)
    return list(plots)


def _commonest(report: Report, names: Sequence[str], count: int) -> tuple[list[str], str]:
    """At most `count` of the classes, those with the most truths; and a remark if some are left."""
    rows = report.per_class
    chosen = sorted(names, key=lambda name: -rows[name]["tp"] - rows[name]["fn"])[:count]
    return chosen, f"\nthe {count} commonest of {len(names):,} classes" * (len(names) > count)


def precision_recall(report: Report) -> Figure:
    figure, axes = new_axes(8, 5)
    named, remark = _commonest(report, list(report.curves), _NAMED_CURVES)
    recalls = np.linspace(0, 1, 1001)
    envelopes = {}
    for name, curve in report.curves.items():
        envelope = np.maximum.accumulate(np.append(curve.precision, 0)[::-1])[::-1]
        envelopes[name] = envelope[np.searchsorted(curve.recall, recalls)]
    lines = [axes.plot(recalls, envelopes[name], linewidth=1)[0] for name in named]
    labels = list(map(shortened, named))
    if len(envelopes) > 1:
        lines += axes.plot(recalls, np.mean(list(envelopes.values()), 0), "k", linewidth=2.5)
        labels.append("mean of all classes")
    if lines:
        # Labels are set afterwards, because a legend may drop those that start with "_".
        legend = figure.legend(lines, ["-"] * len(lines), loc="outside right center", frameon=False)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **as_typed())
    axes.set(xlabel="recall", ylabel="precision (envelope)", xlim=(0, 1.01), ylim=(0, 1.02))
    axes.set_title(f"Precision and recall at IoU {report.counted_iou:g}{remark}")
    axes.grid(alpha=0.3)
    return figure


def ap(report: Report) -> Figure:
    names, remark = _commonest(report, list(report.curves), _BARS)
    names.sort(key=lambda name: report.per_class[name]["AP"])
    figure, axes = new_axes(7, 1.5 + 0.2 * len(names))
    bars = axes.barh(
        range(len(names)), [report.per_class[name]["AP"] for name in names], color=BLUE
    )
    axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=8)
    axes.set_yticks(range(len(names)), map(shortened, names), fontsize=9, **as_typed())
    axes.set(xlabel="AP", xlim=(0, 1.1), ylim=(-0.7, max(len(names), 1) - 0.3))
    axes.set_title(f"AP by class ({report.protocol}): mAP {cell(report.mAP)}{remark}")
    return figure


def confusion(report: Report) -> Figure:
    everything = list(report.per_class)
    present = [everything[i] for i in np.unique(report.confusions[:, :2]) if i < len(everything)]
    names, remark = _commonest(report, present, _MATRIX_CLASSES)
    labels = [*map(shortened, names), *["(other classes)"] * bool(remark), "(background)"]
    shown = {name: place for place, name in enumerate(names)}
    places = np.array([*(shown.get(name, len(names)) for name in everything), len(labels) - 1])
    counts = np.zeros((len(labels),) * 2, np.int64)
    np.add.at(counts, tuple(places[report.confusions[:, :2].T]), report.confusions[:, 2])
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)

    side = 4.5 + 0.22 * len(labels)
    figure, axes = new_axes(side + 1, side)
    image = axes.imshow(shares, aspect="auto", cmap="Blues", norm=PowerNorm(0.5, 0, 1))
    figure.colorbar(image, shrink=0.6, label="share of the row")
    for row, column in np.argwhere(counts):
        color = "white" if shares[row, column] > 0.35 else "black"
        size = 9 if len(labels) < 15 else 6.5
        axes.text(column, row, counts[row, column], ha="center", va="center", c=color, size=size)
    axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=9, **as_typed())
    axes.set_yticks(range(len(labels)), labels, fontsize=9, **as_typed())
    axes.set(xlabel="detected as", ylabel="truth")
    scores = f", score ≥ {report.best_f1['score_threshold']:.3g}" if report.best_f1 else ""
    axes.set_title(f"Confusions at IoU {report.counted_iou:g}{scores}{remark}")
    return figure


def tuning(setting: str, values: Sequence[float], maps: Sequence[float], without: float) -> Figure:
    figure, axes = new_axes(6, 3.6)
    best = int(np.argmax(maps))
    axes.plot(values, maps, ".-", color=BLUE)
    axes.plot(values[best], maps[best], "o", color=RED, label=f"best: {values[best]:g}")
    axes.axhline(without, color=GREY, linestyle="--", label="no NMS")
    axes.set(xlabel=f"NMS {setting}", ylabel="mAP")
    axes.legend()
    axes.grid(alpha=0.3)
    return figure
