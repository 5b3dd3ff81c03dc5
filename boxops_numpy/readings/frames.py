"""Boxes as a network gives them, before they are brought back to their image."""

from collections.abc import Iterator

import numpy as np

from boxops_numpy.dataset import from_xywh
from boxops_numpy.readings.choices import Change

# Of percentages, of vision-language models, and of the usual square inputs.
_SIDES = np.array((100, 224, 256, 300, 320, 384, 416, 448, 512, 608, 640, 800, 1000, 1024, 1280))
_TRIED_SIDES = 3  # the boxes need not reach the edge
_OVERHANG = 1.1  # but may pass it


def unconverted(xywh: np.ndarray, sizes: np.ndarray | None) -> Iterator[tuple[Change, np.ndarray]]:
    """What the boxes stand for if they are such. `sizes` are their images'.

    No option selects these readings: the boxes have to be converted.
    """
    yield Change("the detections' boxes have y before x", None), xywh[:, [1, 0, 3, 2]]
    if sizes is None or not len(xywh):
        return
    reach = np.quantile(from_xywh(xywh, "xyxy"), 0.99)
    longer = sizes.max(1, keepdims=True)
    padding = np.pad((longer - sizes) / 2, ((0, 0), (0, 2)))
    for side in _SIDES[reach <= _OVERHANG * _SIDES][:_TRIED_SIDES]:
        claim = f"the detections' boxes are for images that were %s to {side} x {side}"
        yield Change(claim % "stretched", None), xywh * np.tile(sizes, 2) / side
        for offset in (0, padding):
            yield Change(claim % "scaled and padded", None), xywh * longer / side - offset
