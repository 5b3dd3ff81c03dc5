"""ultralytics' task-aligned assigner, and its whole detection loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import boxops
from bench import batches
from bench.case import Peer, Prepared

DISTANCE_BINS = 16  # YOLOv8 predicts each side's distance as a distribution over these


def _assigner(
    scores: Tensor,
    boxes: Tensor,
    points: Tensor,
    truths: Tensor,
    labels: Tensor,
    topk: int,
    alpha: float,
    beta: float,
    min_size: float,
    final_topk: int | None,
    fmt: str,
) -> Prepared:
    from ultralytics.utils.tal import RotatedTaskAlignedAssigner, TaskAlignedAssigner

    assert min_size == batches.STRIDES[1], "which is what ultralytics takes"
    kind = TaskAlignedAssigner
    if fmt == "cxcywhr":
        kind = RotatedTaskAlignedAssigner
        to_clockwise_radians = boxes.new_tensor([1, 1, 1, 1, -torch.pi / 180])
        boxes, truths = boxes * to_clockwise_radians, truths * to_clockwise_radians
    assigner = kind(topk, scores.shape[-1], alpha, beta, topk2=final_topk)
    real = labels[..., None] >= 0
    given = (labels[..., None] * real).float(), truths * real, real.float()

    def read(result: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        _, _, targets, positive, matches = result
        return matches.where(positive.bool(), -1), targets.sum(-1)

    return Prepared(partial(assigner, scores, boxes, points, *given), read)


ASSIGNER = Peer("ultralytics", "ultralytics", _assigner)


def loss_step(batch: batches.Batch) -> Callable[[], tuple[Tensor, ...]]:
    """YOLOv8's loss on a head that predicts this batch: its three terms, and their gradients."""
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    model: Any = DetectionModel("yolov8n.yaml", nc=batch.scores.shape[-1], verbose=False)
    model.args = get_cfg()
    criterion = model.init_criterion()

    side = batches.side_of(len(batch.points))
    sides = torch.cat((batch.points - batch.boxes[..., :2], batch.boxes[..., 2:] - batch.points), 2)
    distances = (sides / batches.grid(side)[1]).clamp(0, DISTANCE_BINS - 1)
    shares = (1 - (distances[..., None] - torch.arange(DISTANCE_BINS)).abs()).clamp(min=1e-6)
    logits = [
        values.mT.contiguous().requires_grad_()
        for values in (shares.log().flatten(2), batch.scores.logit(1e-7))
    ]
    levels = [torch.empty(len(sides), 0, side // s, side // s) for s in batches.STRIDES]
    head = {"boxes": logits[0], "scores": logits[1], "feats": levels}
    real = batch.labels >= 0
    truths = {
        "batch_idx": real.nonzero()[:, 0].float(),
        "cls": batch.labels[real][:, None].float(),
        "bboxes": boxops.box_convert(batch.truths[real], "xyxy", "cxcywh") / side,
    }

    def step() -> tuple[Tensor, ...]:
        terms = criterion(head, truths)[0]
        return terms.detach(), *torch.autograd.grad(terms.sum(), logits)

    return step
