"""COCO JSON: a data set, or a list of results."""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from boxops import _evaluation
from boxops.evaluation.dataset import Detections, Id, Truths
from boxops.evaluation.display import progress
from boxops.evaluation.files.side import (
    MAX_JSON_BYTES,
    SWAPPED,
    Catalog,
    Side,
    Spellings,
    as_id,
    as_name,
    check_size,
    renumbered,
)

_PIECE_BYTES = 1 << 17
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*\{")
_LIST = re.compile(rb"\s*\[")


class _Box(msgspec.Struct, gc=False):
    image_id: int | float | str
    category_id: int | float | str
    bbox: tuple[float, float, float, float]


class _Detection(_Box, gc=False):
    score: float
    file_name: str | None = None


class _Truth(_Box, gc=False):
    area: float | None = None
    iscrowd: bool | float | None = None
    difficult: bool | float | None = None


class _Image(msgspec.Struct, gc=False):
    id: int | float | str
    file_name: str | None = None
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct, gc=False):
    id: int | float | str
    name: str | int | None = None


_Annotations = TypeVar("_Annotations")


class _Document(msgspec.Struct, Generic[_Annotations]):
    annotations: _Annotations
    images: list[_Image] | None = None
    categories: list[_Category] | None = None


class _Columns(NamedTuple):
    """Images and labels are indices into the ids, which are as the file spells them."""

    image_ids: list[Any]
    file_names: list[str]  # as in ultralytics' results; empty where there is none
    class_ids: list[Any]
    arrays: list[np.ndarray]  # those of `Detections` or `Truths`


def _contents(file: Path) -> memoryview:
    check_size(file, MAX_JSON_BYTES)
    data = np.fromfile(file, np.uint8).data  # NumPy asks for huge pages, which fill faster
    return data[3:] if data[:3] == codecs.BOM_UTF8 else data


def _decode(file: Path, data: Any, kind: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except msgspec.ValidationError as error:
        hint = f". {SWAPPED}" if "required field `score`" in str(error) else ""
        raise ValueError(f"{file}: {error}{hint}") from None
    except msgspec.DecodeError as error:
        found = re.search(r"\(byte (\d+)\)", str(error))
        data = bytes(data)
        offset = int(found[1]) if found else len(data)
        line, near = data.count(b"\n", 0, offset) + 1, data[max(0, offset - 20) : offset + 20]
        raise ValueError(f"{file}:{line}: {error}, near {repr(near)[1:]}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{file}: not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        limit = sys.getrecursionlimit()
        raise ValueError(f"{file}: nested deeper than the limit of about {limit} levels") from None


def _spans(items: memoryview) -> list[tuple[int, int]]:
    """Cuts a list into pieces that fit in the cache. A cut inside an item spoils its piece."""
    cuts = [
        cut
        for offset in range(_PIECE_BYTES, len(items), _PIECE_BYTES)
        if (cut := _BETWEEN_OBJECTS.search(items, offset, offset + _PIECE_BYTES))
    ]
    starts, ends = [cut.end() - 1 for cut in cuts], [cut.start() + 1 for cut in cuts]
    return list(zip([0, *starts], [*ends, len(items)], strict=True))


def _quick_columns(items: memoryview, scored: bool) -> _Columns | None:
    """Makes no Python object for a box, but leaves mistakes and rare spellings to msgspec."""
    read_coco = _evaluation.read_coco
    columns = read_coco and read_coco(np.frombuffer(items, np.uint8), _spans(items), scored)
    return _Columns(*columns) if columns else None


def _results(file: Path, data: memoryview) -> Iterator[list[_Detection]]:
    """Decodes a list a piece at a time, so that its objects stay few.

    After any error the whole list is decoded at once, which also gives the error its true place.
    """
    done = 0
    for start, end in progress(_spans(data), "reading"):
        piece = b"[" * (start > 0) + data[start:end] + b"]" * (end < len(data))
        try:
            items = _decode(file, piece, list[_Detection])
        except ValueError:
            yield _decode(file, data, list[_Detection])[done:]
            return
        yield items
        done += len(items)


def _columns(pieces: Iterable[list[Any]], scored: bool) -> _Columns:
    images, classes = Spellings(), Spellings()
    parts, file_names = [], {}
    for piece in pieces:
        parts.append(
            (
                images.number([box.image_id for box in piece]),
                classes.number([box.category_id for box in piece]),
                np.fromiter(chain.from_iterable([box.bbox for box in piece]), float).reshape(-1, 4),
                *_other_columns(piece, scored),
            )
        )
        if scored:
            file_names.update({box.image_id: box.file_name for box in piece if box.file_name})
    arrays = list(map(np.concatenate, zip(*parts, strict=True)))
    return _Columns([*images], [file_names.get(key, "") for key in images], [*classes], arrays)


def _parse(file: Path, scored: bool) -> tuple[_Document[Any], _Columns, str]:
    """The images and categories, the boxes, and the JSON path of the boxes."""
    data = _contents(file)
    if _LIST.match(data):
        if not scored:
            raise ValueError(
                f"{file}: expected a data set with `annotations`, got a list. {SWAPPED}"
            )
        columns = _quick_columns(data, scored) or _columns(_results(file, data), scored)
        return _Document(None), columns, "$"
    document = _decode(file, data, _Document[msgspec.Raw])
    if not (quick := _quick_columns(memoryview(document.annotations), scored)):
        kind = _Document[list[_Detection]] if scored else _Document[list[_Truth]]
        document = _decode(file, data, kind)
    return document, quick or _columns([document.annotations], scored), "$.annotations"


def _declared(file: Path, key: str, entries: Sequence[tuple[Any, Any]]) -> dict[Id, Any]:
    declared: dict[Id, Any] = {}
    for i, (spelling, entry) in enumerate(entries):
        if declared.setdefault(as_id(spelling), entry) != entry:
            raise ValueError(f"{file}: $.{key}[{i}]: the id {spelling!r} is already in use")
    return declared


def _image_names(file_names: Sequence[str | None]) -> list[str] | None:
    """The stems; or the whole paths, if only those tell the images apart."""
    paths = [as_name(name or "").replace("\\", "/") for name in file_names]
    files = [path.rpartition("/")[2] for path in paths]
    stems = [file.rpartition(".")[0] or file for file in files]
    return next((names for names in (stems, paths) if len(set(names) - {""}) == len(paths)), None)


def read(file: Path, scored: bool) -> Side:
    document, columns, path = _parse(file, scored)
    photos = _declared(file, "images", [(image.id, image) for image in document.images or ()])
    names = _declared(file, "categories", [(c.id, c.name) for c in document.categories or ()])

    image_ids, image_column = renumbered(columns.arrays[0], columns.image_ids, photos)
    class_ids, label_column = renumbered(columns.arrays[1], columns.class_ids, names)
    boxes = (Detections if scored else Truths)(image_column, label_column, *columns.arrays[2:])

    def locate(row: int) -> str:
        return f"{file}: {path}[{row}]"

    for key, declared, ids, column in (
        ("images", photos, image_ids, boxes.images),
        ("categories", names, class_ids, boxes.labels),
    ):
        if 0 < len(declared) < len(ids):
            row = int(np.argmax(column >= len(declared)))
            raise ValueError(f"{locate(row)}: `{key}` has no id {ids[column[row]]!r}")

    named = zip(columns.image_ids, columns.file_names, strict=True)
    files = {as_id(key): name for key, name in named if name}
    files |= {key: image.file_name for key, image in photos.items()}
    sizes = [(image.width or 0, image.height or 0) for image in photos.values()]
    titles = [as_name(str(key if name is None else name)) for key, name in names.items()]
    return Side(
        "coco",
        [file],
        boxes,
        Catalog(image_ids, _image_names([*map(files.get, image_ids)]) or None),
        Catalog(class_ids, titles if set(names.values()) - {None} else None),
        np.array(sizes, float) if sizes else np.zeros((len(image_ids), 2)),
        locate,
    )


def _other_columns(piece: list[Any], scored: bool) -> tuple[np.ndarray, ...]:
    if scored:
        return (np.fromiter([box.score for box in piece], float),)
    return (
        np.array([box.area for box in piece], float),  # None becomes NaN
        np.array([box.iscrowd for box in piece], bool),
        np.array([box.difficult for box in piece], bool),
    )


def rewrite(file: Path, scores: Sequence[float | None]) -> bytes:
    """The file with each detection's new score, and without those whose score is `None`."""
    fields = dict[str, msgspec.Raw]
    document = _decode(file, _contents(file), list[msgspec.Raw] | fields)
    listed = isinstance(document, list)
    items = document if listed else _decode(file, document["annotations"], list[msgspec.Raw])
    kept = []
    for item, score in zip(progress(items, "writing"), scores, strict=True):
        if score is not None:
            same = _decode(file, item, _Detection).score == score
            kept.append(item if same else {**_decode(file, item, fields), "score": score})
    return msgspec.json.encode(kept if listed else {**document, "annotations": kept})
