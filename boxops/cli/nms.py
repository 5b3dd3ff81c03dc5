"""`boxops nms`: filters detection files."""

from argparse import Namespace
from typing import Any

from boxops.cli import inputs
from boxops.evaluation.files.reading import read
from boxops.evaluation.files.writing import write_kept
from boxops.evaluation.suppression import Suppression


def run(arguments: Namespace) -> tuple[dict[str, Any], str]:
    inputs.protect(arguments, arguments.output)
    side = read(inputs.source(arguments, "detection"), "detection")
    kept, scores = Suppression(arguments.iou, arguments.class_agnostic).apply(side.boxes)
    write_kept(side, arguments.detections, kept, scores, arguments.output)
    data = {"detections": len(side.boxes), "kept": len(kept), "output": str(arguments.output)}
    return data, "kept {kept:,} of {detections:,} detections in {output}".format(**data)
