"""COCO JSON: a data set, or a list of results."""

import codecs
import re
import struct
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from boxops_numpy.dataset import Id, ScoredBoxes, Truths, to_xywh
from boxops_numpy.files.image_names import from_file_names
from boxops_numpy.files.side import (
    MAX_JSON_BYTES,
    SWAPPED,
    Catalog,
    Edit,
    Numbering,
    Side,
    as_id,
    as_name,
    read_bytes,
    refuse_wide_text,
)
from boxops_numpy.terminal import progress

# Packing a record is the fastest way from Python's numbers into an array.
_RECORD = np.dtype([("image", "i4"), ("label", "i4"), ("box", "f8", 4), ("score", "f8")])
_pack_record = struct.Struct("=ii5d").pack
_pack_extras = struct.Struct("3d").pack
_PIECE_BYTES = 1 << 17  # that stay in the cache
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*\{")
_LIST = re.compile(rb"\s*\[")
# Python writes NaN and Infinity, which JSON lacks. As strings they decode to the same numbers, and
# an unusual spelling lets `rewrite` turn them back.
_NON_FINITE = {b"NaN": b'"nAn"', b"Infinity": b'"iNf"', b"-Infinity": b'"-iNf"'}
_STRING_OR_NON_FINITE = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity')
# Other tools keep a rotated box beside its bounds. The two ends of a file are enough to tell.
_ROTATION, _END_BYTES = re.compile(rb'"(rbox|obb)"\s*:\s*\['), 1 << 14
# CVAT writes a box unturned, beside its angle, which for most is 0.
_CVAT_ANGLE = re.compile(rb'"attributes"\s*:\s*\{[^{}]{0,1000}"(rotation)"\s*:\s*-?[0.]*[1-9]')
# Keys that tell other tools' files, at the top or in the first item of a list.
_OTHER_FORMATS = {
    "LabelMe's JSON": [{"shapes"}],
    "Label Studio's JSON": [{"data", "annotations"}, {"data", "predictions"}, {"annotation_id"}],
    "CVAT's Datumaro JSON": [{"items", "categories"}],
    "FiftyOne's JSON": [{"sample_fields"}, {"samples"}, {"classes", "labels"}],
    "Create ML's JSON": [{"image", "annotations"}, {"imagefilename", "annotations"}],
}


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


def _contents(file: Path) -> bytes:
    data = read_bytes(file, MAX_JSON_BYTES)
    refuse_wide_text(file, data)
    return data.removeprefix(codecs.BOM_UTF8)


def _decode(file: Path, data: bytes, kind: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except msgspec.ValidationError as error:
        hint = f". {SWAPPED}" if "required field `score`" in str(error) else ""
        raise ValueError(f"{file}: {error}{hint}") from None
    except msgspec.DecodeError as error:
        found = re.search(r"\(byte (\d+)\)", str(error))
        offset = int(found[1]) if found else len(data)
        if data.startswith((b"NaN", b"Infinity"), offset):
            quoted = _STRING_OR_NON_FINITE.sub(lambda m: _NON_FINITE.get(m[0], m[0]), data)
            if quoted != data:
                return _decode(file, quoted, kind)
        line, near = data.count(b"\n", 0, offset) + 1, data[max(0, offset - 20) : offset + 20]
        raise ValueError(f"{file}:{line}: {error}, near {repr(near)[1:]}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{file}: not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        limit = sys.getrecursionlimit()
        raise ValueError(f"{file}: nested deeper than the limit of about {limit} levels") from None


def _first_keys(file: Path) -> set[str]:
    """The keys of the document, or of its first item if it is a list."""
    fields = dict[str, msgspec.Raw]
    try:
        document = _decode(file, _contents(file), list[msgspec.Raw] | fields)
        return set(
            _decode(file, bytes(document[0]), fields) if isinstance(document, list) else document
        )
    except (IndexError, ValueError):
        return set()


def refuse_other_formats(file: Path) -> None:
    keys = _first_keys(file)
    if "rbox" in keys and "bbox" not in keys:
        raise ValueError(
            f"{file}: rotated boxes in JSON are not read. Save them as text (save_txt=True and "
            "save_conf=True in ultralytics), in the layout yolo-obb or dota."
        ) from None
    for name, signs in _OTHER_FORMATS.items():
        if any(sign <= keys for sign in signs):
            raise ValueError(
                f"{file}: {name} is not read. Export or convert it to COCO, Pascal VOC or YOLO."
            ) from None


def _pieces(
    file: Path, data: bytes | memoryview, kind: Any, whole: Callable[[], list[Any]]
) -> Iterator[list[Any]]:
    """Decodes a list of this `kind` a piece at a time, so that its objects stay few and cached.

    A cut inside an item or a string leaves a piece that does not decode. Then, as after any error,
    the `whole` list is decoded at once, which also gives an error its true place.
    """
    cuts = [
        cut
        for offset in range(_PIECE_BYTES, len(data), _PIECE_BYTES)
        if (cut := _BETWEEN_OBJECTS.search(data, offset, offset + _PIECE_BYTES))
    ]
    start, opening, done = 0, b"", 0
    for cut in progress([*cuts, None], "reading"):
        piece = (data[start : cut.start()], b"}]") if cut else (data[start:],)
        try:
            items = _decode(file, b"".join((opening, *piece)), kind)
        except ValueError:
            yield whole()[done:]
            return
        yield items
        start, opening, done = cut.end() if cut else 0, b"[{", done + len(items)


def _declared(file: Path, key: str, entries: Sequence[tuple[Any, Any]]) -> dict[Id, Any]:
    declared: dict[Id, Any] = {}
    for i, (spelling, entry) in enumerate(entries):
        if declared.setdefault(as_id(spelling), entry) != entry:
            raise ValueError(f"{file}: $.{key}[{i}]: the id {spelling!r} is already in use")
    return declared


def read(file: Path, scored: bool, fmt: str) -> Side:
    """`fmt` is what a `bbox` holds."""
    try:
        return _read(file, scored, fmt)
    except ValueError:
        refuse_other_formats(file)
        raise


def _opened(file: Path, scored: bool) -> tuple[Any, Iterator[list[Any]], str, str | None]:
    """The document, its boxes in pieces, their JSON path, and any sign of rotated boxes.

    The bytes of a list of results are freed with its last piece.
    """
    data = _contents(file)
    ends = data[:_END_BYTES] + data[-_END_BYTES:]
    key = _ROTATION.search(ends) or (_CVAT_ANGLE.search(data) if b'"rotation"' in ends else None)
    rotation = f"`{key[1].decode()}` suggests rotated boxes" if key else None
    kind: Any = list[_Detection] if scored else list[_Truth]
    if not _LIST.match(data):
        document, whole = _decode(file, data, _Document[msgspec.Raw]), _Document[kind]
        listed = memoryview(document.annotations)
        pieces = _pieces(file, listed, kind, lambda: _decode(file, data, whole).annotations)
        return document, pieces, "$.annotations", rotation
    if not scored:
        hint = f" {SWAPPED}" * ("score" in _first_keys(file))
        raise ValueError(f"{file}: expected a data set with `annotations`, got a list.{hint}")
    return (
        _Document([]),
        _pieces(file, data, kind, lambda: _decode(file, data, kind)),
        "$",
        rotation,
    )


def _read(file: Path, scored: bool, fmt: str) -> Side:
    document, pieces, path, rotation = _opened(file, scored)
    photos = _declared(file, "images", [(image.id, image) for image in document.images or ()])
    names = _declared(file, "categories", [(c.id, c.name) for c in document.categories or ()])

    images, classes = Numbering(photos), Numbering(names)
    parts, file_names = [], {}
    for piece in pieces:
        parts.append(_columns(piece, images, classes, scored))
        if scored and piece and piece[0].file_name:  # as in ultralytics' results
            file_names.update({box.image_id: box.file_name for box in piece})
    image_column, label_column, *others = map(np.concatenate, zip(*parts, strict=True))
    with np.errstate(all="ignore"):  # what is not finite is reported later, with its place
        to_xywh(others[0], fmt)
    boxes = (ScoredBoxes if scored else Truths)(
        images.resolve(image_column), classes.resolve(label_column), *others
    )

    def locate(row: int) -> str:
        return f"{file}: {path}[{row}]"

    for key, declared, numbering, column in (
        ("images", photos, images, boxes.images),
        ("categories", names, classes, boxes.labels),
    ):
        if 0 < len(declared) < len(numbering.ids):
            row, unknown = int(np.argmax(column >= len(declared))), list(numbering.ids)
            raise ValueError(f"{locate(row)}: `{key}` has no id {unknown[column[row]]!r}")

    files = {as_id(key): name for key, name in file_names.items()}
    files |= {key: image.file_name for key, image in photos.items()}
    paths = [files.get(key) or "" for key in images.ids]
    sizes = [(image.width or 0, image.height or 0) for image in photos.values()]
    titles = [as_name(str(key if name is None else name)) for key, name in names.items()]
    return Side(
        "coco",
        [file],
        boxes,
        Catalog(list(images.ids), from_file_names(paths) if paths and all(paths) else None),
        Catalog(list(classes.ids), titles if set(names.values()) - {None} else None),
        np.array(sizes, float) if sizes else np.zeros((len(images.ids), 2)),
        locate,
        fmt,
        unread_rotation=rotation,
    )


def _columns(
    piece: list[Any], images: Numbering, classes: Numbering, scored: bool
) -> tuple[np.ndarray, ...]:
    image, label = images.provisional, classes.provisional
    packed = [
        _pack_record(image[o.image_id], label[o.category_id], a, b, c, d, o.score if scored else 0)
        for o in piece
        for a, b, c, d in (o.bbox,)
    ]
    records = np.frombuffer(b"".join(packed), _RECORD)
    common = records["image"], records["label"], records["box"]
    if scored:
        return *common, records["score"]
    packed = [_pack_extras(o.area or 0, o.iscrowd or 0, o.difficult or 0) for o in piece]
    areas, crowd, difficult = np.frombuffer(b"".join(packed)).reshape(-1, 3).T
    return *common, areas, crowd > 0, difficult > 0


def rewrite(file: Path, kept: np.ndarray, edits: Mapping[int, Edit], areas: np.ndarray) -> bytes:
    """The file with only the detections `kept`. `edits` and `areas` go by place among those."""
    fields = dict[str, msgspec.Raw]
    document = _decode(file, _contents(file), list[msgspec.Raw] | fields)
    listed = isinstance(document, list)
    items = document if listed else _decode(file, bytes(document["annotations"]), list[msgspec.Raw])
    items = [items[row] for row in kept.tolist()]
    for row, edit in edits.items():
        item = items[row] = {**_decode(file, items[row], fields), "score": edit.score}
        if edit.box:
            item["bbox"] = edit.box
            if "area" in item and "segmentation" not in item:  # else it is the mask's
                item["area"] = areas[row].item()
    data = msgspec.json.encode(items if listed else {**document, "annotations": items})
    for word, quoted in _NON_FINITE.items():
        data = data.replace(quoted, word)
    return data
