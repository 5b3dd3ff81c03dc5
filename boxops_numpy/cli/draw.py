"""`boxops draw`: one image's boxes."""

import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxops_numpy.cli import inputs
from boxops_numpy.dataset import Id
from boxops_numpy.evaluation.drawing import captions, match_groups, nms_groups
from boxops_numpy.evaluation.protocols import Protocol
from boxops_numpy.evaluation.suppression import Suppression
from boxops_numpy.files import image_names, images
from boxops_numpy.files.join_classes import named
from boxops_numpy.files.side import as_id, as_name, some
from boxops_numpy.plots import charts
from boxops_numpy.plots.overlay import Groups, overlay
from boxops_numpy.readings.choices import ClassNumbers
from boxops_numpy.terminal import note_lines


def run(arguments: Namespace) -> tuple[dict[str, Any], str]:
    photos = inputs.photos(arguments)
    inputs.protect(arguments, arguments.output)
    if arguments.photo and arguments.image_sizes is None:
        arguments.image_sizes = images.size_of(arguments.photo)
    name, groups, notes = (_matches if arguments.truth else _suppression)(arguments)
    photo = arguments.photo or (photos and photos.find([name])[0])
    charts.save(overlay(groups, photo), arguments.output)
    counts = {group: len(boxes) for group, (boxes, _) in groups.items()}
    summary = ", ".join(f"{count:,} {group}" for group, count in counts.items())
    data = {"image": name, **counts, "output": str(arguments.output)}
    text = "\n".join([f"drew {summary} in {arguments.output}", *note_lines(notes)])
    return data | ({"notes": notes} if notes else {}), text


def _choose(arguments: Namespace, ids: Sequence[Id], names: Sequence[str]) -> int:
    if not ids:
        raise ValueError(f"{arguments.detections}: there are no detections to draw")
    if arguments.image is None and len(ids) == 1:
        return 0
    wanted = as_name(arguments.image or (arguments.photo.as_posix() if arguments.photo else ""))
    stem = image_names.without_suffix(wanted.rpartition("/")[2])
    if wanted in (stems := image_names.shortest(names)):
        return stems.index(wanted)
    if as_id(wanted) in ids:
        return ids.index(as_id(wanted))
    if (place := image_names.find([wanted], names, "the image")[0]) >= 0:
        return place
    raise ValueError(f"--image must be one of {some(stems)}, got {stem or None!r}")


def _matches(arguments: Namespace) -> tuple[str, Groups, list[str]]:
    protocol = Protocol(arguments.protocol, arguments.iou)
    dataset = inputs.dataset(arguments, protocol, "all")
    image = _choose(arguments, dataset.images, dataset.image_names)
    truths, detections = dataset.truths, dataset.detections
    own = replace(
        dataset,
        truths=truths[truths.images == image],
        detections=detections[detections.images == image],
    )
    return dataset.image_names[image], match_groups(own, protocol.suited_to(dataset)), dataset.notes


def _suppression(arguments: Namespace) -> tuple[str, Groups, list[str]]:
    side, notes = inputs.detections_alone(arguments)
    image = _choose(arguments, side.images.ids, side.images.titles)
    least_score = -math.inf if arguments.min_score is None else arguments.min_score
    found = side.boxes[(side.boxes.images == image) & (side.boxes.scores >= least_score)]
    if arguments.image_sizes and side.relative:
        found = found.scaled(images.own_sizes(side, found, images.resolve(arguments.image_sizes)))
    found = found[np.argsort(-found.scores, kind="stable")]
    kept, _ = Suppression(arguments.iou).apply(found)
    numbers = ClassNumbers(side.source.first_class, side.source.numbering)
    classes = named(side, numbers.of_detections(side.classes.ids, list(side.names))).titles
    groups = nms_groups(found.shapes, kept, captions(found[kept], classes))
    return side.images.titles[image], groups, notes
