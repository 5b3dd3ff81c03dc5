"""Puts ops under autograd.

`torch.library.register_autograd` would make a small loss take two thirds longer, and would give
a forward-mode gradient of zero where this raises.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.overrides import has_torch_function

from boxops import _native  # noqa: F401
from boxops._torch_private import (
    below_autograd,
    count_tensors,
    defaults_of,
    has_tangent,
    is_jit_tracing,
    is_transformed,
)

_library = torch.library.Library("boxops", "IMPL")


def register_no_gradient(name: str) -> None:
    """Left alone, an op's results would require a gradient that never reaches its inputs."""
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")


def register_gradient(
    name: str, backward: Callable[..., Any], keep: Callable[..., None] | None = None
) -> Callable[..., Any]:
    """`keep(ctx, arguments, result)` and `backward(ctx, *gradients)` are those of a `Function`.

    Returns a function that does what the op does. In plain eager code it spares the op's trip from
    the dispatcher back to Python, which takes as long as a small call.
    """
    op = getattr(torch.ops.boxops, name).default
    defaults, tensors = tuple(defaults_of(op).values()), count_tensors(op)

    def forward(ctx: Any, *arguments: Any) -> Any:
        with below_autograd():
            result = op(*arguments)
        if keep:
            keep(ctx, arguments, result)
        return result

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name, (torch.autograd.Function,), methods)

    def kernel(*arguments: Any) -> Any:
        wanted = False
        for tensor in arguments[:tensors]:
            if has_tangent(tensor):
                raise NotImplementedError(f"{name} has no forward-mode gradient; use backward()")
            wanted = wanted or tensor.requires_grad
        if not (wanted and torch.is_grad_enabled()):
            with below_autograd():
                return op(*arguments)
        if is_transformed():
            raise NotImplementedError(
                f"{name} has no gradient under torch.func; use backward() or torch.autograd"
            )
        # The dispatcher leaves out trailing arguments that equal their defaults.
        return function.apply(*arguments, *defaults[len(arguments) :])

    def call(*arguments: Any) -> Any:
        # Each of these comes before autograd, and must see the op itself.
        if (
            is_compiling()
            or is_jit_tracing()
            or is_transformed()
            or has_torch_function(arguments[:tensors])
        ):
            return op(*arguments)
        return kernel(*arguments)

    _library.impl(name, kernel, "Autograd")
    return call
