"""`boxops draw`: one image's boxes."""

import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxops_numpy.cli import inputs
from boxops_numpy.dataset import Id
from boxops_numpy.evaluation.drawing import captions, match_groups, nms_groups
from boxops_numpy.evaluation.protocols import Protocol
from boxops_numpy.evaluation.suppression import Suppression
from boxops_numpy.files import images
from boxops_numpy.files.reading import read
from boxops_numpy.files.side import as_id, as_name, some
from boxops_numpy.plots import charts
from boxops_numpy.plots.overlay import Groups, overlay


def run(arguments: Namespace) -> tuple[dict[str, Any], str]:
    photos = images.list_photos(arguments.image_sizes) or {}
    if arguments.photo and arguments.image_sizes is None:
        arguments.image_sizes = images.upright_size(arguments.photo)
    stem, groups = (_matches if arguments.truth else _suppression)(arguments)
    arguments.photo = arguments.photo or photos.get(stem)
    inputs.protect(arguments, arguments.output)
    charts.save(overlay(groups, arguments.photo), arguments.output)
    counts = {name: len(boxes) for name, (boxes, _) in groups.items()}
    summary = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    data = {"image": stem, **counts, "output": str(arguments.output)}
    return data, f"drew {summary} in {arguments.output}"


def _choose(arguments: Namespace, ids: Sequence[Id], stems: Sequence[str]) -> int:
    if not ids:
        raise ValueError(f"{arguments.detections}: there are no detections to draw")
    if arguments.image is None and len(ids) == 1:
        return 0
    wanted = as_name(arguments.image or (arguments.photo.stem if arguments.photo else ""))
    for key, keys in ((wanted, stems), (as_id(wanted), ids), (Path(wanted).stem, stems)):
        if key in keys:
            return keys.index(key)
    raise ValueError(f"--image must be one of {some(stems)}, got {wanted or None!r}")


def _matches(arguments: Namespace) -> tuple[str, Groups]:
    protocol = Protocol(arguments.protocol, arguments.iou)
    dataset = inputs.dataset(arguments, protocol)
    image = _choose(arguments, dataset.images, dataset.stems)
    truths, detections = dataset.truths, dataset.detections
    own = replace(
        dataset,
        truths=truths[truths.images == image],
        detections=detections[detections.images == image],
    )
    return dataset.stems[image], match_groups(own, protocol)


def _suppression(arguments: Namespace) -> tuple[str, Groups]:
    side = read(inputs.source(arguments, "detection"), "detection")
    image = _choose(arguments, side.images.ids, side.images.titles)
    found = images.own_pixels(side, arguments.image_sizes) if arguments.image_sizes else side.boxes
    least_score = -math.inf if arguments.min_score is None else arguments.min_score
    found = found[(found.images == image) & (found.scores >= least_score)]
    found = found[np.argsort(-found.scores, kind="stable")]
    kept, _ = Suppression(arguments.iou).apply(found)
    kept_captions = captions(found[kept], side.classes.titles)
    return side.images.titles[image], nms_groups(found.xyxy, kept, kept_captions)
