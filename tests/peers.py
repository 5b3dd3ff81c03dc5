"""Other people's packages that some tests call. None of them may use the network."""

import importlib
import os
import sys
import tempfile
from importlib.util import find_spec
from unittest import mock

import pytest
from PIL import Image

# .ci/run installs these. Elsewhere their tests skip without them.
OPTIONAL = (
    "ensemble_boxes",
    "hotcoco",
    "openvino",
    "sahi",
    "supervision",
    "torchmetrics",
    "transformers",
    "ultralytics",
)


def keep_offline():
    """Sets what the peers read as they load."""
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["YOLO_OFFLINE"] = "1"
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["YOLO_AUTOINSTALL"] = "false"
    os.environ.setdefault("YOLO_CONFIG_DIR", tempfile.gettempdir())  # not the user's own settings
    sys.modules["openvino.tools.ovc"] = None  # the model converter reports each import


def is_missing(name):
    """Never in CI, where a test that lacks its package must fail."""
    return name in OPTIONAL and not os.environ.get("CI") and find_spec(name) is None


def require(name):
    if is_missing(name):
        pytest.skip(f"{name} is not installed", allow_module_level=True)
    keep_offline()
    # ultralytics replaces Pillow's `open` as it loads, which other tests must not get.
    with mock.patch.object(Image, "open", Image.open):
        return importlib.import_module(name)
