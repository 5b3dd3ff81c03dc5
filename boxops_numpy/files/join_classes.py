"""Joins the classes of the two sides: by name where both have names, and else by number."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from boxops_numpy.dataset import Id, distinct_names, id_order
from boxops_numpy.files.side import Catalog, Side, as_id, some
from boxops_numpy.readings.choices import ClassNumbers, Renumbering

_RENUMBER = (
    "If the sides number their classes differently, pass --truth-names and --detection-names, "
    "or --detection-first-class or --detection-numbering."
)

Key = tuple[Id, int]  # a name or a number, and which of the truth's classes of that name it is


class JoinedClasses(NamedTuple):
    names: list[str]
    of_truth: np.ndarray  # each side's classes, as indices into `names`
    of_detections: np.ndarray
    declared: np.ndarray | None
    others: Iterator[Renumbering]
    fault: str | None
    notes: list[str]


def named(side: Side, ids: Sequence[Id]) -> Catalog:
    """The side's classes under these numbers, then the others of its names file."""
    if side.classes.names or not side.names:
        return Catalog(ids, side.classes.names)
    ids = [*ids, *sorted(side.names.keys() - set(ids), key=id_order)]
    return Catalog(ids, [side.names.get(key, str(key)) for key in ids])


def _catalogs(truth: Side, found: Side, numbers: ClassNumbers) -> tuple[Catalog, Catalog]:
    truth_ids = [*truth.classes.ids, *(key + numbers.truth_first for key in _file_ids(truth))]
    found_ids = numbers.of_detections(found.classes.ids, list(dict.fromkeys(truth_ids)))
    return named(truth, numbers.of_truth(truth.classes.ids)), named(found, found_ids)


def _file_ids(side: Side) -> list[int]:
    return [] if side.classes.names else [key for key in side.names if isinstance(key, int)]


def _keys(truth: Catalog, found: Catalog, in_use: list[int]) -> tuple[list[Key], list[Key]]:
    """`in_use` are the indices of the truth's classes that have boxes."""
    if truth.names and found.names:
        uses, found_uses, keys = Counter[Id](truth.names), Counter[Id](found.names), _ranked(truth)
        # Classes that share a name pair up in the order of their numbers, if both sides have as
        # many. Else only one may have boxes: Roboflow adds a parent class, often of the same name.
        live = Counter(keys[i][0] for i in in_use)
        only = {name: rank for name, rank in map(keys.__getitem__, in_use) if live[name] == 1}
        return keys, [
            (name, rank if found_uses[name] == uses[name] else only.get(name, -1))
            if uses[name] > 1
            else (name, 0)
            for name, rank in _ranked(found)
        ]
    truth_ids = truth.ids
    if truth.names and not set(found.ids) <= set(truth.ids):  # some tools write names as ids
        names_as_ids = [as_id(name) for name in truth.names]
        if set(found.ids) <= set(names_as_ids) and len(set(names_as_ids)) == len(names_as_ids):
            truth_ids = names_as_ids
    return [(key, 0) for key in truth_ids], [(key, 0) for key in found.ids]


def _ranked(catalog: Catalog) -> list[Key]:
    names = catalog.titles
    if len(set(names)) == len(names):
        return [(name, 0) for name in names]
    ids = defaultdict(list)
    for key, name in sorted(zip(catalog.ids, names, strict=True), key=lambda e: id_order(e[0])):
        ids[name].append(key)
    return [(name, ids[name].index(key)) for key, name in zip(catalog.ids, names, strict=True)]


def join_classes(truth: Side, found: Side) -> JoinedClasses:
    given = ClassNumbers(found.source.first_class, found.source.numbering, truth.source.first_class)
    truth_catalog, found_catalog = _catalogs(truth, found, given)
    in_use = np.flatnonzero(np.bincount(truth.boxes.labels)).tolist()
    keys, found_keys = _keys(truth_catalog, found_catalog, in_use)
    titles = dict(zip(keys, distinct_names(truth_catalog.ids, truth_catalog.titles), strict=True))
    used = np.flatnonzero(np.bincount(found.boxes.labels)).tolist()
    strangers = [i for i in used if found_keys[i] not in titles]
    fault = (
        _unnamed(truth, truth_catalog)
        or _unnamed(found, found_catalog)
        or _mismatch(found, keys, found_keys, strangers, len(used))
    )
    notes = []
    if strangers:
        lacking = some([found_catalog.titles[i] for i in strangers], quoted=False)
        notes.append(f"detected classes that the truth lacks: {lacking}")

    for key, title in zip(found_keys, found_catalog.titles, strict=True):
        if key[1] >= 0 and (key not in titles or not truth_catalog.names):
            titles[key] = title
    order = sorted({*titles, *found_keys[: len(found.classes.ids)]}, key=_key_order)
    index = {key: i for i, key in enumerate(order)}
    places = np.array([index[key] for key in keys], np.int32)
    found_places = np.array([index[key] for key in found_keys[: len(found.classes.ids)]], np.int32)
    declared = None
    if _file_ids(truth) or (truth.layout == "coco" and truth.classes.names):
        declared = np.isin(np.arange(len(order)), places)
        if _file_ids(truth):
            declared[places[[key not in truth.names for key in truth_catalog.ids]]] = False

    def others() -> Iterator[Renumbering]:
        found_ids = () if found.classes.names else found.classes.ids
        for numbers in given.others(found_ids, truth_catalog.ids):
            catalogs = _catalogs(truth, found, numbers)
            if _unnamed(truth, catalogs[0]):
                continue
            other_keys, other_found_keys = _keys(*catalogs, in_use)
            # The truth's own classes come first in every catalog, so they keep their places.
            own = len(truth.classes.ids)
            partners = {key: index.get(key, -1) for key in other_keys[own:]}
            partners |= zip(other_keys[:own], places.tolist(), strict=False)
            table = np.full(len(order), -1)
            table[found_places] = [partners.get(key, -1) for key in other_found_keys][
                : len(found_places)
            ]
            yield Renumbering(numbers.change_from(given), table)

    names = distinct_names([key for key, _ in order], [titles.get(k, str(k[0])) for k in order])
    return JoinedClasses(names, places, found_places, declared, others(), fault, notes)


def _key_order(key: Key) -> tuple[tuple[bool, Id], int]:
    return id_order(key[0]), key[1]


def _first_box(side: Side, label: int) -> str:
    return side.locate(int(np.argmax(side.boxes.labels == label)))


def _unnamed(side: Side, catalog: Catalog) -> str | None:
    for i, key in enumerate(catalog.ids if _file_ids(side) else ()):
        if key not in side.names:
            written = side.classes.ids[i]
            place = _first_box(side, i)
            return f"{place}: the class {written!r} is not in {side.names_file}. {_RENUMBER}"
    return None


def _folded(key: Id) -> str:
    return re.sub(r"[ _.-]", "", unicodedata.normalize("NFKC", str(key)).casefold())


def _mismatch(
    found: Side, keys: list[Key], found_keys: list[Key], strangers: list[int], used: int
) -> str | None:
    """Why the detected classes that the truth lacks cannot just be false positives."""
    spellings = {_folded(key): key for key, _ in keys} if strangers else {}
    for i in strangers:
        key, rank = found_keys[i]
        if rank < 0:
            return (
                f"{_first_box(found, i)}: the truth has several classes called {key!r}. Name them "
                "apart, or give the detections the truth's class numbers."
            )
        if isinstance(key, str) and _folded(key) in spellings:
            return (
                f"{_first_box(found, i)}: the truth has no class {key!r}, but has "
                f"{spellings[_folded(key)]!r}. Spell them alike."
            )
    if keys and strangers and len(strangers) == used:
        return (
            f"{found.locate(0)}: no label in common: the truth has {some([k for k, _ in keys])}, "
            f"the detections {some([found_keys[i][0] for i in strangers])}. {_RENUMBER}"
        )
    return None
