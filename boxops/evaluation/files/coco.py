"""COCO JSON: a data set, or a list of results."""

import codecs
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar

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


def _open(file: Path) -> BinaryIO:
    """The file, after any byte-order mark."""
    check_size(file, MAX_JSON_BYTES)
    stream = file.open("rb")
    if stream.read(3) != codecs.BOM_UTF8:
        stream.seek(0)
    return stream


def _contents(file: Path) -> bytes:
    with _open(file) as stream:
        return stream.read()


def _decode(file: Path, data: bytes, kind: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except msgspec.ValidationError as error:
        hint = f". {SWAPPED}" if "required field `score`" in str(error) else ""
        raise ValueError(f"{file}: {error}{hint}") from None
    except msgspec.DecodeError as error:
        found = re.search(r"\(byte (\d+)\)", str(error))
        offset = int(found[1]) if found else len(data)
        line, near = data.count(b"\n", 0, offset) + 1, data[max(0, offset - 20) : offset + 20]
        raise ValueError(f"{file}:{line}: {error}, near {repr(near)[1:]}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{file}: not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        limit = sys.getrecursionlimit()
        raise ValueError(f"{file}: nested deeper than the limit of about {limit} levels") from None


def _spans(stream: BinaryIO, start: int, end: int) -> list[tuple[int, int]]:
    """Cuts a list into pieces that fit in the cache. A cut inside an item spoils its piece."""
    spans = []
    for offset in range(start + _PIECE_BYTES, end, _PIECE_BYTES):
        window = os.pread(stream.fileno(), min(_PIECE_BYTES // 8, end - offset), offset)
        if cut := _BETWEEN_OBJECTS.search(window):
            spans.append((start, offset + cut.start() + 1))
            start = offset + cut.end() - 1
    return [*spans, (start, end)]


def _quick_columns(stream: BinaryIO, start: int, end: int, scored: bool) -> _Columns | None:
    """Makes no Python object for a box, but leaves mistakes and rare spellings to msgspec."""
    read_coco = _evaluation.read_coco
    columns = read_coco and read_coco(stream.fileno(), _spans(stream, start, end), scored)
    return _Columns(*columns) if columns else None


def _results(file: Path, stream: BinaryIO, start: int, end: int) -> Iterator[list[_Detection]]:
    """Decodes a list a piece at a time, so that its objects stay few.

    After any error the whole list is decoded at once, which also gives the error its true place.
    """
    done = 0
    for first, last in progress(_spans(stream, start, end), "reading"):
        stream.seek(first)
        piece = b"[" * (first > start) + stream.read(last - first) + b"]" * (last < end)
        try:
            items = _decode(file, piece, list[_Detection])
        except ValueError:
            yield _decode(file, _contents(file), list[_Detection])[done:]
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


def _parse(file: Path, stream: BinaryIO, scored: bool) -> tuple[_Document[Any], _Columns, str]:
    """The images and categories, the boxes, and the JSON path of the boxes."""
    start = stream.tell()
    while (first := stream.read(1)).isspace():
        pass
    if first == b"[":
        if not scored:
            raise ValueError(
                f"{file}: expected a data set with `annotations`, got a list. {SWAPPED}"
            )
        place = stream, start, stream.seek(0, os.SEEK_END)
        columns = _quick_columns(*place, scored) or _columns(_results(file, *place), scored)
        return _Document(None), columns, "$"

    data = _contents(file)
    with suppress(ValueError):  # decoding it all gives the better message
        document = _decode(file, data, _Document[msgspec.Raw])
        start += _address(document.annotations) - _address(data)  # a `Raw` is a view
        if quick := _quick_columns(stream, start, start + len(document.annotations), scored):
            return document, quick, "$.annotations"
    kind = _Document[list[_Detection]] if scored else _Document[list[_Truth]]
    document = _decode(file, data, kind)
    return document, _columns([document.annotations], scored), "$.annotations"


def _address(buffer: Any) -> int:
    return np.frombuffer(buffer, np.uint8).ctypes.data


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
    with _open(file) as stream:
        document, columns, path = _parse(file, stream, scored)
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


def rewrite(file: Path, kept: np.ndarray, scores: np.ndarray, changed: np.ndarray) -> bytes:
    """The file with only the detections `kept`. Where those have `changed`, they get `scores`."""
    fields = dict[str, msgspec.Raw]
    document = _decode(file, _contents(file), list[msgspec.Raw] | fields)
    listed = isinstance(document, list)
    items = document if listed else _decode(file, document["annotations"], list[msgspec.Raw])
    items = [items[row] for row in kept.tolist()]
    for row, score in zip(np.flatnonzero(changed).tolist(), scores[changed].tolist(), strict=True):
        items[row] = {**_decode(file, items[row], fields), "score": score}
    return msgspec.json.encode(items if listed else {**document, "annotations": items})
