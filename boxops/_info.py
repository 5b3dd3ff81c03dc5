"""Facts about this build, and the SIMD switch."""

import platform
from typing import Any

import torch

from boxops import _native

# isort: split
from boxops import _C  # it needs the library that _native loads


def build_info() -> dict[str, Any]:
    """What this installation runs with: SIMD targets, OpenMP, CUDA and versions."""
    return {
        "boxops": _C.version,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "compiler": _C.compiler,
        "simd_target": _C.simd_target(),
        "simd_targets": _C.simd_targets(),
        "openmp": _C.openmp,
        "threads": torch.get_num_threads(),
        "cuda": _native.cuda_failure is None,
        "cuda_failure": _native.cuda_failure,
        "library": str(_native.folder),
    }


def set_simd_target(name: str) -> None:
    """Makes the whole process use one of `build_info()["simd_targets"]`. No result changes."""
    _C.set_simd_target(name)
