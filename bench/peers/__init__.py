"""The other libraries. Each is imported only when a case prepares one of its calls."""

import os
import sys
from importlib import metadata
from importlib.util import find_spec

# The name on the command line, and the module.
MODULES = {
    "torchvision": "torchvision",
    "compiled": "torchvision",
    "openvino": "openvino",
    "onnxruntime": "onnxruntime",
    "opencv": "cv2",
    "lsnms": "lsnms",
    "powerboxes": "powerboxes",
    "sahi": "sahi",
    "supervision": "supervision",
    "ensemble-boxes": "ensemble_boxes",
    "scipy": "scipy",
    "lapx": "lap",
    "torch-linear-assignment": "torch_linear_assignment",
    "transformers": "transformers",
    "ultralytics": "ultralytics",
}
ON_CUDA = ("torchvision", "compiled", "ultralytics", "scipy", "torch-linear-assignment")


def is_installed(library: str) -> bool:
    return find_spec(MODULES[library]) is not None


def versions(libraries: list[str]) -> dict[str, str]:
    distributions = metadata.packages_distributions() if libraries else {}
    names = [name for library in libraries for name in distributions.get(MODULES[library], [])]
    return {name: metadata.version(name) for name in names}


def configure(threads: int) -> None:
    """Sets what the peers read as they load: our thread count, and no use of the network."""
    for pool in ("OMP", "RAYON", "NUMBA"):
        os.environ[f"{pool}_NUM_THREADS"] = str(threads)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # a pool would start up during the timings
    os.environ["YOLO_OFFLINE"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["YOLO_VERBOSE"] = "false"
    # OpenVINO does without its model converter, which reports each import to its makers.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
