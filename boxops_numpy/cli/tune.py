"""`boxops tune`: mAP against the NMS threshold."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from boxops_numpy.cli import inputs
from boxops_numpy.evaluation.protocols import Protocol
from boxops_numpy.evaluation.scoring import score
from boxops_numpy.files.images import ASK_FOR_SIZES
from boxops_numpy.terminal import note_lines, progress, table

_VALUES = [step / 20 for step in range(1, 20)]


def run(arguments: Namespace) -> tuple[dict[str, Any], str]:
    inputs.protect(arguments, arguments.plot)
    method, setting, values = inputs.suppression(arguments, arguments.thresholds)
    protocol = Protocol(arguments.protocol, arguments.iou, arguments.max_detections)
    dataset = inputs.dataset(arguments, protocol, arguments.subset)
    if method.metric == "diou" and not dataset.in_pixels:
        raise ValueError(f"--metric diou needs the images' sizes. {ASK_FOR_SIZES}")
    raw = dataset.detections
    unfiltered = score(dataset, protocol)
    without = unfiltered.mAP
    if without is None:
        raise ValueError(f"{arguments.truth}: no box to find, so there is no mAP to tune")

    values = sorted(values or _VALUES)
    trials: list[dict[str, Any]] = []
    for value in progress(values, "tuning"):
        kept, results = replace(method, **{setting: value}).apply(raw)
        report = score(replace(dataset, detections=results), protocol)
        trials.append({setting: value, "mAP": report.mAP, "kept": len(kept)})
    best = max(trials, key=lambda trial: trial["mAP"])
    notes = unfiltered.notes
    if not method.soft and best["kept"] == len(raw):
        notes.append("the best setting drops nothing: have these detections been through NMS?")
    if arguments.plot:
        from boxops_numpy.plots import charts  # Matplotlib is slow to import

        figure = charts.tuning(setting, values, [trial["mAP"] for trial in trials], without)
        charts.save(figure, arguments.plot)

    rows = [(f"{trial[setting]:g}", trial["mAP"], trial["kept"]) for trial in trials]
    lines = [
        table([(setting, "mAP", "kept"), *rows, ("no NMS", without, len(raw))]),
        f"\nbest: {setting} {best[setting]:g}, box mAP {best['mAP']:.4f} "
        f"({protocol.name}, {unfiltered.cap_in_words})",
        *note_lines(notes),
    ]
    data = {"best": best, "trials": trials, "mAP_without_nms": without, "notes": notes}
    return data, "\n".join(lines)
