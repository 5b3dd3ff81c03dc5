"""What boxes tell of their format on their own, with no other side to compare them with."""

import numpy as np

from boxops_numpy.dataset import ScoredBoxes, from_xywh
from boxops_numpy.readings.choices import BOXES, Change, RowOrder

_FAR = 0.1  # of an image's size: a truth that sticks out by more is outside
_FEWEST_OUTSIDE = 5  # detections, for their order to be doubted with no truth to go by
_SAMPLED_BOXES, _CORNER_PLACES = 2000, 16  # that are looked at, and that they must be spread over
_JUST_BEFORE, _JUST_BEFORE_SHARE = 0.85, 0.05  # x1 / x2 exceeds this, in that share of corners
_CORRELATION = 0.2  # of x1 and x2


def check_alone(found: ScoredBoxes, fmt: str | None, order: RowOrder | None) -> None:
    """Raises `ValueError` if the detections, even with no truth to go by, are in another format."""
    if order and len(found) and (change := _sounder_order(found, order)):
        raise ValueError(f"it looks as if {change.claim}. Pass {change.option}, or --as-given.")
    if look_like_corners(found.xywh, fmt):
        raise ValueError(
            f"it looks as if the detections' boxes are {BOXES['xyxy']}: each size exceeds its "
            "position, and grows with it. Pass --detection-layout xyxy, or --as-given."
        )


def _sounder_order(found: ScoredBoxes, order: RowOrder) -> Change | None:
    """Another order, if the given one puts fractions far outside the image, or pixels in scores."""
    found = found[np.arange(0, len(found), -(-len(found) // _SAMPLED_BOXES))]
    others = order.others(found.xywh, found.scores)
    if not order.relative:  # only the score's place tells, so the format stays if it can
        is_sound = np.median(found.scores) <= 1 or np.median(found.xywh[:, 2:].min(1)) > 1
        moved = [change for change, _ in others if "score" in change.claim and not is_sound]
        return min(moved, key=lambda change: BOXES[order.fmt] not in change.claim, default=None)
    if are_outside(found.xywh, np.ones(2)).sum() < max(_FEWEST_OUTSIDE, len(found) / 4):
        return None
    return next(
        (change for change, xywh in others if not are_outside(xywh, np.ones(2)).any()), None
    )


def are_outside(xywh: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mask of the boxes that are far outside images of these sizes."""
    beyond = np.maximum(-xywh[:, :2], xywh[:, :2] + xywh[:, 2:] - sizes)
    return np.any(beyond > _FAR * sizes, axis=1)


def look_like_corners(xywh: np.ndarray, fmt: str | None) -> bool:
    """A far corner moves with the near one and often lies just past it, but never before it."""
    if fmt in (None, "xyxy") or len(xywh) < _CORNER_PLACES:
        return False
    numbers = from_xywh(xywh[:: -(-len(xywh) // _SAMPLED_BOXES)], str(fmt))
    starts, ends = numbers[:, :2], numbers[:, 2:]
    if (ends < starts).any(1).mean() > 0.01 or not numbers.std(0).all():
        return False
    if ((starts > _JUST_BEFORE * ends).sum(0) < max(3, _JUST_BEFORE_SHARE * len(ends))).any():
        return False
    # Many boxes on a few objects say no more than those objects do.
    columns, rows = np.round(16 * starts / abs(ends).max()).T
    places = np.unique(64 * rows + columns)
    return len(places) >= _CORNER_PLACES and bool(
        (np.corrcoef(numbers.T).diagonal(2) > _CORRELATION).all()
    )
