"""Argument checks that TorchScript can compile.

TorchScript knows that a tensor is one, and so never looks into `if not isinstance(x, Tensor)`.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy
from torch.fx.node import map_aggregate
from torch.overrides import handle_torch_function, is_tensor_like


def check_tensor(name: str, value: Tensor) -> None:
    """A stand-in for one will do, such as a `Proxy` of torch.fx."""
    if not isinstance(value, Tensor):  # noqa: SIM102
        if not is_tensor_like(value):
            listed = isinstance(value, list | tuple) or hasattr(value, "__array__")
            advice = ". For NumPy arrays and lists, use boxops_numpy" * listed
            raise TypeError(f"{name} must be a tensor, got {type(value).__name__}{advice}")


def proxies_in(*arguments: Any) -> list[Proxy]:
    """The stand-ins of `torch.fx.symbolic_trace` among the arguments, or inside them."""
    found: list[Any] = []
    map_aggregate(arguments, found.append)
    return [value for value in found if isinstance(value, Proxy)]


def record_call(function: Callable[..., Any], *arguments: Any) -> Any:
    """For a function that looks at shapes or types, and got something else than tensors.

    Under `torch.fx.symbolic_trace` the call becomes one node. Anything else is refused.
    """
    parameters = inspect.signature(function).parameters.values()
    for parameter, value in zip(parameters, arguments, strict=False):
        if parameter.annotation is Tensor:
            check_tensor(parameter.name, value)
    return handle_torch_function(function, proxies_in(*arguments) or arguments, *arguments)


def check_same_device(name1: str, first: Tensor, name2: str, second: Tensor) -> None:
    if first.device != second.device:
        raise ValueError(
            f"{name1} and {name2} must be on one device, got {first.device} and {second.device}"
        )


def as_rows(boxes: Tensor, width: int) -> Tensor:
    """The boxes; for a flat `tensor([])`, a matrix with no rows."""
    if not torch.jit.is_tracing() and boxes.dim() == 1 and boxes.shape[0] == 0:
        return boxes.reshape(0, width)
    return boxes


def checked_boxes(name: str, boxes: Tensor, width: int) -> Tensor:
    boxes = as_rows(boxes, width)
    if not torch.jit.is_tracing() and (boxes.dim() == 0 or boxes.shape[-1] != width):
        raise ValueError(f"{name} must have shape [..., {width}], got {list(boxes.shape)}")
    if boxes.is_complex() or boxes.dtype == torch.bool:
        raise ValueError(f"{name} must have an integer or floating dtype, got {boxes.dtype}")
    return boxes
