"""The one rule for types, as in csrc/api/results.h. TorchScript can compile it."""

import torch
from torch import Tensor


def result_type(inputs: list[Tensor]) -> torch.dtype:
    """float64 only if an input is."""
    return torch.float64 if any([x.dtype == torch.float64 for x in inputs]) else torch.float32


def compute_type(inputs: list[Tensor]) -> torch.dtype:
    """Of the kernels, in which integers compute in float64."""
    return result_type(inputs) if all([x.is_floating_point() for x in inputs]) else torch.float64
