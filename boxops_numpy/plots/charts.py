"""Plots of a report, and of a search for an NMS setting."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from boxops_numpy.files.outputs import staged
from boxops_numpy.plots.style import BLUE, GREEN, GREY, RED, as_typed, new_axes, shortened
from boxops_numpy.terminal import counted

_MARK = "boxops"
_NAMED_CURVES, _BARS, _MATRIX_CLASSES = 10, 100, 30


class ClassResult(NamedTuple):
    """A class that has truths. The arrays have a point for each true positive, by falling score."""

    name: str
    truths: int
    ap: float
    counted_ap: float  # at the IoU threshold of the arrays
    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def save(figure: Figure, file: Path) -> None:
    with staged(file) as draft:
        kind = file.suffix[1:].lower() or "png"
        figure.savefig(draft, format=kind, metadata={"Software": _MARK} if kind == "png" else None)


def is_ours(file: Path) -> bool:
    """Whether `save` wrote this PNG file, which then is no photo."""
    with file.open("rb") as opened:
        return f"tEXtSoftware\0{_MARK}".encode() in opened.read(256)


def _remark(shown: int, count: int) -> str:
    return f"\nthe {shown} commonest of {count:,} classes" * (count > shown)


def _commonest(classes: Sequence[ClassResult], count: int) -> list[ClassResult]:
    return sorted(classes, key=lambda result: -result.truths)[:count]


def precision_recall(classes: Sequence[ClassResult], iou: float) -> Figure:
    figure, axes = new_axes(8.5, 5)
    named = _commonest(classes, _NAMED_CURVES)
    recalls = np.linspace(0, 1, 1001)
    envelopes = {}
    for result in classes:
        envelope = np.maximum.accumulate(np.append(result.precision, 0)[::-1])[::-1]
        envelopes[result.name] = envelope[np.searchsorted(result.recall, recalls)]
    lines = [axes.plot(recalls, envelopes[result.name], linewidth=1)[0] for result in named]
    labels = [f"{shortened(result.name)}: AP {result.counted_ap:.3f}" for result in named]
    if len(envelopes) > 1:
        lines += axes.plot(recalls, np.mean(list(envelopes.values()), 0), "k", linewidth=2.5)
        labels.append(f"all classes: mAP {np.mean([c.counted_ap for c in classes]):.3f}")
    if lines:
        # Labels are set afterwards, because a legend may drop those that start with "_".
        legend = figure.legend(lines, ["-"] * len(lines), loc="outside right center", frameon=False)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **as_typed())
    axes.set(xlabel="recall", ylabel="precision (envelope)", xlim=(0, 1.01), ylim=(0, 1.02))
    axes.set_title(f"Precision and recall at IoU {iou:g}{_remark(len(named), len(classes))}")
    axes.grid(alpha=0.3)
    return figure


def f1(
    scores: np.ndarray, precision: np.ndarray, recall: np.ndarray, iou: float, best: str
) -> Figure:
    """The arrays are over all classes together, by falling score. `best` spells the best score."""
    figure, axes = new_axes(7, 4.5)
    if len(scores):
        values = 2 * precision * recall / (precision + recall)
        for name, curve, style in (
            ("precision", precision, {"color": GREEN, "linestyle": "--"}),
            ("recall", recall, {"color": GREY, "linestyle": ":"}),
            ("F1", values, {"color": BLUE, "linewidth": 2.5}),
        ):
            axes.step(scores, curve, where="post", label=name, **style)
        top = values.argmax()
        label = f"best F1 {values[top]:.3f} at score ≥ {best}"
        axes.plot(scores[top], values[top], "o", color=RED, label=label)
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
    axes.set(xlabel="lowest score kept", ylim=(0, 1.02))
    axes.set_title(f"F1 against the score, at IoU {iou:g}, over all classes together")
    axes.grid(alpha=0.3)
    return figure


def ap(classes: Sequence[ClassResult], heading: str) -> Figure:
    shown = sorted(_commonest(classes, _BARS), key=lambda result: result.ap)
    places = range(len(shown))
    figure, axes = new_axes(7.5, 1.5 + 0.2 * len(shown))
    bars = axes.barh(places, [result.ap for result in shown], color=BLUE)
    texts = [f"{result.ap:.3f} ({counted(result.truths, 'truth')})" for result in shown]
    axes.bar_label(bars, texts, padding=3, fontsize=8)
    axes.set_yticks(places, [shortened(result.name) for result in shown], fontsize=9, **as_typed())
    axes.set(xlabel="AP", xlim=(0, 1.35), ylim=(-0.7, max(len(shown), 1) - 0.3))
    axes.set_xticks(np.linspace(0, 1, 6))
    axes.set_title(heading + _remark(len(shown), len(classes)))
    return figure


def confusion(everything: Sequence[str], cells: np.ndarray, heading: str) -> Figure:
    """`cells` has the rows (true class, detected class, count). The background comes last."""
    truths = np.bincount(cells[:, 0], cells[:, 2], len(everything))
    present = [i for i in np.unique(cells[:, :2]) if i < len(everything)]
    names = [everything[i] for i in sorted(present, key=lambda i: -truths[i])[:_MATRIX_CLASSES]]
    remark = _remark(len(names), len(present))
    labels = [*map(shortened, names), *["(other classes)"] * bool(remark), "(background)"]
    shown = {name: place for place, name in enumerate(names)}
    places = np.array([*(shown.get(name, len(names)) for name in everything), len(labels) - 1])
    counts = np.zeros((len(labels),) * 2, np.int64)
    np.add.at(counts, tuple(places[cells[:, :2].T]), cells[:, 2])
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
    axes.set_title(heading + remark)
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
