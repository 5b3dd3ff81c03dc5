"""One-to-one assignment at the least total cost, and the matcher of DETR that is built on it."""

import torch
from torch import Tensor

from boxops._checks import check_tensor


def linear_assignment(
    cost: Tensor, maximize: bool = False, max_cost: float | None = None
) -> Tensor:
    """Pairs rows with columns: as many pairs as possible, and of those the least total cost.

    Args:
        cost: `[..., N, M]`, of any floating type. NaN and +inf forbid a pair.
        maximize: seek the greatest total instead. Then NaN and -inf forbid a pair.
        max_cost: allow only pairs that cost less, and seek the least sum of `cost - max_cost`,
            however few pairs that makes. With `maximize`: pairs above it, and the greatest sum.

    Returns:
        int64 `[..., N]`: each row's column, or -1.
    """
    check_tensor("cost", cost)
    return torch.ops.boxops.linear_assignment(cost, maximize, max_cost)


def match_queries(
    logits: Tensor,
    boxes: Tensor,
    truths: Tensor,
    labels: Tensor,
    class_weight: float = 2.0,
    l1_weight: float = 5.0,
    giou_weight: float = 2.0,
    class_cost: str = "focal",
    alpha: float = 0.25,
    gamma: float = 2.0,
    fmt: str = "cxcywh",
) -> Tensor:
    """Gives each truth one of its image's queries, as DETR and its successors do in training.

    A pair costs `class_weight * class + l1_weight * L1 - giou_weight * GIoU`, and each image of
    each layer gets the least total. A pair whose cost is NaN is never made.

    Args:
        logits: `[..., B, Q, C]`. The leading dimensions are decoder layers or groups of queries.
        boxes: `[..., B, Q, 4]`, the queries' boxes.
        truths: `[B, G, 4]`.
        labels: integers `[B, G]`. A truth whose label is negative, or C or more, is padding.
        class_weight, l1_weight, giou_weight: the weights of the three terms.
        class_cost: `"focal"`, on the sigmoid of the label's logit; or `"softmax"`, which is minus
            the label's probability.
        alpha, gamma: those of the focal cost.
        fmt: `"cxcywh"`, `"xyxy"` or `"xywh"`, of both sides. L1 is between the numbers as given.

    Returns:
        int64 `[..., B, G]`: each truth's query; -1 for padding, or if the queries run out.
    """
    check_tensor("logits", logits)
    check_tensor("boxes", boxes)
    check_tensor("truths", truths)
    check_tensor("labels", labels)
    return torch.ops.boxops.match_queries(
        logits,
        boxes,
        truths,
        labels,
        class_weight,
        l1_weight,
        giou_weight,
        class_cost,
        alpha,
        gamma,
        fmt,
    )
