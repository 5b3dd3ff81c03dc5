"""Facts about this build, and the SIMD switch."""

import platform
from typing import Any

import torch

from boxops import _native
from boxops_numpy import _core


def build_info() -> dict[str, Any]:
    """What this installation runs with: SIMD targets, OpenMP, CUDA and versions."""
    return {
        "boxops": _core.version,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "compiler": _core.compiler,
        "simd_target": _core.simd_target(),
        "simd_targets": _core.simd_targets(),
        "openmp": _core.openmp,
        "threads": torch.get_num_threads(),
        "cuda": _native.cuda_failure is None,
        "cuda_failure": _native.cuda_failure,
        "library": str(_native.folder),
    }


def set_simd_target(name: str) -> None:
    """Makes the whole process use one of `build_info()["simd_targets"]`. No result changes."""
    _core.set_simd_target(name)
