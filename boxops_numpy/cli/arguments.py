"""The options of every subcommand."""

from argparse import ArgumentParser
from pathlib import Path

import boxops_numpy
from boxops_numpy import _core

_FILES = "a COCO JSON or CSV file, or a folder with a text or VOC XML file for each image"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="boxops", description=boxops_numpy.__doc__)
    parser.add_argument("--version", action="version", version=_core.version)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, summary in (
        ("demo", None, "run NMS on a built-in scene, beside the plain PyTorch reference"),
        ("eval", _eval, "score detections against the truth: mAP, counts, confusions"),
        ("nms", _nms, "write a copy of detection files without the suppressed boxes"),
        ("tune", _tune, "find the NMS threshold with the best mAP"),
        ("draw", _draw, "draw one image's boxes: kept and suppressed, or TP, FP and FN"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        if add_options:
            add_options(command)
    return parser


def numbers(text: str) -> list[float]:
    """One word, because a list of words would swallow the paths after it."""
    return [float(part) for part in text.split(",")]


def _eval(command: ArgumentParser) -> None:
    _scoring(command, "DETECTIONS")
    add = command.add_argument
    add("--diagnose", action="store_true", help="tell errors of place from errors of label")
    add("--plots", type=Path, metavar="DIR", help="plot precision-recall, F1, AP, confusions")
    add("--csv", type=Path, metavar="FILE", help="write the per-class table here")
    _reading(command, "truth", "detection")


def _nms(command: ArgumentParser) -> None:
    add = command.add_argument
    add("detections", type=Path, metavar="DETECTIONS", help=_FILES)
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a file, or a new folder")
    add("--iou", type=float, metavar="T", help="suppress above this (default: 0.5)")
    _suppression(command, "of --soft gaussian (default: 0.5)")
    _reading(command, "detection")


def _tune(command: ArgumentParser) -> None:
    _scoring(command, "RAW_DETECTIONS")
    add = command.add_argument
    add("--thresholds", type=numbers, metavar="T,...", help="to try (default: 0.05 to 0.95)")
    add("--plot", type=Path, metavar="FILE", help="plot mAP against the threshold here")
    _suppression(command, "of --soft gaussian, to try (default: 0.05 to 0.95)", several=True)
    _reading(command, "truth", "detection")


def _draw(command: ArgumentParser) -> None:
    add = command.add_argument
    add("detections", type=Path, metavar="DETECTIONS", help=_FILES)
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a .png, .svg or .pdf file")
    add("--truth", type=Path, help="draw TP, FP and FN against this, not what NMS does")
    add("--image", metavar="NAME", help="its file's stem, or its id (default: the photo's stem)")
    add("--photo", type=Path, metavar="FILE", help="draw on this (default: the one in --images)")
    add("--iou", type=float, default=0.5, metavar="T", help="of NMS, or of a match (default: 0.5)")
    _protocol(command)
    _reading(command, "truth", "detection")


def _protocol(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--protocol", choices=("coco", "voc", "voc07"), default="coco", help="(default: coco)")
    add("--min-score", type=float, metavar="S", help="leave out detections with a lower score")


def _scoring(command: ArgumentParser, detections: str) -> None:
    add = command.add_argument
    add("truth", type=Path, metavar="TRUTH", help=f"{_FILES}, or a YOLO data.yaml")
    add("detections", type=Path, metavar=detections, help="likewise, in any of the formats")
    _protocol(command)
    add(
        "--iou",
        type=numbers,
        metavar="T,...",
        help="IoU thresholds of a match (default: 0.5 to 0.95 for coco, else 0.5)",
    )
    add(
        "--max-detections",
        type=int,
        metavar="N",
        help="how many count for each image and class "
        "(default: all, but 100 for coco unless an image has more truths of one class)",
    )
    add(
        "--subset",
        metavar="FILE|detected|labelled|all",
        help="the images that count: those listed in a file, those with results, those that the "
        "truth mentions, or all",
    )


def _suppression(command: ArgumentParser, sigma_help: str, several: bool = False) -> None:
    group = command.add_argument_group("suppression")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--metric",
        choices=_core.SUPPRESSION_METRICS,
        default="iou",
        help="of overlap (default: iou)",
    )
    add("--soft", choices=("gaussian", "linear"), help="lower the scores of overlapping boxes")
    add = group.add_argument
    add(
        "--merge",
        choices=("enclose", "mean"),
        help="a kept box takes in those that it suppresses: their bounds, or mean by score",
    )
    add(
        "--sigma",
        type=numbers if several else float,
        metavar="S" + ",..." * several,
        help=sigma_help,
    )
    add("--class-agnostic", action="store_true", help="let a box suppress those of other classes")


def _reading(command: ArgumentParser, *roles: str) -> None:
    group = command.add_argument_group("reading files")
    add = group.add_argument
    for role in roles:
        add(
            f"--{role}-layout",
            metavar="LAYOUT",
            help="xyxy, xywh or cxcywh for plain text or a JSON bbox; yolo, voc, coco or "
            "voc-results; dota or yolo-obb for rotated boxes "
            "(default: by extension or header, and xyxy for plain text)",
        )
        add(
            f"--{role}-relative", action="store_true", help="coordinates are fractions of the image"
        )
        add(f"--{role}-names", type=Path, metavar="FILE", help="--names for this side alone")
        add(
            f"--{role}-first-class",
            type=int,
            default=0,
            metavar="N",
            help="subtract this from the class numbers, as for a side that counts from 1",
        )
    add(
        "--detection-numbering",
        metavar="NUMBERING",
        help="how its class numbers become the truth's. contiguous: they count the truth's classes "
        "without gaps; gapped: the reverse; coco80: they count COCO's 80 classes, and the truth "
        "has its ids; coco91: the reverse",
    )
    add("--detection-score-last", action="store_true", help="in plain text it follows the box")
    if "truth" in roles:
        add("--join-images", choices=("id", "name"), help="what the detections call an image by")
    add("--as-given", action="store_true", help="do not stop if another reading fits better")
    add("--names", type=Path, metavar="FILE", help="class names: one a line, or a YOLO data.yaml")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--images", dest="image_sizes", type=Path, metavar="DIR", help="the images, for their sizes"
    )
    add(
        "--image-size",
        dest="image_sizes",
        type=int,
        nargs=2,
        metavar=("WIDTH", "HEIGHT"),
        help="the size that all images have",
    )
