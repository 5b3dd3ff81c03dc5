"""`boxops nms`: filters detection files."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from boxops_numpy.cli import inputs
from boxops_numpy.files import images
from boxops_numpy.files.writing import write_kept
from boxops_numpy.terminal import note_lines


def run(arguments: Namespace) -> tuple[dict[str, Any], str]:
    inputs.protect(arguments, arguments.output)
    method, setting, value = inputs.suppression(arguments, arguments.iou)
    if value is not None:
        method = replace(method, **{setting: value})
    side, notes = inputs.detections_alone(arguments)
    found = side.boxes
    if method.metric == "diou":  # distances, unlike ratios of areas, change with a stretched axis
        found = images.own_pixels(side, found, images.resolve(arguments.image_sizes))
    kept, scores = method.apply(found)
    write_kept(side, kept, scores, arguments.output)
    data = {"detections": len(side.boxes), "kept": len(kept), "output": str(arguments.output)}
    summary = "kept {kept:,} of {detections:,} detections in {output}".format(**data)
    return data | ({"notes": notes} if notes else {}), "\n".join([summary, *note_lines(notes)])
