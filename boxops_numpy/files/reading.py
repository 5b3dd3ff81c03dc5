"""Reads a side's files in their format, and checks the numbers."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from boxops_numpy.dataset import FORMATS, Id, are_fractions, are_inverted, many_are_inverted
from boxops_numpy.files import coco, finding, yolo
from boxops_numpy.files.side import YOLO_LAYOUTS, Side, Source, as_name, read_text
from boxops_numpy.terminal import counted

_LARGEST_FRACTION = 2  # a box may stick out of its image
_LARGEST_PIXEL = 1e100  # no area overflows


def read(source: str | Path | Source, role: str, truth: Side | None = None) -> Side:
    """`role` is "truth" or "detection", as in the names of the command line's options.

    If the `truth` is a data.yaml, text of fractions is YOLO's unless the source says otherwise.
    """
    source = source if isinstance(source, Source) else Source(source)
    if role == "truth" and source.numbering:
        raise ValueError("`numbering` is for the detections: it renumbers them as the truth")
    if role == "truth" and yolo.is_yaml(Path(source.path)):
        side = _read_data_yaml(source)
    else:
        side = _read_files(source, role, truth)
    side = replace(side, source=source, relative=source.relative or side.layout in YOLO_LAYOUTS)
    _check_numbers(side, role)
    return side


def _read_data_yaml(source: Source) -> Side:
    from boxops_numpy.files import rows  # its XML libraries are slow to import

    names_file = Path(source.names or source.path)
    names, split = yolo.read_names(names_file), yolo.read_split(Path(source.path))
    vouched: list[Id] = list(names.values())
    side = rows.read(
        split.labels,
        split.names,
        "yolo-obb" if source.layout == "yolo-obb" else "yolo",
        False,
        vouched,
        False,
        yolo.has_keypoints(Path(source.path)),
    )
    return replace(
        side, names=names, names_file=names_file, photos=split.photos, omits_backgrounds=False
    )


def _read_files(source: Source, role: str, truth: Side | None) -> Side:
    data_yaml = Path(truth.source.path) if truth and truth.photos else None
    path, layout, scored = Path(source.path), source.layout, role == "detection"
    files, kind, names_files, notes = finding.find(path, layout, role)
    listed = [Path(source.names)] if source.names else names_files
    names, *other_names = [*map(yolo.read_names, listed)] or [{}]
    for file, others in zip(listed[1:], other_names, strict=True):
        if others != names:
            raise ValueError(f"{file}: names other classes than {listed[0]}. Pass --{role}-names.")

    if kind == "JSON":
        if len(files) > 1:
            coco.refuse_other_formats(files[0])
            raise ValueError(f"{path}: has {len(files)} JSON files. Name one of them.")
        side = coco.read(files[0], scored, layout if layout in FORMATS else "xywh")
    else:
        from boxops_numpy.files import rotated, rows, text  # the XML libraries are slow to import

        if kind == "XML":
            layout = "voc"
        elif not layout and scored and all(rows.VOC_RESULTS_PREFIX.match(f.name) for f in files):
            layout = "voc-results"
        elif (
            not layout and scored and all(rotated.DOTA_RESULTS_PREFIX.match(f.name) for f in files)
        ):
            layout = "dota"
        elif not layout and not source.relative and truth and data_yaml:
            first = next(filter(str.strip, map(read_text, files)), "")
            layout = truth.layout if text.looks_like_yolo(first) else None
        if layout == "voc-results" and not scored:
            raise ValueError("voc-results is a layout of detections, not of the truth")
        depth = len(path.parts) - (not path.is_dir())
        stems = [as_name("/".join((*file.parts[depth:-1], file.stem))) for file in files]
        keypoints = layout == "yolo" and yolo.has_keypoints(listed[0] if listed else data_yaml)
        vouched: list[Id] = list(names.values())
        score_last = scored and source.score_last
        side = rows.read(
            files, stems, layout, scored, vouched, not path.is_dir(), keypoints, score_last
        )
        # A data.yaml says whether there are keypoints. Without one they may pass for a polygon.
        is_open = layout == "yolo" and not (data_yaml or any(map(yolo.is_yaml, listed)))
        if is_open and text.look_like_keypoints(map(read_text, files), scored):
            raise ValueError(
                f"{side.locate(0)}: is each row a box and keypoints, or a polygon? Pass the "
                "data.yaml as --names: it has a `kpt_shape` for keypoints."
            )
    return replace(
        side,
        names=names,
        names_file=listed[0] if listed else None,
        names_files=names_files,
        notes=[*notes, *side.notes],
    )


def _check_numbers(side: Side, role: str) -> None:
    def refuse(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            raise ValueError(f"{side.locate(np.argwhere(wrong)[0, 0])}: {cause}")

    xywh, corners = side.boxes.xywh, side.boxes.corners
    given = xywh if corners is None else corners
    if not np.maximum(given.max(initial=0), -given.min(initial=0)) < _LARGEST_PIXEL:
        refuse(~(abs(given) < _LARGEST_PIXEL), "a coordinate is not finite, or is absurdly large")
    if role == "detection":
        refuse(~np.isfinite(side.boxes.scores), "the score is not finite")
    if side.relative:
        refuse(
            abs(xywh) > _LARGEST_FRACTION,
            f"expected fractions of the image's size, got what look like pixels. "
            f"Check --{role}-layout and --{role}-relative.",
        )
    elif are_fractions(xywh):
        remedy = f"--{role}-relative"
        if side.is_headerless or corners is not None:
            own = "yolo (class, centre, size" if corners is None else "yolo-obb (class, corners"
            remedy = f"--{role}-layout {own}, then any score), or {remedy} with their layout"
        refuse(
            xywh % 1 != 0,
            f"all coordinates look like fractions of the image's size, not pixels. Pass {remedy}.",
        )
    if role == "detection" and side.layout in YOLO_LAYOUTS:
        refuse(
            (side.boxes.scores < 0) | (side.boxes.scores > 1),
            "the score is outside [0, 1]. Is the last number a track id? Save the confidences "
            "instead (save_conf=True, without tracking).",
        )


def inverted_boxes(side: Side, role: str, as_given: bool) -> tuple[str | None, list[str]]:
    """The error, or else the note, for boxes with a negative width or height.

    A few are a detector's mistakes. Many of them, or one in hand-made text, mean another layout.
    """
    inverted = are_inverted(side.boxes.xywh)
    if not (count := int(np.count_nonzero(inverted))):
        return None, []
    place = side.locate(int(inverted.argmax()))
    is_certain = side.layout == "coco" and side.fmt != "xyxy"
    if is_certain or as_given or (role == "detection" and not many_are_inverted(side.boxes.xywh)):
        fate = "false positives" if role == "detection" else "never found"
        return None, [
            f"{place}: a box with a negative width or height. Such boxes overlap nothing, and are "
            f"{fate} ({counted(count, role)})"
        ]
    now = "xyxy; is it xywh?" if side.fmt == "xyxy" else side.fmt or side.layout
    return (
        f"{place}: the box has a negative width or height ({count:,} of {len(inverted):,} do). "
        f"Check the order of its numbers, and --{role}-layout (now {now}); "
        "or pass --as-given, under which such boxes overlap nothing."
    ), []
