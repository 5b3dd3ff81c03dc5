"""Makes one data set of the truth's files and the detections' files."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxops_numpy import readings
from boxops_numpy.dataset import Dataset, ScoredBoxes, SomeBoxes, Truths
from boxops_numpy.files import images, join_images
from boxops_numpy.files.images import ImageSizes, Photos
from boxops_numpy.files.join_classes import join_classes
from boxops_numpy.files.join_images import JoinedImages, Subset
from boxops_numpy.files.reading import inverted_boxes, read
from boxops_numpy.files.rotation import check_rotation
from boxops_numpy.files.side import Side, Source


def load(
    truth_source: str | Path | Source,
    detection_source: str | Path | Source,
    voc: bool,
    image_sizes: ImageSizes = None,
    min_score: float | None = None,
    subset: Subset = None,
    join_by: str | None = None,
    as_given: bool = False,
) -> Dataset:
    """`voc` tells whether the data set is for VOC's rules. The rest is as in `evaluate`."""
    if min_score is not None and math.isnan(min_score):
        raise ValueError("min_score must be a number, got nan")
    truth = read(truth_source, "truth")
    found = read(detection_source, "detection", truth)
    on_rotation = check_rotation({"truth": truth, "detection": found}, as_given)
    rotated = truth.boxes.corners is not None or found.boxes.corners is not None
    known_sizes = images.resolve(image_sizes, truth)
    photos = known_sizes if isinstance(known_sizes, Photos) else None
    joined = join_images.join_images(truth, found, voc, photos, subset, join_by)
    classes = join_classes(truth, found)
    truths = _renumbered(truth.boxes, joined.of_truth, classes.of_truth)
    detections = _renumbered(found.boxes, joined.of_detections, classes.of_detections)
    truths, detections, sizes, in_pixels = _in_pixels(
        truth, truths, found, detections, joined, known_sizes, voc and not rotated
    )
    if rotated:
        truths, detections = truths.as_rotated(), detections.as_rotated()

    faults, notes = [joined.fault, classes.fault], [*truth.notes, *found.notes, *classes.notes]
    if not in_pixels and not voc:
        notes.append(f"the statistics by size need the images' sizes. {images.ASK_FOR_SIZES}")
    for side, boxes, role in ((truth, truths, "truth"), (found, detections, "detection")):
        fault, remarks = inverted_boxes(side, role, as_given)
        faults.append(fault)
        notes += remarks if len(boxes) else [f"there are no {role}s"]
    notes += on_rotation + joined.notes
    dataset = Dataset(
        truths, detections, joined.ids, classes.names, joined.names, in_pixels, notes, min_score
    )

    fault = next(filter(None, faults), None)
    if not as_given:
        places = np.arange(len(joined.ids))
        choices = readings.Readings(
            (truth.fmt, found.fmt),
            joined.others,
            classes.others,
            not (truth.classes.names and found.classes.names),
            classes.declared,
            sizes,
            np.isin(places, joined.of_detections) if subset is None else None,
            ~np.isin(places, joined.of_truth) if subset is None else None,
            fault,
            found.row_order,
        )
        readings.check(dataset, choices)
    elif fault:
        raise ValueError(fault)

    if min_score is None:
        return dataset
    kept = detections[detections.scores >= min_score]
    if len(detections) and not len(kept):
        notes.append(f"no detection has a score of {min_score:g} or more")
    return replace(dataset, detections=kept)


def _renumbered(boxes: SomeBoxes, image_places: np.ndarray, label_places: np.ndarray) -> SomeBoxes:
    """The boxes of the images that count, with the data set's indices."""
    boxes = replace(
        boxes, images=image_places.take(boxes.images), labels=label_places.take(boxes.labels)
    )
    return boxes[boxes.images >= 0] if (image_places < 0).any() else boxes


def _in_pixels(
    truth: Side,
    truths: Truths,
    found: Side,
    detections: ScoredBoxes,
    joined: JoinedImages,
    known_sizes: images.KnownSizes,
    adds_a_pixel: bool,
) -> tuple[Truths, ScoredBoxes, np.ndarray, bool]:
    """Both sides in one unit, the images' sizes, and whether that unit is the pixel."""
    sizes = np.zeros((len(joined.ids), 2))
    for side, places in ((found, joined.of_detections), (truth, joined.of_truth)):
        known = images.are_known(side.sizes) & (places >= 0)
        sizes[places[known]] = side.sizes[known]
    if not (truth.relative or found.relative):
        return truths, detections, sizes, True
    sizes, in_pixels = images.complete(sizes, joined.names, known_sizes), True
    if known_sizes is None:
        idle = ~images.are_known(sizes)  # those whose size changes no match
        # IoU needs no sizes if both sides are relative, but for the pixel that VOC adds.
        if adds_a_pixel or truth.relative != found.relative:
            idle[np.intersect1d(truths.images, detections.images)] = False
        sizes[idle] = 1
        in_pixels = not any(
            side.relative and idle[boxes.images].any()
            for side, boxes in ((truth, truths), (found, detections))
        )
    truths = images.in_pixels(truth, truths, sizes, joined.names)
    return truths, images.in_pixels(found, detections, sizes, joined.names), sizes, in_pixels
