"""Fast, exact box arithmetic for object detection, on the CPU and CUDA."""

from boxops import _fakes  # noqa: F401
from boxops._info import build_info, set_simd_target
from boxops.formats import box_area, box_convert
from boxops.overlap import box_iou
from boxops.suppression import batched_nms, nms

__all__ = [
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "build_info",
    "nms",
    "set_simd_target",
]
