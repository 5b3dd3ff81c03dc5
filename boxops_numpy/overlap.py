"""How much boxes overlap."""

from boxops_numpy import _core
from boxops_numpy._types import ArrayLike, Floats


def box_iou(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    fmt: str = "xyxy",
    metric: str = "iou",
    aligned: bool = False,
    eps: float = 1e-7,
) -> Floats:
    """The overlap `[..., N, M]` of each of `boxes1` `[..., N, 4]` with each of `boxes2`.

    With `aligned`, only that of the boxes in the same row. See `boxops.box_iou`.
    """
    return _core.box_iou(boxes1, boxes2, fmt, metric, aligned, eps)
