"""DETR's matcher as its users write it, and transformers' criteria with either matcher."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import boxops
from bench.case import Peer, Prepared

MODELS = ("DETR", "RT-DETR")


def costs(logits: Tensor, boxes: Tensor, truths: Tensor, labels: Tensor, class_cost: str) -> Tensor:
    """One image's `[Q, G]`, with the default weights of `match_queries`."""
    from torchvision.ops import box_convert, generalized_box_iou

    if class_cost == "softmax":
        by_class = -logits.softmax(-1)[:, labels]
    else:
        p = logits[:, labels].sigmoid()
        by_class = 0.75 * p**2 * (1 - p + 1e-8).log() - 0.25 * (1 - p) ** 2 * (p + 1e-8).log()
    giou = generalized_box_iou(*(box_convert(one, "cxcywh", "xyxy") for one in (boxes, truths)))
    return 2 * by_class + 5 * torch.cdist(boxes, truths, p=1) - 2 * giou


def _image_by_image(
    logits: Tensor, boxes: Tensor, truths: Tensor, labels: Tensor, *options: Any
) -> Prepared:
    from scipy.optimize import linear_sum_assignment

    targets = [(own[ids >= 0], ids[ids >= 0]) for own, ids in zip(truths, labels, strict=True)]

    def call() -> list[Any]:
        return [
            linear_sum_assignment(costs(own_logits, own_boxes, *target, options[3]).cpu())
            for layer in zip(logits, boxes, strict=True)
            for own_logits, own_boxes, target in zip(*layer, targets, strict=True)
        ]

    def read(pairs: list[Any]) -> Tensor:
        found = torch.full((len(pairs), truths.shape[1]), -1)
        for own, (queries, places) in zip(found, pairs, strict=True):
            own[places] = torch.tensor(queries)
        return found.view(*logits.shape[:2], -1)

    return Prepared(call, read)


IMAGE_BY_IMAGE = Peer("PyTorch with SciPy", "scipy", _image_by_image)


class Matcher(torch.nn.Module):
    """`match_queries` in the form that transformers' criteria call, as the manual has it."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = options

    def forward(self, outputs: dict[str, Tensor], targets: list[dict[str, Tensor]]) -> list[Any]:
        truths = pad_sequence([target["boxes"] for target in targets], True)
        labels = pad_sequence([target["class_labels"] for target in targets], True, -1)
        logits, boxes = outputs["logits"], outputs["pred_boxes"]
        found = boxops.match_queries(logits, boxes, truths, labels, **self.options).cpu()
        return [(own[own >= 0], (own >= 0).nonzero()[:, 0]) for own in found]


def _criterion(model: str, classes: int, with_boxops: bool) -> torch.nn.Module:
    """With each model's published options. DETR's last class stands for no object."""
    from transformers.loss.loss_for_object_detection import HungarianMatcher, ImageLoss
    from transformers.loss.loss_rt_detr import RTDetrLoss

    if model == "DETR":
        ours = Matcher(class_weight=1.0, class_cost="softmax")
        matcher = ours if with_boxops else HungarianMatcher(1, 5, 2)
        return ImageLoss(matcher, classes - 1, 0.1, ["labels", "boxes"])
    config = SimpleNamespace(
        **{"matcher_class_cost": 2, "matcher_bbox_cost": 5, "matcher_giou_cost": 2},
        **{"use_focal_loss": True, "matcher_alpha": 0.25, "matcher_gamma": 2},
        **{"weight_loss_vfl": 1, "weight_loss_bbox": 5, "weight_loss_giou": 2},
        **{"eos_coefficient": 1e-4, "focal_loss_alpha": 0.75, "focal_loss_gamma": 2},
        num_labels=classes,
    )
    criterion = RTDetrLoss(config)
    if with_boxops:
        criterion.matcher = Matcher()
    return criterion


def loss_step(
    model: str, logits: Tensor, boxes: Tensor, truths: Tensor, labels: Tensor, with_boxops: bool
) -> Callable[[], tuple[Tensor, ...]]:
    """The step gives the loss over all layers, and its gradients by the logits and the boxes."""
    criterion = _criterion(model, logits.shape[-1], with_boxops).to(logits.device)
    targets = [
        {"boxes": own[ids >= 0], "class_labels": ids[ids >= 0]}
        for own, ids in zip(truths, labels, strict=True)
    ]
    layers = [
        {"logits": one.clone().requires_grad_(), "pred_boxes": other.clone().requires_grad_()}
        for one, other in zip(logits, boxes, strict=True)
    ]
    inputs = [tensor for layer in layers for tensor in layer.values()]

    def step() -> tuple[Tensor, ...]:
        terms = criterion(layers[-1] | {"auxiliary_outputs": layers[:-1]}, targets)
        loss = torch.stack(list(terms.values())).sum()
        return loss.detach(), *torch.autograd.grad(loss, inputs)

    return step
