"""Text for terminals."""

import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def progress(items: Sequence[T], activity: str) -> Iterator[T]:
    """Shows a bar on standard error once a second has passed, if that is a terminal."""
    start = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - start > 1 and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm  # slow to import

            yield from tqdm(items[done:], activity, len(items), initial=done, leave=False)
            return
        yield item


def printable(text: str) -> str:
    """`text` with its control characters spelled out."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def note_lines(notes: Iterable[str]) -> list[str]:
    return [f"note: {printable(note)}" for note in notes]


def counted(count: int, noun: str) -> str:
    """Such as "1 image" and "5,000 images"."""
    return f"{count:,} {noun}" + ("es" if noun[-1] in "sx" else "s") * bool(count != 1)


def cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}" if isinstance(value, float) else printable(str(value))


def table(rows: Iterable[Iterable[object]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - _width(text)) for text, width in zip(row, widths, strict=True)]
        return "  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])])

    return "\n".join(map(line, cells))


def _width(text: str) -> int:
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in spacing)
