"""Text whose header names its columns: CSV or TSV, for one image or for all."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from boxops_numpy.files.image_names import is_image
from boxops_numpy.files.side import NUMBER, SWAPPED, Edit, Row, as_flag

# Each column's spellings, in lower case and without separators; the surest first.
_SPELLINGS = {
    "image": "filename imagename imagefile imagefilename imagepath filepath imgname imgpath image "
    "img file path imageid imgid frame frameid",
    "label": "classname categoryname labelname label class category name labels cls classlabel "
    "classid categoryid labelid",
    "video": "video videoname videoid sequence seq",
    "score": "score confidence conf scores confidencescore probability prob",
    "difficult": "difficult",
    "crowd": "iscrowd crowd isgroupof",
    "area": "area",
    "x1": "xmin minx x0 x1 left xtl xleft x",
    "y1": "ymin miny y0 y1 top ytl ytop y",
    "x2": "xmax maxx x2 right xbr xright x1",
    "y2": "ymax maxy y2 bottom ybr ybottom y1",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "w": "w width",
    "h": "h height",
    "image width": "imagewidth imgwidth imgw imagew width",
    "image height": "imageheight imgheight imgh imageh height",
}
# Columns that tell apart the images of one name, and so come before that name, or after it.
_BEFORE_THE_NAME = ("dataset", "split", "subset", "folder", "dir", "directory", "camera", "cam")
_AFTER_THE_NAME = ("frame", "frameid", "framenumber", "frameindex", "page", "slice", "tile")
_BOXES = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "xywh": ("x1", "y1", "w", "h"),
}
_COORDINATES = {key for keys in _BOXES.values() for key in keys}
_ROTATION = re.compile(r"(bbox|box)?(x3|x4|rot|angle|theta|rotation)(deg|degrees|rad|radians)?")
_TITLE_LINES = 10  # may stand above the header
_UNIT_OR_MARK = re.compile(r"\([^()]*\)|[\W_]")
_FIELDS = re.compile(r'[^\s,;|"]+')
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(0,\d|\d+,(\d\d?|\d{4,})(?![\d,]))")  # unlike 1,234

_FIELD_WITH_COMMA = re.compile(r'(^|[;\t|])"?-?\d+,\d+"?([;\t|\r]|$)', re.MULTILINE)
_THOUSANDS_POINT = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")  # 1.234, beside decimal commas


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: dict[str, int]
    titles: list[str]  # of all columns, as in `_SPELLINGS`
    fmt: str


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text, newline="")


def _reader(lines: Iterator[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")


def find_header(text: str) -> Header | None:
    """The header, if one that names four coordinates comes before the first row of numbers."""
    for number, line in enumerate(islice(_lines(text[: 1 << 16]), _TITLE_LINES), 1):
        if sum(map(bool, map(NUMBER.fullmatch, _FIELDS.findall(line)))) >= 4:
            return None
        for delimiter in "\t;,| ":
            fields: list[str] = next(_reader(iter([line.removeprefix("#")]), delimiter), [])
            titles = [_UNIT_OR_MARK.sub("", field).casefold() for field in fields]
            if found := _columns(titles):
                return Header(number, delimiter, found[0], titles, found[1])
    return None


def _columns(titles: list[str]) -> tuple[dict[str, int], str] | None:
    columns: dict[str, int] = {}
    for key, spellings in _SPELLINGS.items():
        if key in ("w", "h") and "x2" in columns:
            continue  # beside corners, a width is the image's
        prefixes = ("bbox", "box", "") if key in _COORDINATES else ("",)
        for title in (prefix + spelling for prefix in prefixes for spelling in spellings.split()):
            if title in titles and titles.index(title) not in columns.values():
                columns[key] = titles.index(title)
                break
    if "name" in titles and titles.index("name") not in columns.values():
        columns["name"] = titles.index("name")  # of the class, or of the image
    fmt = next((fmt for fmt, keys in _BOXES.items() if columns.keys() >= set(keys)), None)
    return (columns, fmt) if fmt else None


def rotation_in(header: Header) -> str | None:
    """What suggests that the table's boxes are rotated, if anything does."""
    title = next(filter(_ROTATION.fullmatch, header.titles), None)
    return title and f"the column {title!r} suggests rotated boxes"


def _records(file: Path, text: str, header: Header) -> Iterator[tuple[int, int, list[str]]]:
    """The first and last line of each record that is not blank, and its fields."""
    reader = _reader(islice(_lines(text), header.line, None), header.delimiter)
    last = header.line
    try:
        for fields in reader:
            first, last = last + 1, header.line + reader.line_num
            if "".join(fields).strip():
                yield first, last, fields
    except csv.Error as error:
        raise ValueError(f"{file}:{last + 1}: {error}") from None


def _box_fields(fields: list[str], header: Header) -> list[str]:
    return [fields[header.columns[key]] for key in _BOXES[header.fmt]]


def _settled(file: Path, text: str, header: Header) -> dict[str, int]:
    """The columns, where the first row has settled what their titles leave open."""
    columns = dict(header.columns)
    first = next((fields for _, _, fields in _records(file, text, header)), [])
    first = [field.strip() for field in first] + [""] * len(header.titles)
    if "name" in columns:
        if is_image(first[columns["name"]]) or not NUMBER.fullmatch(first[columns["label"]]):
            columns.setdefault("image", columns["name"])
        else:
            columns["label"] = columns["name"]
    if "image" not in columns and any(map(is_image, first)):
        columns["image"] = list(map(is_image, first)).index(True)
    return columns


def _naming_columns(file: Path, text: str, header: Header, columns: dict[str, int]) -> list[int]:
    """The columns that together name a row's image, as the parts of a path."""
    naming = [columns[key] for key in ("video", "image") if key in columns]
    for i, title in enumerate(header.titles if "image" in columns else ()):
        if title in (*_BEFORE_THE_NAME, *_AFTER_THE_NAME) and i not in naming:
            rows = (fields for _, _, fields in _records(file, text, header))
            keys = {itemgetter(i, *naming)(row) for row in rows if len(row) > max(i, *naming)}
            are_splits = title == "split" and len({key[0] for key in keys}) > 1
            if are_splits or len({key[1:] for key in keys}) < len(keys):
                naming.insert(len(naming) * (title in _AFTER_THE_NAME), i)
    return naming


def counts_frames(header: Header) -> bool:
    """Whether the images are the frames of a video that only the file's name tells."""
    column = header.columns.get("image")
    is_frame = column is not None and header.titles[column] in _AFTER_THE_NAME
    return is_frame and "video" not in header.columns


def names_images(file: Path, text: str, header: Header, is_alone: bool) -> bool:
    """Whether the rows name their images. A file that `is_alone` may well hold all of them."""
    if "image" in (columns := _settled(file, text, header)):
        return True
    known = {spelling for spellings in _SPELLINGS.values() for spelling in spellings.split()}
    for i, title in enumerate(header.titles):
        if is_alone and title and title not in known and i not in columns.values():
            raise ValueError(
                f"{file}:{header.line}: no column is known to name the image. If {title!r} does, "
                "call it `image`. If the file is for one image, put it in a folder."
            )
    return False


def parse(
    file: Path, text: str, header: Header, scored: bool, own_label: str | None, folder: str
) -> Iterator[Row]:
    """`own_label` is that of a file for one class. The rows' images are taken to be in `folder`."""
    columns = _settled(file, text, header)
    naming = _naming_columns(file, text, header, columns)
    required = ["label"] * (not own_label) + ["score"] * scored
    for key in required:
        if key not in columns:
            names, hint = ", ".join(_SPELLINGS[key].split()[:6]), f" {SWAPPED}" * (key == "score")
            raise ValueError(f"{file}:{header.line}: the header has no {key} ({names}).{hint}")
    needed = max(columns[key] for key in (*required, *_BOXES[header.fmt]))
    count = len(header.titles)
    commas = _has_decimal_commas(text, header)

    groups_by_points = commas and bool(_FIELD_WITH_COMMA.search(text))

    def number(field: str) -> float:
        try:
            if groups_by_points and _THOUSANDS_POINT.fullmatch(field):
                raise ValueError
            return float(field.replace(",", ".") if commas else field)
        except ValueError:
            hint = " Write decimals with a point, and no other mark." * (commas or "," in field)
            raise ValueError(f"expected a number, got {field[:100]!r}.{hint}") from None

    box_of = itemgetter(*(columns[key] for key in _BOXES[header.fmt]))
    # A column that the table lacks is read from the empty field that each row gets at its end.
    optional = "image", "label", "score", "difficult", "crowd", "area"
    others_of = itemgetter(
        *(columns.get(k, -1) for k in (*optional, "image width", "image height"))
    )
    padding = [""] * count

    def row_of(line: int, fields: list[str]) -> Row:
        if len(fields) <= needed or (len(fields) > count and "".join(fields[count:]).strip()):
            raise ValueError(f"the header has {count} columns, the row {len(fields)}")
        fields = fields + padding
        image, label, score, difficult, crowd, area, width, height = map(
            str.strip, others_of(fields)
        )
        if not image and "image" in columns:
            raise ValueError("the row has no image")
        name = image or None
        if image and (folder or len(naming) > 1):
            name = "/".join(filter(None, (folder, *(fields[i].strip() for i in naming))))
        size = (number(width), number(height)) if width and height else None
        if not label and not "".join(box_of(fields)).strip():  # an image with nothing on it
            return Row(line, None, (), image=name, size=size)
        if not (label or own_label):
            raise ValueError("the row has no label")
        box = list(map(number, box_of(fields)))
        if scored:
            return Row(line, label or own_label, box, number(score), name, size=size)
        is_crowd = as_flag(crowd)
        return Row(line, label, box, as_flag(difficult), name, is_crowd, number(area or "0"), size)

    for line, _, fields in _records(file, text, header):
        try:
            yield row_of(line, fields)
        except ValueError as error:
            raise ValueError(f"{file}:{line}: {error}") from None


def _has_decimal_commas(text: str, header: Header) -> bool:
    return header.delimiter != "," and bool(_DECIMAL_COMMA.search(text))


def rewrite(file: Path, text: str, header: Header, edits: Sequence[Edit | None]) -> str:
    """The table with each box's edit, and without the boxes whose edit is `None`."""
    lines = list(_lines(text))
    columns = [header.columns[key] for key in ("score", *_BOXES[header.fmt])]
    boxes = (r for r in _records(file, text, header) if "".join(_box_fields(r[2], header)).strip())
    mark = "," if _has_decimal_commas(text, header) else "."
    for (first, last, fields), edit in zip(boxes, edits, strict=True):
        record = io.StringIO()
        if edit is not None:
            values = zip(columns, (edit.score, *(edit.box or ())), strict=False)
            changes = [(i, new) for i, new in values if float(fields[i].replace(",", ".")) != new]
            if not changes:
                continue
            for column, value in changes:
                fields[column] = repr(value).replace(".", mark)
            ending = "\r\n" if lines[last - 1].endswith("\r\n") else "\n"
            csv.writer(record, delimiter=header.delimiter, lineterminator=ending).writerow(fields)
        lines[first - 1 : last] = [record.getvalue(), *[""] * (last - first)]
    return "".join(lines)
