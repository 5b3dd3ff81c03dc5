"""One-to-one assignment at the least total cost, and the matcher of DETR that is built on it."""

from boxops_numpy import _core
from boxops_numpy._types import ArrayLike, Indices


def linear_assignment(
    cost: ArrayLike, maximize: bool = False, max_cost: float | None = None
) -> Indices:
    """Each row's column, or -1, in the cheapest pairing of `cost` `[..., N, M]`.

    NaN and +inf forbid a pair, and so does a cost of `max_cost` or more. See
    `boxops.linear_assignment`.
    """
    return _core.linear_assignment(cost, maximize, max_cost)


def match_queries(
    logits: ArrayLike,
    boxes: ArrayLike,
    truths: ArrayLike,
    labels: ArrayLike,
    class_weight: float = 2.0,
    l1_weight: float = 5.0,
    giou_weight: float = 2.0,
    class_cost: str = "focal",
    alpha: float = 0.25,
    gamma: float = 2.0,
    fmt: str = "cxcywh",
) -> Indices:
    """Each truth's query `[..., B, G]`, or -1, as DETR matches them. See `boxops.match_queries`."""
    weights = class_weight, l1_weight, giou_weight
    return _core.match_queries(
        logits, boxes, truths, labels, *weights, class_cost, alpha, gamma, fmt
    )
