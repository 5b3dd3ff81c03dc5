"""The shapes and types of the ops' results, for torch.compile, torch.export and meta tensors."""

import torch
from torch import Tensor

from boxops import _native  # noqa: F401


@torch.library.register_fake("boxops::box_iou")
def _box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    batch = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
    wide = torch.float64 in (boxes1.dtype, boxes2.dtype)
    return boxes1.new_empty(
        (*batch, boxes1.shape[-2], boxes2.shape[-2]), dtype=torch.float64 if wide else torch.float32
    )


def _kept_indices(boxes: Tensor, *others: object, **keywords: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


torch.library.register_fake("boxops::nms", _kept_indices)
torch.library.register_fake("boxops::batched_nms", _kept_indices)
