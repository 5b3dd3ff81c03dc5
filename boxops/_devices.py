"""What an op does with tensors on a device for which it has no kernel."""

import sys
import warnings
from functools import cache
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from boxops import _native
from boxops_numpy._native import REBUILD


@cache
def _warn_once(device_type: str) -> None:
    warnings.warn(
        f"boxops has no kernels for {device_type} tensors, and computes on the CPU", stacklevel=2
    )


def compute_on_cpu(name: str, warn: bool) -> None:
    """Makes the op copy such tensors to the CPU, and its results to its first tensor's device."""
    op = getattr(torch.ops.boxops, name).default

    def kernel(*arguments: Any) -> Any:
        tensors: list[Tensor] = []

        def to_cpu(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            tensors.append(value)
            return value.cpu()

        copies: Any = map_aggregate(arguments, to_cpu)  # which looks inside lists
        devices = [tensor.device.type for tensor in tensors if not tensor.is_cpu]
        if not devices:  # they came here for another reason than their device
            raise NotImplementedError(f"{name} takes dense tensors, not sparse or quantized ones")
        if warn:
            _warn_once(devices[0])
        results = op(*copies)
        if isinstance(results, Tensor):
            return results.to(tensors[0].device)
        return tuple(result.to(tensors[0].device) for result in results)

    torch.library.register_kernel(op, None, kernel)


def _refuse_cuda(*arguments: Any, **keywords: Any) -> NoReturn:
    raise RuntimeError(
        f"boxops got a CUDA tensor, but {_native.cuda_failure}. Move the tensors to the CPU, or "
        f"put nvcc on the PATH, set BOXOPS_CUDA=1 and {REBUILD}."
    )


for _name in _native.OPS:
    compute_on_cpu(_name, warn=_name in _native.GPU_OPS)
# Where a rebuild would give the GPU its kernels, a slow path would hide that.
if _native.cuda_failure and sys.platform == "linux" and not torch.version.hip:
    for _name in _native.GPU_OPS:
        torch.library.impl(f"boxops::{_name}", "CUDA", _refuse_cuda)
