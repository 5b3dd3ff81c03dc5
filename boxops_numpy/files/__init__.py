"""Truths and detections in files: plain text, tables, YOLO, VOC and COCO."""

from boxops_numpy.files.images import ImageSizes
from boxops_numpy.files.join_images import Subset
from boxops_numpy.files.joining import load
from boxops_numpy.files.side import Source

__all__ = ["ImageSizes", "Source", "Subset", "load"]
