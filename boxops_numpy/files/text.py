"""Plain and YOLO text without a header: a line for each box."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from boxops_numpy.files.image_names import is_image
from boxops_numpy.files.side import NUMBER, SWAPPED, Edit, Row

DOTA_HEADER = re.compile(r"\s*(imagesource|gsd)\s*:", re.IGNORECASE)

_COLUMNS = {"xyxy": "x1 y1 x2 y2", "xywh": "x y w h", "cxcywh": "cx cy w h", "yolo": "cx cy w h"}
_FLAGS = {"difficult": 1.0, "true": 1.0, "false": 0.0}
_NUMBERED_NAME = re.compile(r"[^\s,;] \d+$")  # "class 1", but not "cat, 1" or "cat 0.9"
_DIGITS_AROUND_COMMA = re.compile(r"\d,\d")
_NUMBER_WITH_MARKS = re.compile(r"[+-]?[\d.]*(,\d[\d.]*)?([eE][+-]?\d+)?,?")
_FEWEST_POSES, _MOST_POSES = 5, 100  # rows that tell keypoints from polygons
_LARGEST_VERTEX = 1.5  # of a polygon; a keypoint that is visible is marked 2


def spaced(text: str) -> str:
    """A copy of the same length in which only white space separates fields."""
    return text.replace(",", " ").replace(";", " ").replace('"', " ")


def lines(text: str) -> Iterator[tuple[int, str, str]]:
    """The lines that are not blank: each one's number, itself, and its `spaced` copy."""
    pairs = zip(text.splitlines(True), spaced(text).splitlines(True), strict=True)
    return ((i, line, copy) for i, (line, copy) in enumerate(pairs, 1) if not copy.isspace())


def looks_like_yolo(text: str) -> bool:
    """Whether the first row has only fractions where a box would be."""
    fields = next((copy.split()[1:5] for _, _, copy in lines(text[:4096])), [])
    return len(fields) == 4 and all(NUMBER.fullmatch(f) and abs(float(f)) <= 1 for f in fields)


def parse_plain(text: str, after: int, before: int = 0) -> tuple[list[str], np.ndarray] | None:
    """The quick way for the usual file: each line is one word, with numbers `before` and `after`.

    Returns the words, and a row of numbers for each.
    """
    if spaced(text) != text or not text or text.isspace():
        return None
    rows = text.splitlines()
    record = [("before", float, (before,)), ("word", object), ("after", float, (after,))]
    try:
        table = np.loadtxt(rows, record, comments=None, ndmin=1)
    except ValueError:
        return None
    if len(table) < len(rows):  # it has passed over blank lines, whose numbers messages need
        return None
    return table["word"].tolist(), np.hstack((table["before"], table["after"]))


def parse(
    file: Path, text: str, layout: str, scored: bool, has_keypoints: bool = False
) -> Iterator[Row]:
    for number, line, copy in lines(text):
        try:
            if "," in line and has_decimal_commas(line, 4 + scored):
                raise ValueError
            if layout == "yolo" and len(fields := copy.split()) > 6 and NUMBER.fullmatch(fields[1]):
                yield Row(number, fields[0], *_long_row(fields[1:], scored, has_keypoints))
            else:
                yield Row(number, *_row(line, copy, layout, scored))
        except ValueError:
            raise ValueError(f"{file}:{number}: {_complaint(line, layout, scored)}") from None


def parse_class_results(file: Path, text: str, label: str) -> Iterator[Row]:
    """VOC's results for one class: `image score x1 y1 x2 y2`."""
    for number, line, copy in lines(text):
        image, *fields = copy.rsplit(None, 5)
        try:
            if "," in line and has_decimal_commas(line, 5):
                raise ValueError
            if " " in image.strip() and NUMBER.fullmatch(last := image.split()[-1]) and "." in last:
                raise ValueError  # a longer row, whose score is not part of the image's name
            if _ends_in_corners(image.split()):
                raise ValueError
            score, a, b, c, d = map(float, fields)
        except ValueError:
            expected = "expected `image score x1 y1 x2 y2`, with points for decimals"
            got = f"got {line.strip()[:100]!r}.{_rotation_hint(line, True)}"
            raise ValueError(f"{file}:{number}: {expected}, {got}") from None
        yield Row(number, label, (a, b, c, d), score, image.strip())


def _ends_in_corners(words: list[str]) -> bool:
    """Whether what stands before a box's four numbers is the rest of a rotated box."""
    return len(words) > 3 and all(map(NUMBER.fullmatch, words[-3:]))


def _rotation_hint(line: str, scored: bool) -> str:
    """The option that reads the line, if it looks like a rotated box's."""
    fields, role = spaced(line).split(), "detection" if scored else "truth"
    numbers = [abs(float(field)) for field in fields[1:] if NUMBER.fullmatch(field)]
    if not (DOTA_HEADER.match(line) or (len(fields) in (9, 10) and len(numbers) >= 7)):
        return ""
    layout = "yolo-obb" if numbers and max(numbers) <= _LARGEST_VERTEX else "dota"
    return f" If the boxes are rotated, pass --{role}-layout {layout}."


def has_decimal_commas(line: str, numbers: int) -> bool:
    """Whether the row is complete without its commas as separators, and one is inside a number."""
    fields = line.replace(";", " ").replace('"', " ").split()[1:][-numbers - 1 :]
    numeric = [field for field in fields if _NUMBER_WITH_MARKS.fullmatch(field)]
    return len(numeric) >= numbers and any(map(_DIGITS_AROUND_COMMA.search, numeric))


def _long_row(fields: list[str], scored: bool, has_keypoints: bool) -> tuple[list[float], float]:
    """The box of a YOLO row with keypoints, or the bounds of a polygon; and any score."""
    numbers = list(map(float, fields))
    score = numbers.pop() if scored else 0.0
    if has_keypoints:
        return numbers[:4], score
    if len(numbers) % 2 or len(numbers) < 6 or not all(abs(x) <= _LARGEST_VERTEX for x in numbers):
        raise ValueError
    x1, y1, x2, y2 = min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
    return [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], score


def look_like_keypoints(texts: Iterator[str], scored: bool) -> bool:
    """Whether long YOLO rows are a box with points spread over it, and not polygons."""
    listed = (copy.split()[1:] for text in texts for _, _, copy in lines(text))
    rows: list[list[str]] = []
    for row in islice(listed, _MOST_POSES):
        is_alike = len(row) >= 10 + scored and (not rows or len(row) == len(rows[0]))
        if not (is_alike and all(map(NUMBER.fullmatch, row))):
            return False
        rows.append(row)
    if len(rows) < _FEWEST_POSES:
        return False
    numbers = np.array(rows, float)[:, : len(rows[0]) - scored]
    centres, sizes, rest = numbers[:, None, :2], numbers[:, None, 2:4], numbers[:, 4:]
    if (abs(centres - 0.5) + sizes / 2 > 0.55).any():  # far outside the image
        return False
    for step in (step for step in (2, 3) if rest.shape[1] % step == 0):  # 3: with a confidence
        points = rest.reshape(len(rows), -1, step)[..., :2]
        inside = (abs(points - centres) <= 0.55 * sizes).all(2) | ~points.any(2)  # or not seen
        if inside.mean() > 0.9 and (np.ptp(points, 1) > 0.4 * sizes[:, 0]).any(1).mean() > 0.75:
            return True
    return False


def _row(line: str, copy: str, layout: str, scored: bool) -> tuple[str, Sequence[float], float]:
    """Reads from the right, because a label may have spaces."""
    head, *fields = copy.rsplit(None, 5)
    if scored and layout == "yolo":
        a, b, c, d, extra = map(float, fields)
    elif scored:
        extra, a, b, c, d = map(float, fields)
    elif len(fields) == 5 and layout != "yolo" and (flag := _flag(fields)) is not None:
        extra, (a, b, c, d) = flag, map(float, fields[:4])
    else:
        head, *fields = copy.rsplit(None, 4)
        extra, (a, b, c, d) = 0.0, map(float, fields)
    label = line[len(head) - len(head.lstrip()) : len(head)]
    first, *others = head.split()
    if others and _ends_in_corners([first, *others]):
        raise ValueError
    if others and not _is_one_label(label, first, others[-1], line[len(head) :]):
        raise ValueError
    return label, (a, b, c, d), extra


def _is_one_label(label: str, first: str, last: str, rest: str) -> bool:
    """Whether several words are a label, and not an image or a number beside one."""
    if rest[0] == '"':
        return '"' not in label
    if any(map(is_image, spaced(label).split())) or (rest[0] in ",;\t" and rest[0] in label):
        return False
    if NUMBER.fullmatch(last):
        return not NUMBER.fullmatch(first) and bool(_NUMBERED_NAME.search(label))
    return True


def as_difficult(field: str) -> float | None:
    """0 or not, if the field is a number or one of the words for that flag."""
    return float(field) if NUMBER.fullmatch(field) else _FLAGS.get(field.lower())


def _flag(fields: list[str]) -> float | None:
    """Whether the truth is difficult, if the last of five fields says so."""
    flag = as_difficult(fields[-1]) if NUMBER.fullmatch(fields[0]) else None
    return flag if flag in (0, 1) else None


def _complaint(line: str, layout: str, scored: bool) -> str:
    box = _COLUMNS[layout]
    if layout == "yolo":
        expected = f"class {box} score" if scored else f"class {box}"
    else:
        expected = f"label score {box}" if scored else f"label {box} [difficult]"
    fields = spaced(line).split()
    numbers = sum(bool(NUMBER.fullmatch(field)) for field in fields[1:])
    hint = ""
    if has_decimal_commas(line, 4 + scored):
        hint = " Write decimals with a point, not a comma."
    elif rotated := _rotation_hint(line, scored):
        hint = rotated
    elif numbers == 0:
        hint = " A header must name the label and four coordinates, such as xmin,ymin,xmax,ymax."
    elif any(map(is_image, fields)) or (numbers == 4 + scored and len(fields) > numbers + 1):
        header = ",".join(["image", "label", *["score"] * scored, *box.split()])
        hint = f" One file for all images needs a header that names its columns: {header}."
    elif scored and numbers == 4 == len(fields) - 1:
        hint = f" The row is short of a number, such as the score. {SWAPPED}"
    elif not scored and numbers == 5:
        hint = f" The row has a number too many, such as a score. {SWAPPED}"
    elif numbers > 5 and layout == "yolo":
        hint = (
            " Nor is it a polygon of x y fractions" + " and a score" * scored + ". Track ids are "
            "not read, and keypoints only through a data.yaml."
        )
    return f"expected `{expected}`, got {line.strip()[:100]!r}.{hint}"


def rewrite(
    file: Path,
    text: str,
    layout: str,
    edits: Sequence[Edit | None],
    score_last: bool,
    has_keypoints: bool,
) -> str:
    """The text with each row's edit, and without the rows whose edit is `None`."""
    score_at = -1 if score_last else -9 if layout == "dota" else -5
    rows = []
    for (number, line, copy), edit in zip(lines(text), edits, strict=True):
        if edit is None:
            continue
        fields = list(re.finditer(r"\S+", copy))
        changes = [(fields[score_at], edit.score)]
        if edit.box and not score_last:
            changes += zip(fields[-4:], edit.box, strict=True)
        elif edit.box and layout == "yolo" and len(fields) > 6 and NUMBER.fullmatch(fields[1][0]):
            if not has_keypoints:
                raise ValueError(f"{file}:{number}: a polygon cannot stand for a merged box")
            changes[:0] = zip(fields[1:5], edit.box, strict=True)
        elif edit.box:
            changes[:0] = zip(fields[-5:-1], edit.box, strict=True)
        for old, value in reversed(changes):
            if float(old[0]) != value:
                line = line[: old.start()] + repr(value) + line[old.end() :]
        rows.append(line)
    return "".join(rows)
