"""Turns tensors into the arrays that `boxops_numpy.evaluation` takes, and gathers the ranks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.distributed
from torch import Tensor

from boxops_numpy import evaluation
from boxops_numpy.evaluation.batches import Batch, Copier, Names

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _from_tensor(value: Any) -> Any:
    """A tensor as an array, and anything else as it is."""
    if not isinstance(value, Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


def _concatenate(tensors: list[Any]) -> tuple[np.ndarray, list[int]]:
    """Joins the tensors on their own device, so that there is one transfer and not one an image."""
    return _from_tensor(torch.cat(tensors)), list(map(Tensor.numel, tensors))


class Evaluator(evaluation.Evaluator):
    """Collects the batches of a validation loop, as tensors on any device.

    Its arguments are those of `boxops_numpy.evaluation.Evaluator`.
    """

    _copier = Copier(_concatenate, _from_tensor)

    def _batches_of_all_ranks(self) -> list[Batch]:
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return self._batches
        ranks = [self._batches] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(ranks, self._batches)
        return [batch for rank in ranks for batch in rank]


def draw_nms(boxes: Tensor, keep: Tensor, photo: Any = None, *, fmt: str = "xyxy") -> "Figure":
    """A Matplotlib figure of `boxes` `[N, 4]`, in any `fmt`: those in `keep` against the rest.

    `keep` is indices or a mask. `photo` is a path, a PIL image, an `[H, W, 3]` array or a
    `[3, H, W]` tensor.
    """
    return evaluation.draw_nms(
        _from_tensor(boxes), _from_tensor(keep), _channels_last(photo), fmt=fmt
    )


def draw_matches(
    prediction: Mapping[str, Any],
    target: Mapping[str, Any],
    photo: Any = None,
    *,
    protocol: str = "coco",
    iou_threshold: float = 0.5,
    names: Names = None,
    fmt: str = "xyxy",
) -> "Figure":
    """A Matplotlib figure of one image's true positives, false positives and misses.

    `prediction` and `target` are dicts as in `Evaluator.update`, and `photo` is as in `draw_nms`.
    """
    return evaluation.draw_matches(
        {key: _from_tensor(value) for key, value in prediction.items()},
        {key: _from_tensor(value) for key, value in target.items()},
        _channels_last(photo),
        protocol=protocol,
        iou_threshold=iou_threshold,
        names=names,
        fmt=fmt,
    )


def _channels_last(photo: Any) -> Any:
    if isinstance(photo, Tensor) and photo.dim() == 3 and len(photo) <= 4:
        photo = photo.movedim(0, -1)
    return _from_tensor(photo)
