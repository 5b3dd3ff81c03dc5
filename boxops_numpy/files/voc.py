"""Pascal VOC XML: a file for each image."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from boxops_numpy.files.side import SWAPPED, Edit, Row, as_flag, read_bytes

MAX_DEPTH = 100
_CVAT_ANGLE = re.compile(rb"<name>rotation</name>\s*<value>([^<]*)")
_SAMPLED_FILES = 16  # CVAT gives every box an angle, so a few files tell whether there are any
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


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
    if root.tag == "annotations" and any(e.tag in ("meta", "image", "track") for e in root):
        raise ValueError(f"{file}: CVAT's own XML is not read. Export as COCO, Pascal VOC or YOLO.")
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


def parse(file: Path, scored: bool) -> Iterator[Row]:
    """A row with the image's size, then the objects, at any depth."""
    root, lines = _tree(file)
    yield Row(lines[root], None, (), size=_size(root))
    items = list(root.iter("object"))
    inside = {element for item in items for element in item.iter("bndbox")}
    for element in lines:
        if element.tag.lower().endswith("bndbox") and element not in inside:
            raise ValueError(f"{file}:{lines[element]}: <{element.tag}> is no <object>'s <bndbox>")
    for item in items:
        try:
            label, boxes = item.findtext("name", "").strip(), item.findall("bndbox")
            if not boxes and item.find("polygon") is not None:
                raise ValueError("LabelMe's polygons are not read. Export as COCO or Pascal VOC.")
            if not label or len(boxes) != 1:
                raise ValueError("an object must have a <name> and one <bndbox>")
            x1, y1, x2, y2 = (_number(tag, boxes[0].findtext(tag)) for tag in _CORNERS)
            if scored:
                extra = _number("score", _score(item).text or "")
            else:
                extra = as_flag(item.findtext("difficult", ""))
        except ValueError as error:
            raise ValueError(f"{file}:{lines[item]}: {error}") from None
        yield Row(lines[item], label, (x1, y1, x2, y2), extra)


def rotation_in(files: Sequence[Path]) -> str | None:
    """The sign of rotated boxes, if there is one: CVAT writes them unturned, beside their angle."""
    sample = files[:: -(-len(files) // _SAMPLED_FILES) or 1]
    if any(_CVAT_ANGLE.search(read_bytes(file)) for file in sample):
        angles = (angle for file in files for angle in _CVAT_ANGLE.findall(read_bytes(file)))
        if any(angle.strip(b"-0. ") for angle in angles):
            return "the attribute `rotation` suggests rotated boxes"
    return None


def rewrite(file: Path, edits: Sequence[Edit | None]) -> bytes:
    """The file with each object's edit, and without those whose edit is `None`."""
    root, _ = _tree(file)
    dropped = set()
    for item, edit in zip(root.iter("object"), edits, strict=True):
        if edit is None:
            dropped.add(item)
            continue
        elements = _score(item), *(item.findall(f"bndbox/{tag}")[0] for tag in _CORNERS)
        for element, value in zip(elements, (edit.score, *(edit.box or ())), strict=False):
            if _number(element.tag, element.text) != value:
                element.text = repr(value)
    for parent in reversed(list(root.iter())):  # an object inside a dropped one moves up
        children = ([c] if c not in dropped else c.findall("object") for c in parent)
        parent[:] = [child for group in children for child in group]
    return ElementTree.tostring(root, "utf-8")
