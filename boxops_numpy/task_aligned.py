"""The assigner of YOLOv8 and its successors."""

from boxops_numpy import _core
from boxops_numpy._types import ArrayLike, Floats, Indices


def match_task_aligned(
    scores: ArrayLike,
    boxes: ArrayLike,
    points: ArrayLike,
    truths: ArrayLike,
    labels: ArrayLike,
    topk: int = 10,
    alpha: float = 0.5,
    beta: float = 6.0,
    min_size: float = 0.0,
    final_topk: int | None = None,
    fmt: str = "xyxy",
) -> tuple[Indices, Floats]:
    """Each anchor's truth `[B, A]`, or -1, and its weight. See `boxops.match_task_aligned`."""
    return _core.match_task_aligned(
        scores, boxes, points, truths, labels, topk, alpha, beta, min_size, final_topk, fmt
    )
