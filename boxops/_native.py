"""Loads the compiled libraries, and says what went wrong if it cannot."""

import sys
from pathlib import Path

import torch

from boxops_numpy import _native as core
from boxops_numpy._native import REBUILD

OPS_LIBRARY = "libboxops" + {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
_CUDA_LIBRARY = "libboxops_cuda.so"
GPU_OPS = (
    "batched_nms",
    "box_iou",
    "box_iou_backward",
    "box_iou_loss",
    "linear_assignment",
    "match_anchors",
    "match_queries",
    "match_task_aligned",
    "merge_boxes",
    "multiclass_nms",
    "nms",
    "soft_nms",
)
CPU_ONLY_OPS = (
    "fuse_boxes",
    "match_boxes",
)
OPS = GPU_OPS + CPU_ONLY_OPS


def _load(library: Path) -> str | None:
    """Returns the system's own reason if the library does not load."""
    try:
        torch.ops.load_library(str(library))
    except OSError as error:
        return f"{library} did not load: {error.__cause__ or error}"
    return None


def _load_ops(folder: Path) -> None:
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 10):
        raise ImportError(
            f"boxops needs torch 2.10 or later, found {torch.__version__}. "
            "Run `pip install --upgrade torch`."
        )
    if failure := _load(folder / OPS_LIBRARY):
        raise ImportError(f"{failure}. To build it for this machine, {REBUILD}.")


def _load_cuda(folder: Path) -> str | None:
    """Returns why there are no CUDA kernels, if there are none."""
    if sys.platform != "linux":
        return "boxops has CUDA kernels only on Linux"
    if torch.version.cuda is None:
        return "this torch has no CUDA"
    if not (folder / _CUDA_LIBRARY).exists():
        note = folder / "no_cuda.txt"
        because = f", because {note.read_text(encoding='utf-8')}" if note.exists() else ""
        return f"boxops was built without CUDA{because}"
    return _load(folder / _CUDA_LIBRARY)


folder = core.folder.with_name("boxops")
_load_ops(folder)
cuda_failure = _load_cuda(folder)
