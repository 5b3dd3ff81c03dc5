"""From the lists of dicts of a validation loop to a data set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from boxops_numpy import readings
from boxops_numpy._formats import ROTATED_FORMATS, box_width
from boxops_numpy.dataset import (
    Dataset,
    Id,
    ScoredBoxes,
    Truths,
    are_fractions,
    are_inverted,
    distinct_names,
    geometry,
    id_order,
    many_are_inverted,
)
from boxops_numpy.readings.choices import ClassNumbers

Items = Sequence[Mapping[str, Any]]
Names = Sequence[str] | Mapping[int, str] | None

_OPTIONAL = {"area": np.nan, "iscrowd": 0, "difficult": 0}
_FEWEST_ANGLES = 20  # that can tell their unit
_FEW_PIXELS = 4  # a box this wide is no fraction of its image
_TABLED_LABELS = 1 << 20  # smaller labels are numbered through a table, which needs no sort


class Copier(NamedTuple):
    """How the caller's kind of array becomes NumPy's."""

    # The fast way: a copy of the values end to end, and the number of elements in each. It may
    # raise for anything unusual.
    concatenate: Callable[[list[Any]], tuple[np.ndarray, list[int]]]
    # The general way, for one value. The result goes to `np.asarray`.
    convert: Callable[[Any], Any]


ARRAYS = Copier(lambda arrays: (np.concatenate(arrays), [a.size for a in arrays]), np.asarray)


@dataclass(frozen=True)
class Columns:
    """One side of a batch, copied."""

    counts: list[int]  # boxes in each image
    values: dict[str, np.ndarray]


@dataclass(frozen=True)
class Batch:
    image_ids: list[Id | None]
    predictions: Columns
    targets: Columns


def read_batch(predictions: Items, targets: Items, fmt: str, copier: Copier = ARRAYS) -> Batch:
    width = box_width("fmt", fmt)
    for name, items in (("predictions", predictions), ("targets", targets)):
        if not isinstance(items, Sequence) or not all(hasattr(item, "get") for item in items):
            raise TypeError(f"{name} must be a list with a dict for each image, got {items!r:.80}")
    if len(predictions) != len(targets):
        raise ValueError(
            "predictions and targets must have the same length, "
            f"got {len(predictions)} and {len(targets)}"
        )
    found = _read_side("predictions", predictions, width, ("labels", "scores"), {}, copier)
    wanted = _read_side("targets", targets, width, ("labels",), _OPTIONAL, copier)
    ids = [t.get("image_id", p.get("image_id")) for p, t in zip(predictions, targets, strict=True)]
    return Batch([_image_id(key) for key in ids], found, wanted)


def _image_id(key: Any) -> Id | None:
    if key is None or isinstance(key, int | str):
        return key
    try:
        return key.item()
    except (AttributeError, RuntimeError, ValueError):
        raise ValueError(f"image_id must be one integer or a string, got {key!r:.80}") from None


def _read_side(
    name: str,
    items: Items,
    width: int,
    required: Sequence[str],
    optional: Mapping[str, float],
    copier: Copier,
) -> Columns:
    def values_of(key: str) -> list[Any]:
        try:
            return list(map(itemgetter(key), items))
        except KeyError:
            if key not in optional:
                index = next(i for i, item in enumerate(items) if key not in item)
                raise ValueError(
                    f"{name}[{index}] must have the key {key!r}, got {list(items[index])}"
                ) from None
        fill = optional[key]
        return [item.get(key, np.full(n, fill)) for item, n in zip(items, counts, strict=True)]

    boxes, counts = _join(name, "boxes", values_of("boxes"), None, copier, (width,))
    values = {"boxes": boxes}
    for key in required:
        values[key] = _join(name, key, values_of(key), counts, copier)[0]
    for key, fill in optional.items():
        if any(key in item for item in items):
            values[key] = _join(name, key, values_of(key), counts, copier)[0]
        else:
            values[key] = np.full(len(boxes), fill)

    def refuse(key: str, valid: np.ndarray, accepted: str) -> None:
        if not valid.all():
            row = np.argwhere(~valid)[0, 0]
            index = np.searchsorted(np.cumsum(counts), row, "right")
            raise ValueError(f"{name}[{index}][{key!r}] must be {accepted}, got {values[key][row]}")

    for key in ("boxes", *required):
        if values[key].dtype.kind == "f":
            refuse(key, np.isfinite(values[key]), "finite")
    if values["labels"].dtype.kind == "f":
        refuse("labels", values["labels"] % 1 == 0, "whole numbers")
    return Columns(counts, values)


def _join(
    name: str,
    key: str,
    values: list[Any],
    counts: list[int] | None,
    copier: Copier,
    row: tuple[int, ...] = (),
) -> tuple[np.ndarray, list[int]]:
    """A copy of the values end to end, and their lengths: `counts`, or any for boxes of a `row`."""
    with suppress(AttributeError, RuntimeError, TypeError, ValueError):
        joined, sizes = copier.concatenate(values)
        lengths = [size // row[0] for size in sizes] if row else sizes
        # One empty array of floats turns all labels into floats, which may round them.
        kinds = "biu" if key == "labels" else "biuf"
        plain = type(joined) is np.ndarray and joined.dtype.kind in kinds  # so not masked
        if plain and joined.shape[1:] == row and counts in (None, lengths):
            return joined, lengths
    # Lists, mixed devices, or a mistake.
    arrays = [
        _checked(f"{name}[{i}][{key!r}]", value, None if counts is None else counts[i], row, copier)
        for i, value in enumerate(values)
    ]
    return np.concatenate([np.empty((0, *row), bool), *arrays]), list(map(len, arrays))


def _checked(
    name: str, value: Any, length: int | None, row: tuple[int, ...], copier: Copier
) -> np.ndarray:
    if np.ma.is_masked(value):
        raise ValueError(f"{name} must have no masked entries: leave them out, or fill them")
    try:
        array = np.asarray(copier.convert(value))
    except (RuntimeError, TypeError, ValueError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of numbers, got {value!r:.80}")
    if not array.size:
        array = np.empty((0, *row), bool)  # widens no other array's type
    if length is None and array.shape[1:] != row:
        hint = ". Check the evaluator's fmt" * (array.shape[1:] in ((4,), (5,), (8,)))
        raise ValueError(f"{name} must have shape [N, {row[0]}], got {list(array.shape)}{hint}")
    if length is not None and array.shape != (length,):
        raise ValueError(
            f"{name} must have shape [{length}], a value for each box, got {list(array.shape)}"
        )
    return array


def merge(batches: Sequence[Batch], fmt: str, names: Names, as_given: bool = True) -> Dataset:
    """All batches as one data set. Of the images with one id, the first counts."""
    batches = batches or [read_batch([], [], fmt)]
    image_ids = [key for batch in batches for key in batch.image_ids]
    images, places = _order_images(image_ids)
    predictions = _concatenate([batch.predictions for batch in batches])
    targets = _concatenate([batch.targets for batch in batches])
    if len(images) < len(image_ids):
        _check_repeats(image_ids, targets)
    found, wanted = _without_repeats(predictions, places), _without_repeats(targets, places)
    ids, (labels, truth_labels) = _number_labels(found["labels"], wanted["labels"])

    known = names if isinstance(names, Mapping) else dict(enumerate(() if names is None else names))
    if names is not None and (unnamed := [i for i in ids if i not in known]):
        raise ValueError(f"names must have an entry for each label, got none for {unnamed[0]}")
    xywh, corners = geometry(wanted["boxes"], fmt)
    found_xywh, found_corners = geometry(found["boxes"], fmt)
    notes, fault = [], None
    has_angles = fmt in ("cxcywhr", "xywhr")
    if has_angles and (role := _in_radians(wanted["boxes"][:, 4], found["boxes"][:, 4])):
        notes.append(f"the angles of the {role} are all near 0: are they radians?")
        fault = f"{notes[0]} Convert them to counter-clockwise degrees, or pass as_given=True."
    sized = wanted["boxes"] if has_angles else xywh
    if negative := np.count_nonzero(are_inverted(sized)):
        notes.append(f"truths with a negative width or height: {negative:,}. Are they {fmt}?")
        if many_are_inverted(sized):
            fault = f"{notes[-1]} Pass their fmt, or as_given=True to count them as misses."
    if are_fractions(xywh):
        notes.append("the truths look like fractions of the image's size, but are read as pixels")
    fault = fault or _mixed_units(xywh, found_xywh)
    dataset = Dataset(
        Truths(
            wanted["images"],
            truth_labels,
            xywh,
            wanted["area"],
            wanted["iscrowd"] != 0,
            wanted["difficult"] != 0,
            corners=corners,
        ),
        ScoredBoxes(found["images"], labels, found_xywh, found["scores"], corners=found_corners),
        images,
        distinct_names(ids, [str(known.get(i, i)) for i in ids]),
        notes=notes,
    )
    if not as_given:
        given = None if fmt in ROTATED_FORMATS else fmt
        choices = readings.Readings(
            (given, given),
            classes=_other_numberings(ids, truth_labels),
            fault=fault,
            from_files=False,
        )
        readings.check(dataset, choices)
    return dataset


def _in_radians(truths: np.ndarray, predictions: np.ndarray) -> str | None:
    """The side whose angles spread as radians do, if any. As degrees they would hardly turn."""
    # Beside a side that is plainly in degrees, a full turn is as telling as half of one.
    limit = (
        6.3
        if any(len(a) and np.median(abs(a)) > 20 for a in (truths[:99], predictions[:99]))
        else 3.15
    )
    for role, angles in (("truths", truths), ("predictions", predictions)):
        if (
            len(angles) >= _FEWEST_ANGLES
            and 0.75 < abs(angles).max() < limit
            and (angles % 1).any()
        ):
            return role
    return None


def _mixed_units(truths: np.ndarray, found: np.ndarray) -> str | None:
    """The error for one side in fractions and the other in pixels, which can never overlap."""
    for name, xywh, others in (("targets", truths, found), ("predictions", found, truths)):
        is_relative = are_fractions(xywh) and not many_are_inverted(xywh)
        if is_relative and len(others) and np.median(others[:, 2:]) > _FEW_PIXELS:
            return (
                f"the {name} look like fractions of the image's size, and the other side like "
                "pixels. Scale them to pixels, or pass as_given=True."
            )
    return None


def _other_numberings(ids: list[int], truth_labels: np.ndarray) -> Iterator[readings.Renumbering]:
    places = np.flatnonzero(np.bincount(truth_labels)).tolist()
    truth_ids, given = [ids[i] for i in places], ClassNumbers()
    for numbers in given.others(ids, truth_ids):
        index = dict(zip(numbers.of_truth(truth_ids), places, strict=True))
        table = [index.get(key, -1) for key in numbers.of_detections(ids, truth_ids)]
        yield readings.Renumbering(numbers.change_from(given), np.array(table))


def _order_images(ids: list[Id | None]) -> tuple[list[Id], np.ndarray]:
    """The images by id, then those without one; and each arrival's place, or -1 for a repeat."""
    first = {key: i for i, key in reversed(list(enumerate(ids))) if key is not None}
    images = sorted(first, key=id_order)
    nameless = [i for i, key in enumerate(ids) if key is None]
    places = np.full(len(ids), -1, np.int32)
    places[[first[key] for key in images] + nameless] = np.arange(len(images) + len(nameless))
    return [*images, *nameless], places


def _concatenate(sides: list[Columns]) -> Columns:
    values = {
        key: np.concatenate(
            [side.values[key] for side in sides],
            dtype=np.int64 if key == "labels" else np.float64,
            casting="unsafe",
        )
        for key in sides[0].values
    }
    return Columns([count for side in sides for count in side.counts], values)


def _check_repeats(image_ids: list[Id | None], targets: Columns) -> None:
    """A sampler may repeat an image. Other truths under the same id are another image."""
    table = np.column_stack(list(targets.values.values()))
    seen: dict[Id, bytes] = {}
    for key, rows in zip(image_ids, np.split(table, np.cumsum(targets.counts)), strict=False):
        truths = b"".join(sorted(map(np.ndarray.tobytes, rows)))
        if key is not None and seen.setdefault(key, truths) != truths:
            raise ValueError(
                f"the image_id {key!r} came again with other truths. Give each image an id of its "
                "own across all batches and ranks, or give none; and reset() between epochs."
            )


def _without_repeats(side: Columns, places: np.ndarray) -> dict[str, np.ndarray]:
    """The side's columns, and one more for each box's image."""
    columns = {**side.values, "images": np.repeat(places, side.counts)}
    if (places < 0).any():
        rows = np.flatnonzero(columns["images"] >= 0)
        columns = {key: column.take(rows, 0) for key, column in columns.items()}
    return columns


def _number_labels(*sides: np.ndarray) -> tuple[list[int], list[np.ndarray]]:
    """The labels in use, sorted; and each side's as indices into them."""
    largest = max(labels.view(np.uint64).max(initial=0) for labels in sides)  # or negative
    if largest >= _TABLED_LABELS:
        ids = np.unique(np.concatenate(sides))
        return ids.tolist(), [np.searchsorted(ids, labels).astype(np.int32) for labels in sides]
    used = np.zeros(largest + 1, bool)
    for labels in sides:
        used[labels] = True
    index = np.cumsum(used, dtype=np.int32) - 1
    return np.flatnonzero(used).tolist(), [index[labels] for labels in sides]
