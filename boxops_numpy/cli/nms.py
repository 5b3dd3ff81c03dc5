"""`boxops nms`: filters detection files."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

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
    # Distances, unlike ratios of areas, change with a stretched axis.
    if method.metric == "diou" and side.relative:
        sizes = images.own_sizes(side, side.boxes, images.resolve(arguments.image_sizes))
        kept, results = method.apply(side.boxes.scaled(sizes))
        moved = (results.xywh != side.boxes[kept].scaled(sizes[kept]).xywh).any(1, keepdims=True)
        xywh = np.where(moved, results.scaled(1 / sizes[kept]).xywh, side.boxes.xywh[kept])
        results = replace(results, xywh=xywh)
    else:
        kept, results = method.apply(side.boxes)
    write_kept(side, kept, results, arguments.output)
    data = {"detections": len(side.boxes), "kept": len(kept), "output": str(arguments.output)}
    summary = "kept {kept:,} of {detections:,} detections in {output}".format(**data)
    return data | ({"notes": notes} if notes else {}), "\n".join([summary, *note_lines(notes)])
