"""Joins the truth and the detections, which may number their images and classes differently."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxops_numpy.dataset import Boxes, Dataset, Id, distinct_names, id_order
from boxops_numpy.files import images
from boxops_numpy.files.images import ImageSizes
from boxops_numpy.files.reading import read
from boxops_numpy.files.side import RENUMBER, Catalog, Side, Source, as_id, some

# What the two sides share: each key's title, and each side's entries as indices into them.
Joined = tuple[dict[Id, str], np.ndarray, np.ndarray]

_FAR = 0.1  # at most this share of a side's boxes stick out by this share of their image


def load(
    truth_source: str | Path | Source,
    detection_source: str | Path | Source,
    voc: bool,
    image_sizes: ImageSizes = None,
    min_score: float | None = None,
) -> Dataset:
    if min_score is not None and math.isnan(min_score):
        raise ValueError("min_score must be a number, got nan")
    truth, found = read(truth_source, "truth"), read(detection_source, "detection")
    if truth.is_one_image and found.is_one_image:  # whatever the two files are called
        found = replace(found, images=truth.images)
    titles, truth_images, found_images = _join_images(truth, found, voc, image_sizes)
    stems = list(titles.values())
    (classes, truth_labels, found_labels), notes = _join_classes(truth, found)
    truths, detections = (
        replace(
            side.boxes, images=places.take(side.boxes.images), labels=labels.take(side.boxes.labels)
        )
        for side, places, labels in (
            (truth, truth_images, truth_labels),
            (found, found_images, found_labels),
        )
    )

    sizes = np.zeros((len(stems), 2))
    for side, places in ((found, found_images), (truth, truth_images)):
        known = images.are_known(side.sizes) & (places >= 0)
        sizes[places[known]] = side.sizes[known]
    in_pixels = True
    if truth.relative or found.relative:
        sizes = images.complete(sizes, stems, image_sizes)
        if image_sizes is None:
            idle = ~images.are_known(sizes)  # those whose size changes no match
            # IoU needs no sizes if both sides are relative, but for the pixel that VOC adds.
            if voc or truth.relative != found.relative:
                idle[np.intersect1d(truths.images, detections.images)] = False
            sizes[idle] = 1
            in_pixels = not any(
                side.relative and idle[boxes.images].any()
                for side, boxes in ((truth, truths), (found, detections))
            )
        truths = images.in_pixels(truth, truths, sizes, stems)
        detections = images.in_pixels(found, detections, sizes, stems)
    if not in_pixels and not voc:
        notes.append(f"the statistics by size need the images' sizes. {images.ASK_FOR_SIZES}")

    notes += _oddities(truth, truths, sizes, "truth")
    notes += _oddities(found, detections, sizes, "detection")
    if min_score is not None:
        detections = detections[detections.scores >= min_score]
        if len(found.boxes) and not len(detections):
            notes.append(f"no detection has a score of {min_score:g} or more")
    names = distinct_names(list(classes), list(classes.values()))
    return Dataset(truths, detections, list(titles), names, stems, in_pixels, notes)


def _oddities(side: Side, boxes: Boxes, sizes: np.ndarray, role: str) -> Iterator[str]:
    """`boxes` are the side's, in pixels and with `images` that index `sizes`."""
    if not len(boxes):
        yield f"there are no {role}s"
    if side.layout not in ("coco", "voc"):  # text does not say what its numbers mean
        own = sizes[boxes.images]
        beyond = np.maximum(-boxes.xywh[:, :2], boxes.xyxy[:, 2:] - own)
        outside = (beyond > _FAR * own).any(1) & (own.min(1) > (0 if side.relative else 1))
        if outside.sum() > _FAR * len(boxes):
            yield (
                f"{side.locate(int(outside.argmax()))}: the box lies far outside its image, as "
                f"{outside.mean():.0%} of the {role}s do. "
                f"Check --{role}-layout (now {side.layout})."
            )
    inverted = np.flatnonzero((side.boxes.xywh[:, 2] < 0) | (side.boxes.xywh[:, 3] < 0))
    if len(inverted):
        yield (
            f"{side.locate(inverted[0])}: a box with a negative width or height overlaps "
            f"nothing ({len(inverted):,} in the file)"
        )


def _keys(truth: Catalog, found: Catalog) -> tuple[Sequence[Id], Sequence[Id]]:
    """Names if both sides have them, else ids. Some tools write the truth's names as their ids."""
    if truth.names and found.names:
        return truth.names, found.names
    if truth.names and not set(found.ids) <= set(truth.ids):
        names_as_ids = [as_id(name) for name in truth.names]
        if set(found.ids) <= set(names_as_ids):
            return names_as_ids, found.ids
    return truth.ids, found.ids


def _used(keys: Sequence[Id], column: np.ndarray) -> list[Id]:
    return [keys[i] for i in np.flatnonzero(np.bincount(column)).tolist()]


def _first(side: Side, column: np.ndarray, keys: Sequence[Id], key: Id) -> str:
    """The place of the first box whose entry in `column` stands for `key`."""
    return side.locate(int(np.argmax(np.array([other == key for other in keys])[column])))


def _folded(key: Id) -> str:
    return re.sub(r"[ _.-]", "", unicodedata.normalize("NFKC", str(key)).casefold())


def _places(order: Sequence[Id], *sides: Sequence[Id]) -> list[np.ndarray]:
    index = {key: i for i, key in enumerate(order)}
    return [np.array([index.get(key, -1) for key in keys], np.int32) for keys in sides]


def _join_images(truth: Side, found: Side, voc: bool, image_sizes: ImageSizes) -> Joined:
    keys, found_keys = _keys(truth.images, found.images)
    titles = dict(zip(keys, truth.images.titles, strict=True))
    if len(titles) < len(keys):
        raise ValueError(f"{truth.files[0].parent}: two images' names stand for the same id")
    used = _used(found_keys, found.boxes.images)
    strangers = [key for key in used if key not in titles]
    if truth.layout == "yolo":  # a background image has no label file
        photos = images.list_photos(image_sizes)
        if photos is not None:
            stems = {key: stem for stem in photos for key in (stem, as_id(stem))}
            titles |= {key: stems[key] for key in strangers if key in stems}
        elif not titles.keys().isdisjoint(found_keys):
            titles |= {key: str(key) for key in strangers}
    for key in strangers:
        if key not in titles:
            place = _first(found, found.boxes.images, found_keys, key)
            raise ValueError(f"{place}: the truth has no image {key!r}. It has {some(keys)}.")

    # This order breaks ties of score.
    ranks: dict[Id, Id] = dict(titles)
    if truth.layout == "coco" and not (voc and truth.images.names):
        ranks = dict(zip(keys, truth.images.ids, strict=True))
    order = sorted(titles, key=lambda key: id_order(ranks[key]))
    places, found_places = _places(order, keys, found_keys)
    return {key: titles[key] for key in order}, places, found_places


def _join_classes(truth: Side, found: Side) -> tuple[Joined, list[str]]:
    keys, found_keys = _keys(truth.classes, found.classes)
    titles = dict(zip(keys, truth.classes.titles, strict=True))
    used = _used(found_keys, found.boxes.labels)
    strangers = [key for key in used if key not in titles]
    if titles and used and len(strangers) == len(used):
        raise ValueError(
            f"{found.locate(0)}: no label in common: the truth has {some(keys)}, the detections "
            f"{some(used)}. {RENUMBER}"
        )
    spellings = {_folded(key): key for key in keys}
    for key in strangers:
        if isinstance(key, str) and _folded(key) in spellings:
            place = _first(found, found.boxes.labels, found_keys, key)
            raise ValueError(
                f"{place}: the truth has no class {key!r}, but has {spellings[_folded(key)]!r}. "
                "Spell them alike."
            )
    notes = [f"detected classes that the truth lacks: {some(strangers)}"] if strangers else []
    if strangers and not (truth.classes.names and found.classes.names):
        notes[0] += f". {RENUMBER}"

    for key, title in zip(found_keys, found.classes.titles, strict=True):
        if key not in titles or not truth.classes.names:
            titles[key] = title
    order = sorted(titles, key=id_order)
    places, found_places = _places(order, keys, found_keys)
    return ({key: titles[key] for key in order}, places, found_places), notes
