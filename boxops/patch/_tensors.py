"""Which tensors a replacement may hand to the kernels without breaking a call that worked."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torchvision.tv_tensors import BoundingBoxes

from boxops import _native, onnx
from boxops._torch_private import has_tangent, is_transformed
from boxops.overlap import box_iou

FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))
UP_TO_FLOAT32 = FLOATS - {torch.float64}
INTEGERS = frozenset((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))
NUMBERS = FLOATS | INTEGERS

# Other subclasses, such as DTensor, may know torch's ops but not ours.
_ORDINARY = (Tensor, torch.nn.Parameter, BoundingBoxes)
_gpus_tried: dict[torch.device, bool] = {}


@torch.compiler.assume_constant_result
def _runs_on(gpu: torch.device) -> bool:
    """Tries a kernel once, since the build may have no code for this GPU or its driver."""
    if gpu not in _gpus_tried:
        box = torch.zeros(1, 4, device=gpu)
        try:
            box_iou(box, box)
            _gpus_tried[gpu] = True
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            _gpus_tried[gpu] = False
            warnings.warn(f"boxops' patches leave calls on {gpu} alone: {error}", stacklevel=1)
    return _gpus_tried[gpu]


def _stands_for_ordinary(value: Any) -> bool:
    """Whether this is what torch.export puts in an ordinary tensor's place."""
    return (
        torch.compiler.is_exporting()
        and isinstance(value, Tensor)
        and not hasattr(value, "__tensor_flatten__")
    )


def is_dense(value: Any, dtypes: frozenset[torch.dtype]) -> bool:
    """Whether `value` is an ordinary tensor of one of these types."""
    return (
        (type(value) in _ORDINARY or _stands_for_ordinary(value))
        and value.dtype in dtypes
        and value.layout is torch.strided
        and not value.is_nested
    )


def is_exporting_onnx() -> bool:
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()


def has_kernel(value: Any, dtypes: frozenset[torch.dtype]) -> bool:
    """`is_dense`, on a device that boxops runs on. A traced model must load without boxops."""
    if torch.jit.is_tracing() or not is_dense(value, dtypes):
        return False
    if is_exporting_onnx() and not onnx._table_was_made:
        return False
    if value.is_cpu:
        return True
    if not value.is_cuda or _native.cuda_failure is not None:
        return False
    return torch.compiler.is_exporting() or _runs_on(value.device)


def may_be_differentiated(first: Tensor, second: Tensor) -> bool:
    """The caller may go on to a second derivative or torch.func, which boxops lacks."""
    return (
        (torch.is_grad_enabled() and (first.requires_grad or second.requires_grad))
        or has_tangent(first)
        or has_tangent(second)
        or (not torch.compiler.is_compiling() and is_transformed())
    )
