"""From the options that several subcommands share to what they stand for."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from boxops_numpy import readings
from boxops_numpy.dataset import Dataset
from boxops_numpy.evaluation.protocols import Protocol
from boxops_numpy.evaluation.suppression import Suppression
from boxops_numpy.files import Source, Subset, image_names, images, load, yolo
from boxops_numpy.files.outputs import check_output
from boxops_numpy.files.reading import inverted_boxes, read
from boxops_numpy.files.rotation import check_rotation
from boxops_numpy.files.side import Side

_INPUTS = ("truth", "detections", "names", "truth_names", "detection_names", "photo", "subset")


def source(arguments: Namespace, role: str) -> Source:
    options = vars(arguments)
    return Source(
        arguments.truth if role == "truth" else arguments.detections,
        options[f"{role}_layout"],
        options[f"{role}_relative"],
        options[f"{role}_names"] or arguments.names,
        options[f"{role}_first_class"],
        options.get(f"{role}_numbering"),
        options.get(f"{role}_score_last", False),
    )


def dataset(arguments: Namespace, protocol: Protocol, subset: Subset) -> Dataset:
    return load(
        source(arguments, "truth"),
        source(arguments, "detection"),
        protocol.voc,
        arguments.image_sizes,
        arguments.min_score,
        subset,
        arguments.join_images,
        arguments.as_given,
    )


def detections_alone(arguments: Namespace) -> tuple[Side, list[str]]:
    """The detections, where there is no truth, and the notes on them."""
    side = read(source(arguments, "detection"), "detection")
    on_rotation = check_rotation({"detection": side}, arguments.as_given)
    fault, notes = inverted_boxes(side, "detection", arguments.as_given)
    if not arguments.as_given:
        readings.check_alone(side.boxes, side.fmt, side.row_order)
    if fault:
        raise ValueError(fault)
    return side, [*side.notes, *on_rotation, *notes]


def photos(arguments: Namespace) -> images.Photos | None:
    """Those of --images, or else of a data.yaml."""
    if isinstance(known := images.resolve(arguments.image_sizes), images.Photos):
        return known
    if (truth := vars(arguments).get("truth")) and yolo.is_yaml(truth):
        split = yolo.read_split(truth)
        return images.Photos(split.names, split.photos)
    return None


def suppression(arguments: Namespace, thresholds: Any) -> tuple[Suppression, str, Any]:
    """The method, the name of its one setting, and what was given for that, if anything."""
    method = Suppression(
        class_agnostic=arguments.class_agnostic,
        metric=arguments.metric,
        soft=arguments.soft,
        merge=arguments.merge,
    )
    if method.soft and method.merge:
        raise ValueError("--soft lowers scores and --merge joins boxes: choose one")
    gaussian = arguments.soft == "gaussian"
    if gaussian and thresholds is not None:
        raise ValueError("--soft gaussian has no IoU threshold: it takes --sigma")
    if not gaussian and arguments.sigma is not None:
        raise ValueError("--sigma needs --soft gaussian")
    return (method, "sigma", arguments.sigma) if gaussian else (method, "iou_threshold", thresholds)


def protect(arguments: Namespace, *outputs: Path | None) -> None:
    """Refuses an output that would replace an input."""
    for output in filter(None, outputs):
        check_output(output, *map(vars(arguments).get, _INPUTS))
    pictures = [output for output in outputs if output and image_names.is_image(output.name)]
    if pictures and (known := photos(arguments)):
        for output in pictures:
            _protect_photos(output, known)


def _protect_photos(output: Path, known: images.Photos) -> None:
    from boxops_numpy.plots import charts  # Matplotlib is slow to import

    exists = output.exists()
    if exists and charts.is_ours(output):
        return
    for photo in known.files:
        is_twin = photo.stem == output.stem and photo.parent.resolve() == output.parent.resolve()
        if is_twin or (exists and photo.exists() and output.samefile(photo)):
            raise ValueError(
                f"{output}: would replace the photo {photo}, or pass for it. Choose another output."
            )
