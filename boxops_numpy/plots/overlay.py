"""One image's boxes, in groups, on its photo."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import ImageOps

from boxops_numpy.files.images import open_photo
from boxops_numpy.plots.style import BLUE, GREEN, GREY, RED, as_typed, new_axes, shortened

Groups = dict[str, tuple[np.ndarray, Sequence[str]]]  # xyxy boxes, and their captions

_MOST_CAPTIONS = 40  # in a group: more would hide the picture
_STYLES: dict[str, dict[str, Any]] = {
    "suppressed": {"edgecolor": RED, "linewidth": 0.7, "alpha": 0.5},
    "kept": {"edgecolor": BLUE, "linewidth": 2},
    "ignored": {"edgecolor": GREY, "linewidth": 1, "linestyle": ":"},
    "FP": {"edgecolor": RED, "linewidth": 1.5},
    "FN": {"edgecolor": BLUE, "linewidth": 2, "linestyle": "--"},
    "TP": {"edgecolor": GREEN, "linewidth": 2},
}


def overlay(groups: Groups, photo: Any) -> Figure:
    """`groups` maps a style's name to xyxy boxes and the captions of the first of them."""
    figure, axes = new_axes(8, 6)
    if photo is None:
        axes.set_aspect("equal")
        axes.invert_yaxis()
    else:
        pixels = _pixels(photo)
        axes.imshow(pixels, cmap="gray", extent=(0, pixels.shape[1], pixels.shape[0], 0))
        axes.set_axis_off()
    for name, (boxes, captions) in groups.items():
        corners = list(boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
        label, style = f"{name}: {len(boxes):,}", _STYLES[name]
        axes.add_collection(PolyCollection(corners, facecolor="none", label=label, **style))
        tag = {"facecolor": style["edgecolor"], "linewidth": 0, "pad": 1}
        for (x, top, _, bottom), caption in zip(boxes[:_MOST_CAPTIONS], captions, strict=False):
            # A miss often lies under a wrong detection, so its caption takes the other corner.
            y, side = (bottom, "bottom") if name == "FN" else (top, "top")
            text = axes.text(x, y, shortened(caption), va=side, c="white", size=7, bbox=tag)
            text.set(clip_on=True, **as_typed())
    axes.autoscale_view()
    figure.legend(loc="outside upper center", ncols=len(groups), frameon=False)
    return figure


def _pixels(photo: Any) -> np.ndarray:
    if isinstance(photo, str | Path):
        with open_photo(photo) as opened:
            return np.asarray(ImageOps.exif_transpose(opened).convert("RGB"))
    return np.asarray(photo)
