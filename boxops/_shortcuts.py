"""When a function that is written in plain PyTorch may take its shortcut, a `try_` op.

Such an op computes the same bits in one CPU kernel, or returns None, and then the plain form runs.
"""

import torch
from torch import Tensor

from boxops._autograd import is_recorded, register_no_gradient

OPS = ("try_anchor_grid", "try_box_area", "try_box_convert", "try_decode_boxes", "try_encode_boxes")

# Other devices, subclasses and modes, torch.export, torch.func, and the vmap of batched gradients.
# The dispatcher tells these apart, as a script cannot.
_DECLINING = (
    "CompositeExplicitAutograd",
    "Python",
    "PreDispatch",
    "FuncTorchDynamicLayerFrontMode",
    "Batched",
)
_library = torch.library.Library("boxops", "IMPL")
for _name in OPS:
    register_no_gradient(_name)
    for _key in _DECLINING:
        _library.impl(_name, lambda *arguments: None, _key)


def has_shortcut(first: Tensor, second: Tensor) -> bool:
    """Whether these are plain CPU tensors that need no gradient, outside of a captured graph."""
    if not torch.jit.is_scripting():
        if is_recorded() or type(first) is not Tensor or type(second) is not Tensor:
            return False
        if torch._C._is_torch_function_mode_enabled():
            return False
    wants_gradient = (first.requires_grad or second.requires_grad) and torch.is_grad_enabled()
    return first.is_cpu and not wants_gradient
