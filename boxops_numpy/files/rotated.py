"""Rotated boxes in text, four corners each: the layouts `dota` and `yolo-obb`."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from boxops_numpy.files import text
from boxops_numpy.files.side import NUMBER, SWAPPED, Row

DOTA_RESULTS_PREFIX = re.compile(r"^Task1_", re.IGNORECASE)

_FEWEST_ROWS, _SAMPLED_ROWS = 3, 1000  # that tell the order of their numbers
_ROUNDING = 0.05  # of a box's size
_CORNERS = "x1 y1 x2 y2 x3 y3 x4 y4"
_EXPECTED = {  # by layout, and by whether there are scores
    ("dota", False): f"{_CORNERS} class [difficult]",
    ("dota", True): f"image score {_CORNERS}",
    ("yolo-obb", False): f"class {_CORNERS}",
    ("yolo-obb", True): f"class {_CORNERS} score",
}


def class_of(file: Path) -> str:
    """The class whose results a DOTA file holds."""
    return DOTA_RESULTS_PREFIX.sub("", file.stem)


def parse_plain_truth(contents: str, layout: str) -> tuple[list[str], np.ndarray, int] | None:
    """As `text.parse_plain`, and the number of lines above the rows."""
    if layout == "yolo-obb":
        plain = text.parse_plain(contents, 8)
        may_repeat = plain and len(set(map(bytes, plain[1]))) < len(plain[1])
        return (*plain, 0) if plain and not may_repeat else None
    above = 0
    while above < 2 and text.DOTA_HEADER.match(contents):
        contents, above = "".join(contents.splitlines(True)[1:]), above + 1
    plain = text.parse_plain(contents, 1, 8) or text.parse_plain(contents, 0, 8)
    return (*plain, above) if plain and not any(map(NUMBER.fullmatch, set(plain[0]))) else None


def parse(file: Path, contents: str, layout: str, scored: bool) -> Iterator[Row]:
    label = class_of(file)
    for number, line, copy in text.lines(contents):
        try:
            if layout == "yolo-obb":
                yield _yolo_row(number, line, copy, scored)
            elif scored:
                yield _dota_result(number, line, copy, label)
            elif not text.DOTA_HEADER.match(copy):
                yield _dota_truth(number, copy)
        except ValueError:
            raise ValueError(f"{file}:{number}: {_complaint(line, layout, scored)}") from None


def _yolo_row(number: int, line: str, copy: str, scored: bool) -> Row:
    label, *fields = copy.split()
    numbers = list(map(float, fields))
    if len(numbers) != 8 + scored or ("," in line and text.has_decimal_commas(line, 4)):
        raise ValueError
    return Row(number, label, numbers[:8], numbers[8] if scored else 0.0)


def _dota_result(number: int, line: str, copy: str, label: str) -> Row:
    """Reads from the right, because an image's name may have spaces."""
    image, *fields = copy.rsplit(None, 9)
    score, *corners = map(float, fields)
    _, *more = image.split()
    ends_in_a_field = more and NUMBER.fullmatch(more[-1]) and ("." in more[-1] or "," in line)
    if len(corners) != 8 or ends_in_a_field:
        raise ValueError
    return Row(number, label, corners, score, image.strip())


def _dota_truth(number: int, copy: str) -> Row:
    fields = copy.split()
    corners, (first, *more) = list(map(float, fields[:8])), fields[8:]
    difficult = 0.0
    if more and (flag := text.as_difficult(more[-1])) is not None:
        difficult, more = flag, more[:-1]
    if (more or not first.isdigit()) and NUMBER.fullmatch(first):
        raise ValueError  # a coordinate too many, or a row of another layout
    return Row(number, " ".join((first, *more)), corners, difficult)


def misplaced(numbers: np.ndarray, layout: str, scored: bool) -> str | None:
    """What is wrong with rows `[N, 9]`, as read: the corners, then the score or the flag.

    In any unit a rotated box is a parallelogram, which its numbers in a wrong order are not.
    """
    numbers = numbers[:: -(-len(numbers) // _SAMPLED_ROWS) or 1]
    if len(numbers) < _FEWEST_ROWS or not np.isfinite(numbers).all():
        return None
    if not scored and numbers[:, 8].all() and (numbers[:, 8] % 1).any():
        return f"the rows end with scores, and not with difficult flags. {SWAPPED}"
    if _parallelograms(numbers) > 0.5:
        return None
    if scored and _parallelograms(np.roll(numbers, 1 if layout == "dota" else -1, 1)) > 0.9:
        if layout == "dota":
            return "the score seems to come last. Check the layout, or pass --detection-score-last."
        return "the score seems to come before the corners, but this layout has it last"
    if _parallelograms(numbers[:, [0, 4, 1, 5, 2, 6, 3, 7]]) > 0.9:
        return f"the corners seem to be written x1 x2 x3 x4 y1 y2 y3 y4. Write `{_CORNERS}`."
    return None


def _parallelograms(numbers: np.ndarray) -> float:
    """The share of the rows whose first four points are one, in any order."""
    points = numbers[:, :8].reshape(-1, 4, 2)
    gaps = 2 * (points[:, :1] + points[:, 1:]) - points.sum(1, keepdims=True)  # of the diagonals
    return float((abs(gaps) <= _ROUNDING * np.ptp(points, 1)[:, None]).all(2).any(1).mean())


def _complaint(line: str, layout: str, scored: bool) -> str:
    fields = text.spaced(line).split()
    numbers = sum(bool(NUMBER.fullmatch(field)) for field in fields)
    hint = ""
    if text.DOTA_HEADER.match(line):
        hint = " Is the layout dota?"
    elif len(fields) > len(line.split()) >= 9 and re.search(r"\d,\d", line):
        hint = " Write decimals with a point, not a comma."
    elif 4 <= numbers <= 6:
        hint = " Is the box upright? Check the layout."
    elif numbers >= 8 and len(fields) in (9, 10):
        hint = f" Check the layout. {SWAPPED}"
    return f"expected `{_EXPECTED[layout, scored]}`, got {line.strip()[:100]!r}.{hint}"
