"""Anchors: laying them out, matching them to truths, and box regression."""

import torch
from torch import Tensor


def match_anchors(
    truths: Tensor,
    anchors: Tensor,
    high_threshold: float,
    low_threshold: float,
    allow_low_quality_matches: bool = False,
) -> tuple[Tensor, Tensor]:
    """Gives each anchor the truth that it overlaps most, without building the IoU matrix.

    Args:
        truths: xyxy `[N, 4]`.
        anchors: xyxy `[A, 4]`.
        high_threshold: the least IoU of a match. Below it an anchor gets -2.
        low_threshold: below this an anchor gets -1.
        allow_low_quality_matches: also match the anchors that overlap some truth more than any
            other anchor does.

    Returns:
        The int64 match `[A]` and the best IoU `[A]` of each anchor. The IoU has no gradient.
    """
    return torch.ops.boxops.match_anchors(
        truths.detach(), anchors.detach(), high_threshold, low_threshold, allow_low_quality_matches
    )
