"""Plain and YOLO text: a file for each image, a line for each box."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from boxops_numpy.files.side import SWAPPED, read_text

# Line number, label, the box's four numbers, and the score or whether the truth is difficult.
Row = tuple[int, str, float, float, float, float, float]

_COLUMNS = {"xyxy": "x1 y1 x2 y2", "xywh": "x y w h", "cxcywh": "cx cy w h", "yolo": "cx cy w h"}
_FLAGS = {"difficult": 1.0, "true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_NUMBERED_NAME = re.compile(r"[^\s,;] \d+$")  # "class 1", but not "cat, 1" or "cat 0.9"


def _lines(file: Path) -> Iterator[tuple[str, str]]:
    """Each line, beside a copy of the same length in which only white space separates fields."""
    text = read_text(file)
    spaced = text.replace(",", " ").replace(";", " ").replace('"', " ")
    return zip(text.splitlines(True), spaced.splitlines(True), strict=True)


def parse(file: Path, layout: str, scored: bool) -> Iterator[Row]:
    for number, (line, spaced) in enumerate(_lines(file), 1):
        if spaced.isspace():
            continue
        try:
            yield number, *_row(line, spaced, layout, scored)
        except ValueError:
            raise ValueError(
                f"{file}:{number}: {_complaint(line, spaced, layout, scored)}"
            ) from None


def _row(
    line: str, spaced: str, layout: str, scored: bool
) -> tuple[str, float, float, float, float, float]:
    """Reads from the right, because a label may have spaces."""
    head, *fields = spaced.rsplit(None, 5)
    if scored and layout == "yolo":
        a, b, c, d, extra = map(float, fields)
    elif scored:
        extra, a, b, c, d = map(float, fields)
    elif len(fields) == 5 and layout != "yolo" and (flag := _flag(fields)) is not None:
        extra, (a, b, c, d) = flag, map(float, fields[:4])
    else:
        head, *fields = spaced.rsplit(None, 4)
        extra, (a, b, c, d) = 0.0, map(float, fields)
    label = line[len(head) - len(head.lstrip()) : len(head)]
    first, *others = head.split()
    ends_in_number = others and _NUMBER.fullmatch(others[-1]) and line[len(head)] != '"'
    if ends_in_number and (_NUMBER.fullmatch(first) or not _NUMBERED_NAME.search(label)):
        raise ValueError
    return label, a, b, c, d, extra


def _flag(fields: list[str]) -> float | None:
    """Whether the truth is difficult, if the last of five fields says so."""
    if not _NUMBER.fullmatch(fields[0]):
        return None
    if _NUMBER.fullmatch(fields[-1]):
        return float(fields[-1]) if float(fields[-1]) in (0, 1) else None
    return _FLAGS.get(fields[-1].lower())


def _complaint(line: str, spaced: str, layout: str, scored: bool) -> str:
    box = _COLUMNS[layout]
    if layout == "yolo":
        expected = f"class {box} score" if scored else f"class {box}"
    else:
        expected = f"label score {box}" if scored else f"label {box} [difficult]"
    fields = spaced.split()
    numbers = sum(bool(_NUMBER.fullmatch(field)) for field in fields[1:])
    hint = ""
    if scored and numbers == 4 == len(fields) - 1:
        hint = f" The row is short of a number, such as the score. {SWAPPED}"
    elif not scored and numbers == 5:
        hint = f" The row has a number too many, such as a score. {SWAPPED}"
    elif numbers > 5 and re.search(r"\d,\d", line) and re.search(r"\d[\s;]+\d", line):
        hint = " Write decimals with a point."
    elif numbers > 6 and layout == "yolo":
        hint = " Polygons, keypoints and rotated boxes are not read."
    return f"expected `{expected}`, got {line.strip()[:100]!r}.{hint}"


def rewrite(file: Path, layout: str, scores: Sequence[float | None]) -> bytes:
    """The file with each row's new score, and without the rows whose score is `None`."""
    rows = (pair for pair in _lines(file) if not pair[1].isspace())
    lines = []
    for (line, spaced), score in zip(rows, scores, strict=True):
        if score is not None:
            old = list(re.finditer(r"\S+", spaced))[-1 if layout == "yolo" else -5]
            new = old[0] if float(old[0]) == score else repr(score)
            lines.append(line[: old.start()] + new + line[old.end() :])
    return "".join(lines).encode()
