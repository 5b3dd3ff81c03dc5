"""Fast, exact box arithmetic for object detection, on NumPy arrays and without torch.

Each function has the arguments of its namesake in `boxops`, and gives the same bits.
"""

import importlib
from typing import TYPE_CHECKING

from boxops_numpy import _native  # noqa: F401

# isort: split
from boxops_numpy.assignment import linear_assignment, match_queries
from boxops_numpy.matching import match_anchors, match_boxes
from boxops_numpy.merging import fuse_boxes, merge_boxes
from boxops_numpy.overlap import box_iou
from boxops_numpy.suppression import Detections, batched_nms, multiclass_nms, nms, soft_nms
from boxops_numpy.task_aligned import match_task_aligned
from boxops_numpy.threads import get_num_threads, set_num_threads

__all__ = [
    "Detections",
    "batched_nms",
    "box_iou",
    "fuse_boxes",
    "get_num_threads",
    "linear_assignment",
    "match_anchors",
    "match_boxes",
    "match_queries",
    "match_task_aligned",
    "merge_boxes",
    "multiclass_nms",
    "nms",
    "set_num_threads",
    "soft_nms",
]

if TYPE_CHECKING:
    from boxops_numpy import evaluation as evaluation
else:

    def __getattr__(name: str) -> object:
        """`boxops_numpy.evaluation` needs more than NumPy, so it is imported on first use."""
        if name == "evaluation":
            return importlib.import_module("boxops_numpy.evaluation")
        raise AttributeError(f"module 'boxops_numpy' has no attribute {name!r}")
