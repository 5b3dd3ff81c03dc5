"""Every private name of torch that boxops uses. A new release of torch can break only this file."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils import _pytree

# A context in which an op goes straight to its kernel.
below_autograd = torch._C._AutoDispatchBelowAutograd
# Whether vmap, or another part of torch.func, is at work.
is_transformed = torch._C._are_functorch_transforms_active
# `torch.jit.is_tracing`, in a quarter of the time.
is_jit_tracing = torch._C._is_tracing


def has_tangent(tensor: Tensor) -> bool:
    """Whether it carries a forward-mode gradient."""
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def is_recorded() -> bool:
    """Whether calls go into a graph, which will be run on other inputs."""
    return torch.compiler.is_compiling() or is_jit_tracing() or get_proxy_mode() is not None


def count_tensors(op: Any) -> int:
    """How many of its parameters are tensors."""
    return sum(str(argument.type) == "Tensor" for argument in op._schema.arguments)


def defaults_of(op: Any) -> dict[str, Any]:
    """By parameter, in their order."""
    return {argument.name: argument.default_value for argument in op._schema.arguments}


def allow_any_strides(op: Any) -> None:
    """Sets a tag, which the stable C++ interface of torch 2.10 cannot do."""
    op.tags.append(torch.Tag.flexible_layout)


def name_for_export(named_tuple: type, name: str) -> None:
    """Without a name, torch.export cannot save a model that returns one."""
    _pytree._register_namedtuple(named_tuple, serialized_type_name=name)
