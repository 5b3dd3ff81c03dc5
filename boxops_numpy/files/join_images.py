"""Joins the images of the two sides, by name or by id, and chooses those that count."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxops_numpy.dataset import Id, id_order
from boxops_numpy.files import image_names
from boxops_numpy.files.images import Photos
from boxops_numpy.files.side import Side, as_id, as_name, read_text, some
from boxops_numpy.readings.choices import Change, Renumbering
from boxops_numpy.terminal import counted

# "all", "detected", "labelled", a file with an image's name on each line, or the names or ids.
Subset = str | Path | Sequence[Id] | None

_CLAIMS = {
    "name": "the detections' image ids are the truth's file names",
    "id": "the detections' image names are the truth's image ids",
}
_VOC_MARK = re.compile(r"\s+(-1|0|1)$")  # in a class's list: whether the image has that class


class JoinedImages(NamedTuple):
    """In the order that breaks ties of score."""

    ids: list[Id]
    names: list[str]
    of_truth: np.ndarray  # each side's images, as indices into these; -1 for one that is left out
    of_detections: np.ndarray
    others: list[Renumbering]
    fault: str | None
    notes: list[str]


def join_images(
    truth: Side, found: Side, voc: bool, photos: Photos | None, subset: Subset, by: str | None
) -> JoinedImages:
    if by not in (None, *_CLAIMS):
        raise ValueError(f"join_images must be 'id' or 'name', got {by!r}")
    used = np.flatnonzero(np.bincount(found.boxes.images))
    places, other_ways = _pair(truth, found, used, by)
    ids, names = list(truth.images.ids), list(truth.images.titles)

    # Images that only the detections have: backgrounds, or else a mistake.
    strangers = used[places[used] < 0].tolist()
    unknown, notes = strangers, []
    stranger_names = [found.images.titles[i] for i in strangers]
    has_backgrounds = truth.omits_backgrounds
    if strangers and has_backgrounds:
        if photos is not None:
            pairs = zip(strangers, photos.find(stranger_names), strict=True)
            unknown = [i for i, photo in pairs if photo is None]
        elif (places >= 0).any():
            unknown = []
            notes.append(
                f"taken for backgrounds: {counted(len(strangers), 'image')} with detections and no "
                f"labels ({some(stranger_names, quoted=False)})"
            )
    fault = _no_such_image(truth, found, unknown[0]) if unknown else None
    if fault and not other_ways:
        raise ValueError(fault)
    places[strangers] = len(ids) + np.arange(len(strangers))
    ids += [found.images.ids[i] for i in strangers]
    names += stranger_names

    if subset is None or subset == "all" or fault:
        chosen: Sequence[int] = range(len(ids))
    elif subset == "detected":
        chosen = np.unique(places[places >= 0]).tolist()
    elif subset == "labelled":
        chosen = range(len(truth.images.ids))
    else:
        chosen = _listed(subset, ids, names, has_backgrounds)
    by_id = truth.layout == "coco" and not (voc and truth.images.names)
    ranks = list(map(id_order, ids)) if by_id else image_names.shortest(names)
    order = sorted(chosen, key=ranks.__getitem__)
    position = np.full(len(ids) + 1, -1, np.int32)  # the last is for the place -1
    position[order] = np.arange(len(order))

    others = []
    for way, other in other_ways.items():
        table = np.full(len(order) + 1, -1)
        table[position[places]] = position[other]
        others.append(Renumbering(Change(_CLAIMS[way], f"--join-images {way}"), table))
    if strangers:
        others += _counted_otherwise([ids[i] for i in order])
    return JoinedImages(
        [ids[i] for i in order],
        [names[i] for i in order],
        position[: len(truth.images.ids)],
        position[places],
        others,
        fault,
        notes,
    )


def _counted_otherwise(ids: list[Id]) -> Iterator[Renumbering]:
    """One side may count a video's frames from 0, and the other from 1."""
    index = {key: i for i, key in enumerate(ids) if isinstance(key, int)}
    for step, way in ((1, "lower"), (-1, "higher")) if len(index) == len(ids) else ():
        claim = f"the detections' image numbers are one {way} than the truth's"
        yield Renumbering(Change(claim, None), np.array([index.get(k + step, -1) for k in index]))


def _pair(
    truth: Side, found: Side, used: np.ndarray, by: str | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each detected image's index in the truth, or -1; and the same for another way that fits."""
    if truth.is_one_image and found.is_one_image:  # whatever the two files are called
        return np.zeros(1, int), {}

    def join(way: str) -> np.ndarray:
        if way == "name":
            try:
                places = image_names.find(found.images.titles, truth.images.titles, "the truth's")
            except ValueError as error:
                raise ValueError(f"{found.source.path}: {error}") from None
            return np.array(places, int)
        index = {key: i for i, key in enumerate(truth.images.ids)}
        return np.array([index.get(key, -1) for key in found.images.ids], int)

    if truth.layout != "coco" or not truth.images.names:  # ids and names are the same thing
        both_are_json = truth.layout == found.layout == "coco"
        return join("id" if both_are_json and by != "name" else "name"), {}
    way = by or ("name" if found.images.names else "id")
    places, other_way = join(way), "id" if way == "name" else "name"
    if not found.images.names and _stems_are_ids(truth) and (places[used] >= 0).all():
        return places, {}
    try:
        other = join(other_way)
    except ValueError:
        if (places[used] < 0).any() and not by and way == "id":
            raise
        return places, {}
    if (other[used] < 0).any() or (other == places)[used].all():
        return places, {}
    if (places[used] < 0).any() and not by and not found.images.names:
        return other, {}
    return places, {other_way: other}


def _stems_are_ids(truth: Side) -> bool:
    """A quick test for the usual COCO file, where the two ways to join are the same."""
    pairs = zip(truth.images.ids, truth.images.titles, strict=True)
    return all(name.lstrip("0") == str(key).lstrip("0") for key, name in pairs)


def _no_such_image(truth: Side, found: Side, image: int) -> str:
    place = found.locate(int(np.argmax(found.boxes.images == image)))
    by_name = found.images.names or truth.layout != "coco"
    key = (found.images.names or found.images.ids)[image]
    known = some(truth.images.titles if by_name else truth.images.ids)
    is_class = any(str(key).endswith(name) for name in truth.classes.names or ())
    hint = " For a file for each class, pass --detection-layout voc-results or dota." * is_class
    return f"{place}: the truth has no image {key!r}. It has {known}.{hint}"


def _listed(
    subset: str | Path | Sequence[Id], ids: list[Id], names: list[str], has_backgrounds: bool
) -> list[int]:
    """The indices of the listed images. A background is added to `ids` and `names`."""
    known = set(names)
    if isinstance(subset, str | Path):
        lines = [as_name(line) for line in read_text(Path(subset)).splitlines()]
        marked = all(_VOC_MARK.search(line) and line not in known for line in lines if line)
        entries = [_VOC_MARK.sub("", line) if marked else line for line in lines]
        where = str(subset)
    else:
        entries, where = [as_name(str(key)) for key in subset], "subset"
    wanted = list(dict.fromkeys(filter(None, entries)))
    if not wanted:
        raise ValueError(f"{where}: lists no images")
    places = image_names.find(wanted, names, "the truth's")
    index = {key: i for i, key in enumerate(ids)}
    by_id = [index.get(as_id(name), -1) for name in wanted]
    are_numbers = not isinstance(subset, str | Path) and isinstance(subset[0], int | np.integer)
    if -1 not in by_id and (-1 in places or are_numbers):
        return list(set(by_id))
    if -1 in places and not (has_backgrounds and max(places) >= 0):
        name = wanted[places.index(-1)]
        raise ValueError(
            f"{where}:{entries.index(name) + 1}: the truth has no image {name!r}. "
            f"It has {some(names)}."
        )
    for i in (i for i, place in enumerate(places) if place < 0):
        places[i] = len(ids)
        ids.append(wanted[i])
        names.append(wanted[i])
    return places
