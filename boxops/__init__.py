"""Fast, exact box arithmetic for object detection, on the CPU and CUDA."""

import importlib
from typing import TYPE_CHECKING

from boxops import _native  # noqa: F401 (first, since it checks the version of torch)

# isort: split
from boxops import (  # noqa: F401
    _devices,
    _fakes,
    _gradients,
    onnx,
)
from boxops._info import build_info, set_simd_target
from boxops.anchors import anchor_grid, decode_boxes, encode_boxes, match_anchors
from boxops.assignment import linear_assignment, match_queries
from boxops.bounds import clip_boxes_to_image, masks_to_boxes, remove_small_boxes
from boxops.detections import Detections, MulticlassNMS, multiclass_nms, unpad
from boxops.formats import box_area, box_convert
from boxops.matching import match_boxes
from boxops.merging import fuse_boxes, merge_boxes
from boxops.overlap import (
    box_iou,
    complete_box_iou,
    complete_box_iou_loss,
    distance_box_iou,
    distance_box_iou_loss,
    generalized_box_iou,
    generalized_box_iou_loss,
)
from boxops.patch import patch_torchvision, patch_ultralytics
from boxops.suppression import batched_nms, nms, soft_nms
from boxops.task_aligned import match_task_aligned

__all__ = [
    "Detections",
    "MulticlassNMS",
    "anchor_grid",
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "build_info",
    "clip_boxes_to_image",
    "complete_box_iou",
    "complete_box_iou_loss",
    "decode_boxes",
    "distance_box_iou",
    "distance_box_iou_loss",
    "encode_boxes",
    "fuse_boxes",
    "generalized_box_iou",
    "generalized_box_iou_loss",
    "linear_assignment",
    "masks_to_boxes",
    "match_anchors",
    "match_boxes",
    "match_queries",
    "match_task_aligned",
    "merge_boxes",
    "multiclass_nms",
    "nms",
    "onnx",
    "patch_torchvision",
    "patch_ultralytics",
    "remove_small_boxes",
    "set_simd_target",
    "soft_nms",
    "unpad",
]

if TYPE_CHECKING:
    from boxops import evaluation as evaluation
else:

    def __getattr__(name: str) -> object:
        """`boxops.evaluation` needs more than torch, so it is imported on first use."""
        if name == "evaluation":
            return importlib.import_module("boxops.evaluation")
        raise AttributeError(f"module 'boxops' has no attribute {name!r}")
