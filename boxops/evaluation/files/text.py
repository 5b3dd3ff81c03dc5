"""Plain and YOLO text: a file for each image, a line for each box."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from boxops import _evaluation
from boxops.evaluation.files.side import SWAPPED, read_text

# The label, the box's four numbers, and the score or whether the truth is difficult.
Row = tuple[str, float, float, float, float, float]
# Of several files: how many rows each has; some labels; and each row's index into those, and its
# five numbers.
Table = tuple[list[int], list[str], np.ndarray, np.ndarray]

_COLUMNS = {"xyxy": "x1 y1 x2 y2", "xywh": "x y w h", "cxcywh": "cx cy w h", "yolo": "cx cy w h"}
_FLAGS = {"difficult": 1.0, "true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_NUMBERED_NAME = re.compile(r"[^\s,;] \d+$")  # "class 1", but not "cat, 1" or "cat 0.9"


def _spaced(text: str) -> str:
    """A copy of the same length in which only white space separates fields."""
    return text.replace(",", " ").replace(";", " ").replace('"', " ")


def _lines(file: Path) -> Iterator[tuple[int, str, str]]:
    """The number of each line that has a row, the line, and its spaced copy."""
    text = read_text(file)
    pairs = zip(text.splitlines(True), _spaced(text).splitlines(True), strict=True)
    return ((number, *pair) for number, pair in enumerate(pairs, 1) if not pair[1].isspace())


def line_numbers(file: Path) -> list[int]:
    return [number for number, _, _ in _lines(file)]


def as_table(files: Sequence[Sequence[Row]]) -> Table:
    rows = list(chain.from_iterable(files))
    numbers = np.fromiter(chain.from_iterable([row[1:] for row in rows]), float)
    return (
        list(map(len, files)),
        [row[0] for row in rows],
        np.arange(len(rows)),
        numbers.reshape(-1, 5),
    )


def parse(files: Sequence[Path], layout: str, scored: bool) -> Table:
    return _plain_table(files, layout, scored) or as_table(
        [list(_rows(file, layout, scored)) for file in files]
    )


def _plain_table(files: Sequence[Path], layout: str, scored: bool) -> Table | None:
    """All rows at once, if none has a flag, a mistake, or a label that needs a closer look."""
    texts = list(map(read_text, files))
    spaced = list(map(_spaced, texts))
    if not (table := _evaluation.read_rows(spaced, 4 + scored)):
        return None
    counts, labels, indices, numbers = table
    phrases = [words for words in map(str.split, labels) if len(words) > 1]
    if (
        not all(map(str.isprintable, labels))  # other white space, and other ends of lines
        or (phrases and spaced != texts)
        or any(_NUMBER.fullmatch(words[-1]) for words in phrases)
    ):
        return None
    numbers = numbers.reshape(-1, 4 + scored)
    if not scored:
        numbers = np.pad(numbers, ((0, 0), (0, 1)))
    elif layout != "yolo":
        numbers = np.roll(numbers, -1, 1)
    return counts, labels, indices, numbers


def _rows(file: Path, layout: str, scored: bool) -> Iterator[Row]:
    for number, line, spaced in _lines(file):
        try:
            yield _row(line, spaced, layout, scored)
        except ValueError:
            raise ValueError(
                f"{file}:{number}: {_complaint(line, spaced, layout, scored)}"
            ) from None


def _row(line: str, spaced: str, layout: str, scored: bool) -> Row:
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
    lines = []
    for (_, line, spaced), score in zip(_lines(file), scores, strict=True):
        if score is not None:
            old = list(re.finditer(r"\S+", spaced))[-1 if layout == "yolo" else -5]
            new = old[0] if float(old[0]) == score else repr(score)
            lines.append(line[: old.start()] + new + line[old.end() :])
    return "".join(lines).encode()
