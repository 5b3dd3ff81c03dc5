"""Fast, exact box arithmetic for object detection, on the CPU and CUDA."""

from boxops import _fakes, onnx  # noqa: F401
from boxops._info import build_info, set_simd_target
from boxops.detections import Detections, MulticlassNMS, multiclass_nms, unpad
from boxops.formats import box_area, box_convert
from boxops.matching import match_boxes
from boxops.overlap import box_iou
from boxops.patch import patch_torchvision
from boxops.suppression import batched_nms, nms

__all__ = [
    "Detections",
    "MulticlassNMS",
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "build_info",
    "match_boxes",
    "multiclass_nms",
    "nms",
    "onnx",
    "patch_torchvision",
    "set_simd_target",
    "unpad",
]
