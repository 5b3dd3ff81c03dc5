"""From the lists of dicts of a validation loop to a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boxops_numpy.evaluation.dataset import (
    Dataset,
    Detections,
    Id,
    Truths,
    are_fractions,
    distinct_names,
    id_order,
    to_xywh,
)

Items = Sequence[Mapping[str, Any]]
Names = Sequence[str] | Mapping[int, str] | None

_OPTIONAL = {"area": np.nan, "iscrowd": 0, "difficult": 0}
_TABLED_LABELS = 1 << 20  # smaller labels are numbered through a table, which needs no sort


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


def read_batch(predictions: Items, targets: Items) -> Batch:
    for name, items in (("predictions", predictions), ("targets", targets)):
        if not isinstance(items, Sequence) or not all(hasattr(item, "get") for item in items):
            raise TypeError(f"{name} must be a list with a dict for each image, got {items!r:.80}")
    if len(predictions) != len(targets):
        raise ValueError(
            "predictions and targets must have the same length, "
            f"got {len(predictions)} and {len(targets)}"
        )
    found = _read_side("predictions", predictions, ("labels", "scores"), {})
    wanted = _read_side("targets", targets, ("labels",), _OPTIONAL)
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
    name: str, items: Items, required: Sequence[str], optional: Mapping[str, float]
) -> Columns:
    def tensors_of(key: str) -> list[Any]:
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

    boxes, counts = _join(name, "boxes", tensors_of("boxes"), None)
    values = {"boxes": boxes}
    for key in required:
        values[key] = _join(name, key, tensors_of(key), counts)[0]
    for key, fill in optional.items():
        if any(key in item for item in items):
            values[key] = _join(name, key, tensors_of(key), counts)[0]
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
    name: str, key: str, tensors: list[Any], counts: list[int] | None
) -> tuple[np.ndarray, list[int]]:
    """A copy of the tensors end to end, and their lengths: `counts`, or any if they are boxes."""
    row = (4,) if counts is None else ()
    try:
        joined = torch.cat(tensors)
        sizes = list(map(Tensor.numel, tensors))
        lengths = [size // 4 for size in sizes] if row else sizes
        rounded = key == "labels" and joined.is_floating_point()  # torch.tensor([]) is float32
        if joined.shape[1:] != row or counts not in (None, lengths) or rounded:
            raise ValueError
    except (RuntimeError, TypeError, ValueError):  # arrays, lists, mixed devices, or a mistake
        tensors = [
            _checked(f"{name}[{i}][{key!r}]", value, None if counts is None else counts[i])
            for i, value in enumerate(tensors)
        ]
        joined, lengths = torch.cat([torch.empty(0, *row), *tensors]), list(map(len, tensors))
    return (joined.float() if joined.dtype == torch.bfloat16 else joined).numpy(force=True), lengths


def _checked(name: str, value: Any, length: int | None) -> Tensor:
    try:
        value = value.copy() if isinstance(value, np.ndarray) else value  # a view may run backwards
        tensor = torch.as_tensor(value, dtype=torch.float64, device="cpu")
    except (RuntimeError, TypeError, ValueError):
        raise TypeError(f"{name} must be a tensor of numbers, got {value!r:.80}") from None
    if not tensor.numel():
        tensor = tensor.reshape((0, 4) if length is None else (0,))
    if length is None and tensor.shape[1:] != (4,):
        raise ValueError(f"{name} must have shape [N, 4], got {list(tensor.shape)}")
    if length is not None and tensor.shape != (length,):
        raise ValueError(
            f"{name} must have shape [{length}], a value for each box, got {list(tensor.shape)}"
        )
    return tensor


def merge(batches: Sequence[Batch], fmt: str, names: Names) -> Dataset:
    """All batches as one data set. Of the images with one id, the first counts."""
    batches = batches or [read_batch([], [])]
    images, places = _order_images([key for batch in batches for key in batch.image_ids])
    found = _concatenate([batch.predictions for batch in batches], places)
    wanted = _concatenate([batch.targets for batch in batches], places)
    ids, (labels, truth_labels) = _number_labels(found["labels"], wanted["labels"])

    known = names if isinstance(names, Mapping) else dict(enumerate(() if names is None else names))
    if names is not None and (unnamed := [i for i in ids if i not in known]):
        raise ValueError(f"names must have an entry for each label, got none for {unnamed[0]}")
    xywh, notes = to_xywh(wanted["boxes"], fmt), []
    if negative := (xywh[:, 2:] < 0).any(1).sum():
        notes.append(f"truths with a negative width or height: {negative:,}. Are they {fmt}?")
    if are_fractions(xywh):
        notes.append("the truths look like fractions of the image's size, but are read as pixels")
    return Dataset(
        Truths(
            wanted["images"],
            truth_labels,
            xywh,
            wanted["area"],
            wanted["iscrowd"] != 0,
            wanted["difficult"] != 0,
        ),
        Detections(found["images"], labels, to_xywh(found["boxes"], fmt), found["scores"]),
        images,
        distinct_names(ids, [str(known.get(i, i)) for i in ids]),
        notes=notes,
    )


def _order_images(ids: list[Id | None]) -> tuple[list[Id], np.ndarray]:
    """The images by id, then those without one; and each arrival's place, or -1 for a repeat."""
    first = {key: i for i, key in reversed(list(enumerate(ids))) if key is not None}
    images = sorted(first, key=id_order)
    nameless = [i for i, key in enumerate(ids) if key is None]
    places = np.full(len(ids), -1, np.int32)
    places[[first[key] for key in images] + nameless] = np.arange(len(images) + len(nameless))
    return [*images, *nameless], places


def _concatenate(sides: list[Columns], places: np.ndarray) -> dict[str, np.ndarray]:
    columns = {
        key: np.concatenate(
            [side.values[key] for side in sides],
            dtype=np.int64 if key == "labels" else np.float64,
            casting="unsafe",
        )
        for key in sides[0].values
    }
    columns["images"] = np.repeat(places, [count for side in sides for count in side.counts])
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
