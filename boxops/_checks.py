"""Argument checks that TorchScript can compile."""

import torch
from torch import Tensor


def check_tensor(name: str, value: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")


def check_same_device(name1: str, first: Tensor, name2: str, second: Tensor) -> None:
    if first.device != second.device:
        raise ValueError(
            f"{name1} and {name2} must be on one device, got {first.device} and {second.device}"
        )


def check_boxes(name: str, boxes: Tensor, width: int) -> None:
    check_tensor(name, boxes)
    if not torch.jit.is_tracing() and (boxes.dim() == 0 or boxes.shape[-1] != width):
        raise ValueError(f"{name} must have shape [..., {width}], got {list(boxes.shape)}")
    if boxes.is_complex() or boxes.dtype == torch.bool:
        raise ValueError(f"{name} must have an integer or floating dtype, got {boxes.dtype}")
