"""Gathers the formats that are read row by row, which are all but JSON, into one side."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxops_numpy.dataset import FORMATS, Id, ScoredBoxes, Truths, are_tilted, geometry, to_xywh
from boxops_numpy.files import rotated, tables, text, voc
from boxops_numpy.files.image_names import from_file_names, is_image
from boxops_numpy.files.side import (
    ROTATED_LAYOUTS,
    SWAPPED,
    YOLO_LAYOUTS,
    Catalog,
    Numbering,
    Row,
    Side,
    as_id,
    as_name,
    read_text,
)
from boxops_numpy.terminal import counted, progress

VOC_RESULTS_PREFIX = re.compile(r"comp\d+_(.*_)?det_(train|val|trainval|test)[^_]*_")
FORMAT_OF_LAYOUT = {"voc": "xyxy", "voc-results": "xyxy", "yolo": "cxcywh"}
FORMAT_OF_LAYOUT |= dict.fromkeys(ROTATED_LAYOUTS, "xyxyxyxy")
_WHOLE_NUMBER = re.compile(r"\d+(\.0)?")  # pandas writes a column with a gap as floats


class _Table:
    """The rows of many files, as columns."""

    def __init__(self, width: int) -> None:
        self.width = width  # the numbers of a box
        self.images: dict[str, int] = {}
        self.sizes: dict[int, tuple[float, float]] = {}
        self.classes = Numbering()
        self.labels = [np.empty(0, np.int32)]
        self.numbers = array("d")  # for each box: line, image, the box, extra, crowd, area
        self.formats: list[str] = []  # for each file
        self.names_images = False  # whether any row names its own image

    def add(self, rows: Iterable[Row], file_image: str | None, fmt: str) -> None:
        labels, images, extend = [], self.images, self.numbers.extend
        own = -1 if file_image is None else images.setdefault(file_image, len(images))
        for line, label, box, extra, name, crowd, area, size in rows:
            image = own if name is None else images.setdefault(name, len(images))
            if size:
                self.sizes[image] = size
            if label is not None:
                labels.append(label)
                extend((line, image, *box, extra, crowd, area))
        self._end_file(labels, fmt)
        self.names_images |= file_image is None

    def add_plain(
        self,
        labels: list[str],
        numbers: np.ndarray,
        image: str,
        fmt: str,
        score_first: bool = False,
        above: int = 0,
    ) -> None:
        """What `text.parse_plain` gives, for one image and after `above` other lines."""
        self._add_block(
            numbers, self.images.setdefault(image, len(self.images)), score_first, above
        )
        self._end_file(labels, fmt)

    def add_plain_results(
        self, images: list[str], numbers: np.ndarray, label: str, fmt: str
    ) -> None:
        """The same for one class, whose rows start with an image and a score."""
        for image in dict.fromkeys(images):
            self.images.setdefault(image, len(self.images))
        self._add_block(numbers, list(map(self.images.__getitem__, images)), True)
        self._end_file([label] * len(images), fmt)
        self.names_images = True

    def _add_block(
        self, given: np.ndarray, images: int | list[int], score_first: bool, above: int = 0
    ) -> None:
        block = np.zeros((len(given), self.width + 5))
        block[:, 0], block[:, 1] = above + np.arange(1, len(given) + 1), images
        block[:, 2 : 2 + given.shape[1]] = np.roll(given, -1, 1) if score_first else given
        self.numbers.frombytes(block.tobytes())

    def _end_file(self, labels: list[str], fmt: str) -> None:
        self.labels.append(self.classes.collect(labels))
        self.formats.append(fmt)


def read(
    files: Sequence[Path | None],
    image_names: Sequence[str],
    layout: str | None,
    scored: bool,
    vouched: Sequence[Id],
    is_alone: bool = False,
    has_keypoints: bool = False,
    score_last: bool = False,
) -> Side:
    """A file is for the image of its name, unless its rows name their own.

    `layout` is `None` for text whose layout was not given. `vouched` are a names file's labels.
    `is_alone` tells that one file was given, and not a folder.
    """
    table, repeats, guessed_labels = _Table(8 if layout in ROTATED_LAYOUTS else 4), 0, False
    unread_rotation = None
    fmt = FORMAT_OF_LAYOUT.get(layout or "", layout or "xyxy")
    for file, name in zip(progress(files, "reading"), image_names, strict=True):
        if name in table.images and not table.names_images:
            raise ValueError(f"{file}: more than one file is for the image {name!r}")
        if file is None:
            table.add((), name, fmt)
        elif layout == "voc":
            table.add(voc.parse(file, scored), name, fmt)
        elif layout in ROTATED_LAYOUTS:
            repeats += _add_rotated(table, file, name, layout, scored)
        elif header := tables.find_header(contents := read_text(file)):
            label = _class_of(file) if layout == "voc-results" else None
            # Tables in two folders, or of two videos, may use one name for different images.
            folder = name if tables.counts_frames(header) else name.rpartition("/")[0]
            rows = tables.parse(file, contents, header, scored, label, folder * (len(files) > 1))
            own = None if tables.names_images(file, contents, header, is_alone) else name
            table.add(rows, own, fmt if layout else header.fmt)
            unread_rotation = unread_rotation or tables.rotation_in(header)
        elif layout == "voc-results":
            table.add(text.parse_class_results(file, contents, _class_of(file)), None, fmt)
        elif layout == "yolo" and not scored:
            listed = list(text.parse(file, contents, layout, scored, has_keypoints))
            distinct = list(_without_repeats(listed, contents))
            repeats += len(listed) - len(distinct)
            table.add(distinct, name, fmt)
        elif plain := text.parse_plain(contents, 4 + scored):
            table.add_plain(*plain, name, fmt, score_first=scored and layout != "yolo")
            guessed_labels = True
        else:
            table.add(text.parse(file, contents, layout or fmt, scored, has_keypoints), name, fmt)
            guessed_labels = True

    numbers = np.frombuffer(table.numbers).reshape(-1, table.width + 5)[:, 2:-2]  # box and extra
    if score_last and layout not in YOLO_LAYOUTS:
        if len(numbers) and not (guessed_labels or layout == "dota"):
            raise ValueError("--detection-score-last is for plain text without a header, or dota")
        numbers[:] = np.roll(numbers, 1, 1)
    side = _side(table, files, layout or table.formats[0], scored, vouched)
    if layout in ROTATED_LAYOUTS and (fault := rotated.misplaced(numbers, layout, scored)):
        raise ValueError(f"{side.locate(0)}: {fault}")
    if layout == "voc":
        unread_rotation = voc.rotation_in(side.files)
    if layout == "yolo" and not has_keypoints and _are_rotated(side.files, scored):
        unread_rotation = "every row has four corners, as rotated boxes do"
    side = replace(
        side,
        is_one_image=is_alone and not table.names_images,
        is_headerless=guessed_labels,
        unread_rotation=unread_rotation,
    )
    if table.names_images and len(files) > 1:
        _check_for_copies(side)
    if guessed_labels:
        _check_labels(side, vouched)
    if repeats:
        side.notes.append(f"identical label rows count once: {counted(repeats, 'repeat')} left out")
    return side


def _add_rotated(table: _Table, file: Path, image: str, layout: str, scored: bool) -> int:
    """Returns how many repeated rows it left out."""
    contents, fmt, is_dota = read_text(file), FORMAT_OF_LAYOUT[layout], layout == "dota"
    if is_dota and not scored and rotated.DOTA_RESULTS_PREFIX.match(file.name):
        raise ValueError(f"{file}: this is named like a file of results. {SWAPPED}")
    if scored and (plain := text.parse_plain(contents, 9)):
        if is_dota:
            table.add_plain_results(*plain, rotated.class_of(file), fmt)
        else:
            table.add_plain(*plain, image, fmt)
        return 0
    if not scored and (truth := rotated.parse_plain_truth(contents, layout)):
        table.add_plain(*truth[:2], image, fmt, above=truth[2])
        return 0
    listed = list(rotated.parse(file, contents, layout, scored))
    distinct = listed if is_dota or scored else list(_without_repeats(listed, contents))
    table.add(distinct, None if is_dota and scored else image, fmt)
    return len(listed) - len(distinct)


def _are_rotated(files: Sequence[Path], scored: bool) -> bool:
    """Whether all rows of these YOLO files read as yolo-obb too, and not all as upright boxes."""
    rows = (row for f in files for row in rotated.parse(f, read_text(f), "yolo-obb", scored))
    try:
        return bool(are_tilted(np.reshape([row.box for row in rows], (-1, 8))).any())
    except ValueError:
        return False


def _class_of(file: Path) -> str:
    return VOC_RESULTS_PREFIX.sub("", file.stem, count=1)


def _without_repeats(rows: list[Row], contents: str) -> Iterator[Row]:
    """Two polygons may share their bounds, so it is the lines that are compared."""
    if len({tuple(row.box) for row in rows}) == len(rows):
        yield from rows
        return
    lines, seen = contents.splitlines(), set()
    for row in rows:
        fields = text.spaced(lines[row.line - 1]).split()
        key = tuple(float(field) if text.NUMBER.fullmatch(field) else field for field in fields)
        if key not in seen:
            seen.add(key)
            yield row


def _side(
    table: _Table, files: Sequence[Path | None], layout: str, scored: bool, vouched: Sequence[Id]
) -> Side:
    columns = np.frombuffer(table.numbers).reshape(-1, table.width + 5)
    lines, images = columns[:, 0].astype(int), columns[:, 1].astype(np.int32)
    extra, crowd, areas = columns[:, -3:].T.copy()
    counts = list(map(len, table.labels[1:]))
    if layout in ROTATED_LAYOUTS:
        xywh, corners = geometry(columns[:, 2:10], "xyxyxyxy")
    else:
        xywh, corners = columns[:, 2:6].copy(), None
        with np.errstate(all="ignore"):  # what is not finite is reported later, with its line
            for fmt in set(table.formats):
                rows = np.repeat([own == fmt for own in table.formats], counts)
                xywh[rows] = to_xywh(xywh[rows], fmt)
    common = images, table.classes.resolve(np.concatenate(table.labels)), xywh
    boxes = (
        ScoredBoxes(*common, extra, corners=corners)
        if scored
        else Truths(*common, areas, crowd != 0, extra != 0, corners=corners)
    )
    ends = np.cumsum(counts)

    def locate(row: int) -> str:
        return f"{files[int(np.searchsorted(ends, row, 'right'))]}:{lines[row]}"

    names = list(table.images)
    if table.names_images:
        if (cleaned := from_file_names(names)) is None:
            name = Counter(map(as_name, names)).most_common(1)[0][0]
            raise ValueError(f"{files[0]}: the image {name!r} is spelled in two ways")
        names = cleaned
    sizes = np.zeros((len(names), 2))
    sizes[list(table.sizes)] = np.reshape(list(table.sizes.values()), (-1, 2))
    titles = [str(key) for key in table.classes.ids]
    named = any(isinstance(key, str) for key in table.classes.ids)
    if layout == "voc":  # <name>7</name> is a name, unless a names file has no such class
        named |= not vouched or set(titles) <= set(vouched)
    ids = [as_id(name) for name in names]
    # A column of bare numbers holds ids, which a COCO truth may give other names.
    are_ids = table.names_images and all(map(_WHOLE_NUMBER.fullmatch, table.images))
    return Side(
        layout,
        [file for file in files if file],
        boxes,
        Catalog(ids, None if are_ids and len(set(ids)) == len(ids) else names),
        Catalog(list(table.classes.ids), titles if named else None),
        sizes,
        locate,
        fmt=layout if layout in FORMATS and len(set(table.formats)) == 1 else None,
        rows_in_files=counts,
        omits_backgrounds=layout in YOLO_LAYOUTS or table.names_images,
    )


def _check_for_copies(side: Side) -> None:
    """Files for many images may share them out by image or by class, but not cover them twice."""
    groups = side.boxes.images.astype(np.int64) * len(side.classes.ids) + side.boxes.labels
    owners: dict[int, int] = {}
    for i, rows in enumerate(np.split(groups, np.cumsum(side.rows_in_files)[:-1])):
        firsts = [owners.setdefault(group, i) for group in np.unique(rows).tolist()]
        if 2 * firsts.count(i) < len(firsts):
            raise ValueError(
                f"{side.files[i]}: has boxes of the same images and classes as "
                f"{side.files[min(firsts)]}. Is one a copy, or another run? Keep one of them there."
            )


def _check_labels(side: Side, vouched: Sequence[Id]) -> None:
    """In plain text a label may have spaces, so a field too many ends up in it."""
    labels = set(side.classes.ids)
    for index, label in enumerate(side.classes.ids):
        shorter, _, last = str(label).rpartition(" ")
        if last.isdigit() and shorter in labels and label not in vouched:
            raise ValueError(
                f"{side.locate(int(np.argmax(side.boxes.labels == index)))}: this is either the "
                f"class {label!r}, or {shorter!r} with a number too many. If it is a class, list "
                "it in a names file."
            )
    # A file that stands alone may hold many images, and lack the header that would say so.
    words = [str(label).split(None, 1) for label in side.classes.ids if label not in vouched]
    endings = [parts[1] for parts in words if len(parts) == 2]
    repeats = side.is_one_image and len(set(endings)) < len(endings) == len(words)
    if repeats or any(is_image(parts[0]) for parts in words):
        raise ValueError(
            f"{side.locate(0)}: do the rows start with an image's name? One file for all images "
            "needs a header that names its columns. List them in a names file if they are classes."
        )
