"""From the options that several subcommands share to what they stand for."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from boxops_numpy.dataset import Dataset
from boxops_numpy.evaluation.protocols import Protocol
from boxops_numpy.evaluation.suppression import Suppression
from boxops_numpy.files import Source, load
from boxops_numpy.files.outputs import check_output

_INPUTS = ("truth", "detections", "names", "truth_names", "detection_names", "photo")


def source(arguments: Namespace, role: str) -> Source:
    options = vars(arguments)
    return Source(
        arguments.truth if role == "truth" else arguments.detections,
        options[f"{role}_layout"],
        options[f"{role}_relative"],
        options[f"{role}_names"] or arguments.names,
        options[f"{role}_first_class"],
    )


def dataset(arguments: Namespace, protocol: Protocol) -> Dataset:
    sources = source(arguments, "truth"), source(arguments, "detection")
    return load(*sources, protocol.voc, arguments.image_sizes, arguments.min_score)


def suppression(arguments: Namespace, thresholds: Any) -> tuple[Suppression, str, Any]:
    """The method, the name of its one setting, and what was given for that, if anything."""
    method = Suppression(
        class_agnostic=arguments.class_agnostic, metric=arguments.metric, soft=arguments.soft
    )
    gaussian = arguments.soft == "gaussian"
    if gaussian and thresholds is not None:
        raise ValueError("--soft gaussian has no IoU threshold: it takes --sigma")
    if not gaussian and arguments.sigma is not None:
        raise ValueError("--sigma needs --soft gaussian")
    return (method, "sigma", arguments.sigma) if gaussian else (method, "iou_threshold", thresholds)


def protect(arguments: Namespace, output: Path | None) -> None:
    """Refuses an output that would replace an input."""
    if output:
        check_output(output, *map(vars(arguments).get, _INPUTS))
