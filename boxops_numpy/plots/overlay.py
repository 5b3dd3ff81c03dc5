"""One image's boxes, in groups, on its photo."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from boxops_numpy.dataset import as_corners
from boxops_numpy.plots.photos import backdrop
from boxops_numpy.plots.style import BLUE, DPI, GREEN, GREY, RED, as_typed, shortened

Groups = dict[str, tuple[np.ndarray, Sequence[str]]]  # xyxy boxes or corners, and captions

_INCHES = 9  # the picture's longer side
_LEGEND_INCHES, _MARGIN_INCHES = 0.55, 0.5
_MOST_CAPTIONS = 60  # more would hide the picture
_MOST_TRIES = 200  # captions of a group
# In the figure's pixels:
_PADDING = 2  # around a caption's text
_SMALL_BOX = 64  # no caption covers any of a box whose shorter side is less
_STYLES: dict[str, dict[str, Any]] = {
    "suppressed": {"edgecolor": RED, "linewidth": 0.7, "alpha": 0.5},
    "kept": {"edgecolor": BLUE, "linewidth": 2},
    "ignored": {"edgecolor": GREY, "linewidth": 1, "linestyle": ":"},
    "FP": {"edgecolor": RED, "linewidth": 1.5},
    "FN": {"edgecolor": BLUE, "linewidth": 2, "linestyle": "--"},
    "TP": {"edgecolor": GREEN, "linewidth": 2},
}


def overlay(groups: Groups, photo: Any) -> Figure:
    """`groups` maps a style's name to its boxes and the captions of the first of them."""
    figure, axes = _canvas(np.concatenate([boxes for boxes, _ in groups.values()]), photo)
    on_screen = {name: _on_screen(axes, boxes) for name, (boxes, _) in groups.items()}
    for name, (boxes, _) in groups.items():
        corners = list(as_corners(boxes).reshape(-1, 4, 2))
        style: dict[str, Any] = dict(
            _STYLES[name], facecolor="none", label=f"{name}: {len(boxes):,}"
        )
        if len(boxes):  # a thick line would fill a small box
            style["linewidth"] *= np.clip(_shorter_sides(on_screen[name]) / 40, 0.4, 1)
        axes.add_collection(PolyCollection(corners, **style), autolim=False)
    shown = _add_captions(axes, groups, on_screen)
    wanted = sum(len(captions) for _, captions in groups.values())
    title = f"{shown:,} of {wanted:,} labels have room" if shown < wanted else None
    figure.legend(
        loc="upper center", ncols=len(groups), frameon=False, title=title, title_fontsize=8
    )
    return figure


def _canvas(boxes: np.ndarray, photo: Any) -> tuple[Figure, Axes]:
    """Its layout is fixed from the start, so that captions can be placed."""
    if photo is None:
        points = boxes.reshape(-1, 2)[np.isfinite(boxes.reshape(-1, 2)).all(1)]
        low, high = (points.min(0), points.max(0)) if len(points) else (np.zeros(2), np.ones(2))
        room = 0.06 * ((high - low).max() or 1)
        (left, top), (right, bottom), margin = low - room, high + room, _MARGIN_INCHES
    else:
        pixels, right, bottom = backdrop(photo)
        left, top, margin = 0, 0, 0.1
    sides = np.array([right - left, bottom - top])
    width, height = _INCHES * sides / sides.max()
    size = max(width, 5) + 2 * margin, height + margin + _LEGEND_INCHES
    figure = Figure(size, dpi=DPI)
    figure.set_layout_engine("none")
    area = (1 - width / size[0]) / 2, margin / size[1], width / size[0], height / size[1]
    axes = figure.add_axes(area)
    if photo is not None:
        axes.imshow(pixels, extent=(0, right, bottom, 0), aspect="auto")
        axes.set_axis_off()
    axes.set(xlim=(left, right), ylim=(bottom, top))
    return figure, axes


def _on_screen(axes: Axes, boxes: np.ndarray) -> np.ndarray:
    """The bounds' left, bottom, right and top, in the figure's pixels."""
    points = axes.transData.transform(as_corners(boxes).reshape(-1, 2)).reshape(-1, 4, 2)
    return np.hstack((points.min(1), points.max(1)))


def _shorter_sides(boxes: np.ndarray) -> np.ndarray:
    return np.nan_to_num((boxes[:, 2:] - boxes[:, :2]).min(1))


def _add_captions(axes: Axes, groups: Groups, on_screen: dict[str, np.ndarray]) -> int:
    """Puts each caption where it covers no other and no small box, if it can. Returns how many."""
    captioned = [name for name, (_, captions) in groups.items() if captions]
    taken = np.concatenate([np.empty((0, 4)), *(on_screen[name] for name in captioned)])
    taken = taken[_shorter_sides(taken) < _SMALL_BOX]
    renderer, shown = RendererAgg(1, 1, DPI), 0
    # The groups take turns, each with its best boxes first.
    turns = [(i, name) for name in captioned for i in range(min(len(groups[name][1]), _MOST_TRIES))]
    for i, name in sorted(turns):
        tag = {"facecolor": _STYLES[name]["edgecolor"], "linewidth": 0, "pad": 1}
        text = axes.text(0, 0, shortened(groups[name][1][i]), c="white", size=7, bbox=tag)
        text.set(va="bottom", **as_typed())
        size = np.array(text.get_window_extent(renderer).size) + 2 * _PADDING
        place = _free_place(on_screen[name][i], size, taken, np.array(axes.bbox.extents))
        if place is None:
            text.remove()
            continue
        x, y = axes.transData.inverted().transform(place[:2] + _PADDING)
        text.set_position((x, y))
        taken = np.vstack((taken, place))
        if (shown := shown + 1) == _MOST_CAPTIONS:
            break
    return shown


def _free_place(
    box: np.ndarray, size: np.ndarray, taken: np.ndarray, frame: np.ndarray
) -> np.ndarray | None:
    """The first rectangle of this size at a corner of the box that is in the frame and is free."""
    (left, bottom), (right, top) = np.maximum(box[:2], frame[:2]), np.minimum(box[2:], frame[2:])
    (width, height), gap = size, 0.01
    outside = [(x, y) for y in (top + gap, bottom - height - gap) for x in (left, right - width)]
    inside = [(x, y) for y in (top - height, bottom) for x in (left, right - width)]
    beside = [(right + gap, top - height), (left - width - gap, top - height)]
    for corner in (*outside, *inside, *beside):
        place = np.array([*corner, *(corner + size)])
        is_in_frame = (place[:2] >= frame[:2] - gap).all() and (place[2:] <= frame[2:] + gap).all()
        if (
            is_in_frame
            and not ((taken[:, :2] < place[2:]) & (taken[:, 2:] > place[:2])).all(1).any()
        ):
            return place
    return None
