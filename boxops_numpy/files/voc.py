"""Pascal VOC XML: a file for each image."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from boxops_numpy.files.side import SWAPPED, read_bytes
from boxops_numpy.files.text import Row

MAX_DEPTH = 100
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_BOOLEANS = {"": "0", "false": "0", "true": "1", "unspecified": "0"}


def _tree(file: Path) -> tuple[Element, dict[Element, int]]:
    """The root, and each element's line, which ElementTree's own parser does not keep."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    lines: dict[Element, int] = {}
    parents: list[Element] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(parents) == MAX_DEPTH:
            raise ValueError(f"nested deeper than the limit of {MAX_DEPTH} levels")
        parents.append(builder.start(tag, attributes))
        lines[parents[-1]] = parser.CurrentLineNumber

    def refuse_entity(*declaration: object) -> None:
        raise ValueError("entity declarations are not accepted")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(parents.pop().tag)
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entity
    data = read_bytes(file)
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise ValueError(f"{file}:{parser.CurrentLineNumber}: unreadable XML: {error}") from None
    root = builder.close()
    if root.tag.lower() != "annotation":
        raise ValueError(f"{file}:{lines[root]}: expected VOC's <annotation>, got <{root.tag}>")
    return root, lines


def _score(item: Element) -> Element:
    scores = item.findall("score") + item.findall("confidence")
    if not scores:
        raise ValueError(f"the object has no <score> or <confidence>. {SWAPPED}")
    return scores[0]


def _number(tag: str, text: str | None) -> float:
    if text is None:
        raise ValueError(f"the object has no <{tag}>")
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"<{tag}> must be a number, got {text[:100]!r}") from None


def _size(root: Element) -> tuple[float, float]:
    """0 if it is missing or unreadable, which is an error only where it is needed."""
    try:
        return float(root.findtext("size/width", "")), float(root.findtext("size/height", ""))
    except ValueError:
        return 0, 0


def parse(file: Path, scored: bool) -> tuple[list[Row], tuple[float, float]]:
    """The rows, and the image's width and height."""
    root, lines = _tree(file)
    rows = []
    for item in root.findall("object"):
        try:
            label, boxes = item.findtext("name", "").strip(), item.findall("bndbox")
            if not label or len(boxes) != 1:
                raise ValueError("an object must have a <name> and one <bndbox>")
            x1, y1, x2, y2 = (_number(tag, boxes[0].findtext(tag)) for tag in _CORNERS)
            if scored:
                extra = _number("score", _score(item).text or "")
            else:
                flag = item.findtext("difficult", "").strip().lower()
                extra = _number("difficult", _BOOLEANS.get(flag, flag))
        except ValueError as error:
            raise ValueError(f"{file}:{lines[item]}: {error}") from None
        rows.append((lines[item], label, x1, y1, x2, y2, extra))
    return rows, _size(root)


def rewrite(file: Path, scores: Sequence[float | None]) -> bytes:
    """The file with each object's new score, and without those whose score is `None`."""
    root, _ = _tree(file)
    dropped = set()
    for item, score in zip(root.findall("object"), scores, strict=True):
        if score is None:
            dropped.add(item)
        elif _number("score", _score(item).text) != score:
            _score(item).text = repr(score)
    root[:] = [child for child in root if child not in dropped]
    return ElementTree.tostring(root, "utf-8")
