"""Truths and detections in files: plain text, YOLO text, VOC XML and COCO JSON."""

from boxops_numpy.files.images import ImageSizes
from boxops_numpy.files.joining import load
from boxops_numpy.files.side import Source

__all__ = ["ImageSizes", "Source", "load"]
