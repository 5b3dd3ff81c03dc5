"""`boxops nms`: filters detection files."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from boxops_numpy.cli import inputs
from boxops_numpy.files.images import own_pixels
from boxops_numpy.files.reading import read
from boxops_numpy.files.writing import write_kept


def run(arguments: Namespace) -> tuple[dict[str, Any], str]:
    inputs.protect(arguments, arguments.output)
    method, setting, value = inputs.suppression(arguments, arguments.iou)
    if value is not None:
        method = replace(method, **{setting: value})
    side = read(inputs.source(arguments, "detection"), "detection")
    # Distances, unlike ratios of areas, change when one axis is stretched.
    found = own_pixels(side, arguments.image_sizes) if method.metric == "diou" else side.boxes
    kept, scores = method.apply(found)
    write_kept(side, arguments.detections, kept, scores, arguments.output)
    data = {"detections": len(side.boxes), "kept": len(kept), "output": str(arguments.output)}
    return data, "kept {kept:,} of {detections:,} detections in {output}".format(**data)
