"""Puts ops under autograd, at less cost a call than `torch.library.register_autograd`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from boxops import _native  # noqa: F401

_library = torch.library.Library("boxops", "IMPL")
is_transformed = torch._C._are_functorch_transforms_active  # by vmap or the rest of torch.func


def has_tangent(tensor: Tensor) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def is_recorded() -> bool:
    """Whether calls go into a graph, which will be run on other inputs."""
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        return True
    return torch._C._len_torch_dispatch_stack() > 0  # as under make_fx


def needs_dispatcher() -> bool:
    """Whether `requires_grad` may mislead: a graph can get other inputs, and `vmap` hides it."""
    return is_recorded() or is_transformed()


def is_plain_call(first: Tensor, second: Tensor) -> bool:
    """Whether a call on these inputs can skip autograd."""
    if needs_dispatcher() or forward_ad._current_level >= 0:
        return False
    try:
        return not ((first.requires_grad or second.requires_grad) and torch.is_grad_enabled())
    except AttributeError:
        return True  # the op says which argument is no tensor


def register_no_gradient(name: str) -> None:
    """Left alone, an op's results would require a gradient that never reaches its inputs."""
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")


def register_gradient(
    name: str, backward: Callable[..., Any], keep: Callable[..., None] | None = None
) -> Callable[..., Any]:
    """`keep(ctx, arguments, result)` and `backward(ctx, *gradients)` are those of a `Function`.

    Returns the op's autograd kernel, which eager code may call without the dispatcher.
    """
    op = getattr(torch.ops.boxops, name).default
    defaults = tuple(argument.default_value for argument in op._schema.arguments)
    tensors = sum(str(argument.type) == "Tensor" for argument in op._schema.arguments)

    def compute(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    def forward(ctx: Any, *arguments: Any) -> Any:
        result = compute(*arguments)
        if keep:
            keep(ctx, arguments, result)
        return result

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name, (torch.autograd.Function,), methods)

    def kernel(*arguments: Any) -> Any:
        inputs = arguments[:tensors]
        if forward_ad._current_level >= 0 and any(map(has_tangent, inputs)):
            raise NotImplementedError(f"{name} has no forward-mode gradient; use backward()")
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
            if is_transformed():
                raise NotImplementedError(
                    f"{name} has no gradient under torch.func; use backward() or torch.autograd"
                )
            # The dispatcher leaves out trailing arguments that equal their defaults.
            return function.apply(*arguments, *defaults[len(arguments) :])
        return compute(*arguments)

    _library.impl(name, kernel, "Autograd")
    return kernel
