"""Truths and detections in files: plain text, YOLO text, VOC XML and COCO JSON."""

from boxops.evaluation.files.images import ImageSizes
from boxops.evaluation.files.joining import load
from boxops.evaluation.files.side import Source

__all__ = ["ImageSizes", "Source", "load"]
